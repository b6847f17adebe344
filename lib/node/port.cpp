#include "node/port.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <thread>
#include <unistd.h>

namespace tilenpu::node {
namespace {

using namespace std::chrono_literals;
using State = Actor::State;

constexpr int kFailureBits = 8;

/// A process holds a lock on one byte of the file for each of its ranks. The system lets go of it
/// however the process ends.
struct flock byteOf(int rank) {
  struct flock byte = {};
  byte.l_type = F_WRLCK;
  byte.l_start = rank;
  byte.l_len = 1;
  return byte;
}

void copyAround(Mailbox& box, int64_t at, const void* from, int64_t size) {
  for (int64_t i = 0; i < size; ++i)
    box.bytes[(at + i) % Mailbox::kBytes] = static_cast<const char*>(from)[i];
}

void copyAround(void* to, const Mailbox& box, int64_t at, int64_t size) {
  for (int64_t i = 0; i < size; ++i)
    static_cast<char*>(to)[i] = box.bytes[(at + i) % Mailbox::kBytes];
}

} // namespace

void join(Knowledge& known, const uint32_t* ticks, int64_t length) {
  known.resize(std::max(std::ssize(known), length));
  for (int64_t i = 0; i < length; ++i)
    known[i] = std::max(known[i], ticks[i]);
}

Port::Port(uintptr_t address, int file, int ranks, int rank, int stream)
    : board(*reinterpret_cast<Board*>(address)), ranks(ranks), rank(rank),
      actor(stream * ranks + rank), file(file) {
  if (stream > 0)
    return;
  if (struct flock byte = byteOf(rank); fcntl(file, F_SETLK, &byte) != 0)
    throw std::invalid_argument(text("another process is rank ", rank));
  board.processes[rank] = getpid();
}

std::string Port::nameOf(int other) const {
  return text(other < ranks ? "" : text("stream ", other / ranks, " of "), "rank ", other % ranks);
}

void Port::setState(State state) {
  board.actors[actor].state = state;
  advance();
}

void Port::fail(Failure failure, int culprit) {
  int32_t none = 0;
  board.failure.compare_exchange_strong(none, static_cast<int>(failure) | culprit << kFailureBits);
  advance();
}

void Port::throwIfFailed() const {
  int32_t word = board.failure, culprit = word >> kFailureBits;
  switch (static_cast<Failure>(word & ((1 << kFailureBits) - 1))) {
  case Failure::None:
    return;
  case Failure::Deadlock:
    throw describeDeadlock();
  case Failure::Died:
    throw Fault{FaultKind::Deadlock, text("the process of rank ", culprit, " has died")};
  case Failure::Raised:
    throw Fault{FaultKind::Deadlock, text("rank ", culprit, " has failed")};
  case Failure::Interrupted:
    throw Fault{FaultKind::Deadlock, "the node was interrupted"};
  }
}

bool Port::nap(uint64_t seen) const {
  for (auto time = 20us; time < 3ms && version() == seen; time *= 2)
    std::this_thread::sleep_for(time);
  throwIfFailed();
  return version() == seen;
}

bool Port::findDeath() {
  for (int other = 0; other < ranks; ++other) {
    int32_t process = board.processes[other];
    struct flock byte = byteOf(other);
    if (process != 0 && process != getpid() && fcntl(file, F_GETLK, &byte) == 0 &&
        byte.l_type == F_UNLCK && !hasLeft(other)) {
      fail(Failure::Died, other);
      return true;
    }
  }
  return false;
}

bool Port::isWorking(int other) const {
  State state = board.actors[other].state;
  return state == State::Working || (state == State::Unborn && other < ranks);
}

void Port::stall(uint64_t seen, Place place, std::string_view waiting) {
  findDeath();
  std::lock_guard guard(*this);
  throwIfFailed();
  Actor& own = board.actors[actor];
  own.place = place;
  own.waiting[waiting.copy(own.waiting, sizeof own.waiting - 1)] = 0;
  own.stalledAt = seen + 1;
  for (int other = 0; other < kMaxActors; ++other) {
    const Actor& each = board.actors[other];
    if (isWorking(other) && (each.stalledAt != seen + 1 || each.isReplaying))
      return;
  }
  if (version() != seen)
    return;
  for (int other = 0; other < kMaxActors; ++other) {
    const Actor& each = board.actors[other];
    Actor& copy = board.deadlocked[other];
    copy.state = isWorking(other) ? State::Working : each.state.load();
    copy.place = each.place;
    std::memcpy(copy.waiting, each.waiting, sizeof each.waiting);
  }
  fail(Failure::Deadlock);
  throwIfFailed();
}

Port::Stalled Port::stallReplay(uint64_t seen, bool hasNews) {
  findDeath();
  throwIfFailed();
  board.actors[actor].hasNews = hasNews;
  board.actors[actor].stalledAt = seen + 1;
  bool allStall = true, onlyReplaysOwe = true;
  for (int other = 0; other < kMaxActors; ++other) {
    const Actor& each = board.actors[other];
    bool stalls = each.stalledAt == seen + 1;
    // A replay that has news goes first.
    if (each.owesTimes && (!stalls || (each.isReplaying && each.hasNews && !hasNews)))
      return Stalled::Some;
    allStall &= stalls || !isWorking(other);
    onlyReplaysOwe &= each.isReplaying || !each.owesTimes;
  }
  if (version() != seen)
    return Stalled::Some;
  return allStall || onlyReplaysOwe ? Stalled::All : Stalled::AllThatOweTimes;
}

Fault Port::describeDeadlock() const {
  Fault fault{FaultKind::Deadlock, "no rank can go on"};
  for (int other = 0; other < kMaxActors; ++other) {
    const Actor& each = board.deadlocked[other];
    if (each.state == State::Left && other < ranks)
      fault.notes.push_back({nullptr, nameOf(other) + " has ended"});
    if (each.state != State::Working)
      continue;
    std::string message = text(nameOf(other), ": ", each.waiting);
    if (other == actor)
      fault.message = message, fault.place = each.place;
    else
      fault.notes.push_back({nullptr, message, each.place});
  }
  return fault;
}

void Port::lock(std::atomic<bool>& flag) {
  for (int64_t tries = 1; flag.exchange(true, std::memory_order_acquire); ++tries) {
    if (tries % 4096 == 0 && findDeath())
      return;
    std::this_thread::yield();
  }
}

bool Port::post(int to, std::string_view message) {
  Mailbox& box = board.mailboxes[rank][to];
  int64_t size = std::ssize(message), at = box.written, end = at + sizeof size + size;
  if (end - at > Mailbox::kBytes)
    throw std::invalid_argument("the message is too long");
  if (end - box.read > Mailbox::kBytes)
    return false;
  copyAround(box, at, &size, sizeof size);
  copyAround(box, at + sizeof size, message.data(), size);
  box.written = end;
  advance();
  return true;
}

std::optional<std::string> Port::take(int from) {
  Mailbox& box = board.mailboxes[from][rank];
  int64_t size, at = box.read;
  if (at == box.written)
    return std::nullopt;
  copyAround(&size, box, at, sizeof size);
  std::string message(size, 0);
  copyAround(message.data(), box, at + sizeof size, size);
  box.read = at + sizeof size + size;
  advance();
  return message;
}

int64_t Port::publish(std::string_view lines) {
  int64_t size = std::ssize(lines) + 1, at = board.sourceBytes.fetch_add(size);
  if (at + size > Board::kSourceBytes)
    return -1;
  lines.copy(board.sources + at, lines.size());
  return at;
}

std::string_view Port::published(int64_t at) const { return board.sources + at; }

} // namespace tilenpu::node
