#include "node/channels.h"

#include <cstring>
#include <utility>

namespace tilenpu::node {
namespace {

int64_t keyOf(const Port& port, int64_t address) { return address - port.heapOf(0) + 1; }

auto& slotFor(Board& board, int64_t key) {
  uint64_t index = static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15 >> 32;
  for (;; ++index) {
    auto& slot = board.words[index % std::size(board.words)];
    if (slot.word == key || slot.word == 0)
      return slot;
  }
}

} // namespace

Channel* findChannel(const Port& port, int64_t address) {
  auto& slot = slotFor(port.board, keyOf(port, address));
  return slot.word ? &port.board.channels[slot.channel] : nullptr;
}

Channel& channelOf(const Port& port, int64_t address) {
  if (Channel* known = findChannel(port, address))
    return *known;
  Board& board = port.board;
  if (board.channelCount == Board::kChannels) {
    board.channelCount = 0;
    std::memset(board.words, 0, sizeof board.words);
    forgetAccesses(port);
  }
  int64_t key = keyOf(port, address);
  slotFor(board, key) = {key, board.channelCount};
  Channel& channel = board.channels[board.channelCount++];
  channel.notice = channel.clock.length = 0;
  return channel;
}

Channel& barrierChannel(const Port& port, int64_t step) {
  Channel& channel = port.board.barrierChannels[step % 2];
  if (std::exchange(port.board.barrierSteps[step % 2], step) != step)
    channel.notice = 0;
  return channel;
}

int64_t addNotice(const Port& port, Channel& channel, Change change) {
  int64_t number = ++port.board.noticeCount;
  Notice& notice = noticeAt(port, number);
  notice.earlier = change == Change::Adds ? channel.notice : 0;
  notice.time = -1;
  return change == Change::Repeats ? number : channel.notice = number;
}

} // namespace tilenpu::node
