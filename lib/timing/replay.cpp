// Puts the cores' transfers, and the starts of blocks, in the order of simulated time.
#include "timing/core_clock.h"

#include <algorithm>
#include <queue>
#include <utility>

namespace tilenpu {
namespace {

/// Spans and arrows, at about 50 bytes each.
constexpr int64_t kTimelineLimit = 20'000;

/// A request on ALL says that the block in the core's slot has finished.
using Request = Shared::Request;

struct Later {
  bool operator()(const Request& a, const Request& b) const {
    if (a.time == b.time) [[unlikely]]
      return std::tie(a.track.core, a.track.pipe) > std::tie(b.track.core, b.track.pipe);
    return a.time > b.time;
  }
};

class Replay {
public:
  Replay(Trace& trace, int64_t slots, const Costs& costs)
      : shared{costs, trace, {trace.arraySizes, costs}, {}}, blocks(trace.blocks),
        slots(std::min(slots, std::ssize(blocks))), width(blocks[0].streams.size()),
        isRunning(this->slots) {
    Estimate& estimate = shared.estimate;
    estimate.cores.resize(this->slots * width);
    estimate.sites.resize(trace.scalarCycles.size());
    estimate.shownCores = shownSlots() * width;
    cores.reserve(estimate.cores.size());
    for (size_t core = 0; core < estimate.cores.size(); ++core)
      cores.emplace_back(shared, core);
  }

  Estimate run() {
    for (int64_t slot = 0; slot < slots; ++slot)
      startBlock(slot, 0);
    while (finished < std::ssize(blocks)) {
      if (agenda.empty()) {
        unstick();
        continue;
      }
      Request request = agenda.top();
      agenda.pop();
      serve(request);
    }
    Estimate& estimate = shared.estimate;
    estimate.traffic = shared.memory.traffic;
    for (size_t site = 0; site < estimate.sites.size(); ++site)
      estimate.sites[site].busy[static_cast<int>(Pipe::S)] += shared.trace.scalarCycles[site];
    return std::move(estimate);
  }

private:
  int64_t shownSlots() const {
    int64_t events = 0;
    for (const BlockTrace& block : blocks) {
      for (const Stream& stream : block.streams)
        events += std::ssize(stream.events);
    }
    return std::clamp<int64_t>(kTimelineLimit * slots / events, 1, slots);
  }

  std::span<CoreClock> coresIn(int64_t slot) { return {&cores[slot * width], size_t(width)}; }

  void serve(Request request) {
    int64_t slot = request.track.core / width;
    if (request.track.pipe != Pipe::ALL) {
      CoreClock& core = cores[request.track.core];
      core.transfer(request.track.pipe);
      core.advance();
      return settle(slot);
    }
    ++finished;
    shared.estimate.cycles = std::max(shared.estimate.cycles, request.time);
    if (started < std::ssize(blocks))
      startBlock(slot, request.time + shared.costs.nextBlock);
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
    for (const Request& request : shared.requests)
      agenda.push(request);
    shared.requests.clear();
  }

  void settleBlock(int64_t slot) {
    std::span<CoreClock> block = coresIn(slot);
    while (std::exchange(shared.blockMet, false))
      std::ranges::for_each(block, &CoreClock::advance);
    if (isRunning[slot] && std::ranges::all_of(block, &CoreClock::isDone)) {
      isRunning[slot] = false;
      double end = std::ranges::max_element(block, {}, &CoreClock::time)->time();
      agenda.push({end, {static_cast<int16_t>(slot * width), Pipe::ALL}});
    }
  }

  void unstick() {
    for (int64_t slot = 0; slot < slots; ++slot) {
      std::ranges::for_each(coresIn(slot), &CoreClock::unstick);
      settle(slot);
    }
  }

  Shared shared;
  std::vector<BlockTrace>& blocks;
  int64_t slots;
  int64_t width; ///< Cores in a block.
  std::vector<bool> isRunning;
  std::vector<CoreClock> cores;
  std::priority_queue<Request, std::vector<Request>, Later> agenda;
  int64_t started = 0;
  int64_t finished = 0;
};

} // namespace

bool Shared::timelineHasRoom() {
  // The first slot is shown even if it is over the limit, up to a point.
  estimate.isCutShort =
      std::ssize(estimate.spans) + std::ssize(estimate.arrows) > 4 * kTimelineLimit;
  return !estimate.isCutShort;
}

Estimate replay(Trace& trace, int64_t slots, const Costs& costs) {
  return Replay(trace, slots, costs).run();
}

} // namespace tilenpu
