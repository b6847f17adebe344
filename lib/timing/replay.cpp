// Puts the cores' transfers, and the starts of blocks, in the order of simulated time.
#include "timing/core_clock.h"
#include "timing/signals.h"

#include <algorithm>
#include <bit>
#include <queue>
#include <utility>

namespace tilenpu {
namespace {

/// A core may reach GM so many cycles ahead of the others, which spares most changes of core.
constexpr double kLead = 256;

/// A core goes on with its transfer, or else the block in its slot has finished.
struct Request {
  double time;
  int32_t core;
  bool endsBlock;

  bool operator>(const Request& other) const {
    if (time == other.time) [[unlikely]]
      return core > other.core;
    return time > other.time;
  }
};

int64_t eventsOf(const Trace& trace) {
  int64_t count = 0;
  for (const BlockTrace& block : trace.blocks) {
    for (const Stream& stream : block.streams)
      count += std::ssize(stream.events);
  }
  return count;
}

/// A core that has waited for a signal goes on in the next round, perhaps far behind the others.
int64_t calendarSlots(const Trace& trace, const Signals* signals) {
  int64_t wanted = signals ? std::bit_ceil<uint64_t>(eventsOf(trace)) : 0;
  return std::clamp<int64_t>(wanted, Calendar::kUsualSlots, 1 << 18);
}

class Replay {
public:
  Replay(Trace& trace, int64_t slots, L2Cache& l2, const Costs& costs, Signals* signals)
      : shared{costs, trace, {l2, costs, calendarSlots(trace, signals)}, {}, signals},
        blocks(trace.blocks), slots(std::min(slots, std::ssize(blocks))),
        width(blocks[0].streams.size()), isRunning(this->slots), isOnAgenda(this->slots * width) {
    Estimate& estimate = shared.estimate;
    estimate.cores.resize(this->slots * width);
    estimate.sites.resize(trace.scalarCycles.size());
    estimate.shownCores =
        std::clamp<int64_t>(kTimelineLimit * this->slots / eventsOf(trace), 1, this->slots) * width;
    estimate.spans.reserve(std::min(kTimelineLimit, eventsOf(trace)));
    cores.reserve(estimate.cores.size());
    for (size_t core = 0; core < estimate.cores.size(); ++core)
      cores.emplace_back(shared, core);
  }

  Estimate run() {
    for (int64_t slot = 0; slot < slots; ++slot)
      startBlock(slot, 0);
    while (finished < std::ssize(blocks)) {
      if (agenda.empty()) {
        shared.signals&& shared.signals->startRound() ? settleAll() : unstick();
        continue;
      }
      Request request = agenda.top();
      agenda.pop();
      serve(request);
    }
    Estimate& estimate = shared.estimate;
    estimate.traffic = shared.memory.traffic();
    for (size_t site = 0; site < estimate.sites.size(); ++site)
      estimate.sites[site].busy[static_cast<int>(Pipe::S)] += shared.trace.scalarCycles[site];
    return std::move(estimate);
  }

private:
  std::span<CoreClock> coresIn(int64_t slot) { return {&cores[slot * width], size_t(width)}; }

  void serve(Request request) {
    int64_t slot = request.core / width;
    shared.horizon = request.time + kLead;
    if (!request.endsBlock) {
      isOnAgenda[request.core] = false;
      advance(request.core);
      return settle(slot);
    }
    ++finished;
    shared.estimate.cycles = std::max(shared.estimate.cycles, request.time);
    if (started < std::ssize(blocks))
      startBlock(slot, request.time + shared.costs.nextBlock);
  }

  void advance(int32_t core) {
    if (isOnAgenda[core])
      return;
    cores[core].advance();
    enterIfParked(core);
  }

  void enterIfParked(int32_t core) {
    if (std::optional<double> time = cores[core].parkedAt()) {
      isOnAgenda[core] = true;
      agenda.push({*time, core, false});
    }
  }

  void startBlock(int64_t slot, double time) {
    BlockTrace& block = blocks[started++];
    for (int64_t position = 0; position < width; ++position)
      coresIn(slot)[position].start(block.streams[position], block.meetings, time);
    isRunning[slot] = shared.blockMet = true;
    settle(slot);
  }

  /// Lets every core go on that the last moves in `slot` have released.
  void settle(int64_t slot) {
    settleBlock(slot);
    while (std::exchange(shared.gridMet, false)) {
      for (int64_t other = 0; other < slots; ++other) {
        shared.blockMet = true;
        settleBlock(other);
      }
    }
  }

  void settleBlock(int64_t slot) {
    std::span<CoreClock> block = coresIn(slot);
    while (std::exchange(shared.blockMet, false)) {
      for (int64_t position = 0; position < width; ++position)
        advance(slot * width + position);
    }
    if (isRunning[slot] && std::ranges::all_of(block, &CoreClock::isDone)) {
      isRunning[slot] = false;
      double end = std::ranges::max_element(block, {}, &CoreClock::time)->time();
      agenda.push({end, static_cast<int32_t>(slot * width), true});
    }
  }

  void unstick() {
    for (int32_t core = 0; core < std::ssize(cores); ++core) {
      cores[core].unstick();
      enterIfParked(core);
    }
    settleAll();
  }

  void settleAll() {
    // Cores that a signal releases take their turns at GM in the order of time.
    if (shared.signals)
      shared.horizon = 0;
    for (int64_t slot = 0; slot < slots; ++slot) {
      shared.blockMet = true;
      settle(slot);
    }
  }

  Shared shared;
  std::vector<BlockTrace>& blocks;
  int64_t slots;
  int64_t width;                ///< Cores in a block.
  std::vector<char> isRunning;  ///< By slot.
  std::vector<char> isOnAgenda; ///< By core.
  std::vector<CoreClock> cores;
  std::priority_queue<Request, std::vector<Request>, std::greater<>> agenda;
  int64_t started = 0;
  int64_t finished = 0;
};

} // namespace

Estimate replay(Trace& trace, int64_t slots, L2Cache& l2, const Costs& costs, Signals* signals) {
  return Replay(trace, slots, l2, costs, signals).run();
}

} // namespace tilenpu
