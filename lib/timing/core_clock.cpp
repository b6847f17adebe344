#include "timing/core_clock.h"

#include "timing/signals.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace tilenpu {
namespace {

using Kind = Step::Kind;

constexpr int64_t kPartBytes = 16 << 10;

bool reachesGM(const Step& step) {
  return step.kind == Kind::Transfer || step.kind == Kind::Threads;
}

} // namespace

void CoreClock::Queue::reserve(int64_t room) {
  std::vector<Queued> wider(std::bit_ceil<uint64_t>(room));
  for (int64_t i = std::max<int64_t>(entered - std::ssize(ring), 0); i < entered; ++i)
    wider[i % wider.size()] = ring[i & mask];
  ring = std::move(wider);
  mask = std::ssize(ring) - 1;
}

void CoreClock::Queue::push(Queued instruction) {
  if (size() > mask)
    reserve(size() + 1);
  ring[entered++ & mask] = instruction;
}

CoreClock::CoreClock(Shared& shared, int16_t index)
    : shared(shared), costs(shared.costs), index(index), uses(shared.estimate.cores[index].data()),
      sites(shared.estimate.sites.data()), isOnTimeline(isShown(index)) {
  for (PipeState& state : pipes)
    state.queue.reserve(costs.queueDepth);
}

void CoreClock::start(const Stream& newStream, std::vector<Meeting>& blockMeetings, double time) {
  stream = &newStream;
  steps = stream->steps->data();
  meetings = &blockMeetings;
  next = stream->events.data();
  end = next + stream->events.size();
  scalarTime = scalarSpanBegin = time;
  if (std::exchange(raisedFlags, 0) != 0)
    std::ranges::fill(flags, FlagState{});
  staged = multiplied = {};
  isUnlimited = false;
}

[[gnu::flatten]] void CoreClock::advance() {
  hasRaised = true;
  parked.reset();
  do {
    while (waiting != 0 && std::exchange(hasRaised, false)) {
      for (unsigned left = waiting; left != 0; left &= left - 1)
        drain(static_cast<Pipe>(std::countr_zero(left)));
    }
  } while (next != end && issueNext());
}

void CoreClock::unstick() {
  passesWaits = std::exchange(isUnlimited, true);
  advance();
  passesWaits = false;
}

bool CoreClock::issueNext() {
  const Step& step = stepOf(*next);
  double worked = scalarTime + next->scalarCycles, time;
  if (step.pipe == Pipe::S || step.pipe == Pipe::ALL) {
    if (!(step.pipe == Pipe::S ? run(*next, step, worked) : joinAllPipes(worked)))
      return false;
    time = stateOf(Pipe::S).free;
  } else {
    PipeState& state = stateOf(step.pipe);
    time = std::max(worked, state.queue.roomAt(costs.queueDepth));
    if (step.holdsScalar > 0 && state.queue.size() > 0 && !isUnlimited)
      return false;
    if (!issueTo(state, step, time))
      return false;
    if (step.holdsScalar > 0)
      time = std::max(time, state.free - step.cycles + step.holdsScalar);
  }
  uses[static_cast<int>(Pipe::S)].busy += next->scalarCycles;
  ++next;
  if (isOnTimeline && (next == end || time > worked)) {
    show(Span{{index, Pipe::S}, step.site, scalarSpanBegin, worked, {}});
    scalarSpanBegin = time;
  }
  scalarTime = time;
  return true;
}

bool CoreClock::issueTo(PipeState& state, const Step& step, double time) {
  if (state.queue.size() == 0) {
    double start = std::max(time, state.free);
    if (reachesGM(step) ? transfer(*next, step, start, underWay, shared.horizon)
                        : run(*next, step, start)) {
      state.queue.pass(start);
      return true;
    }
    if (reachesGM(step))
      return false;
  } else if (state.queue.size() >= costs.queueDepth && !isUnlimited) {
    return false;
  }
  state.queue.push({next, time});
  waiting |= 1u << static_cast<int>(step.pipe);
  return true;
}

bool CoreClock::joinAllPipes(double time) {
  if (waiting != 0)
    return false;
  for (const PipeState& state : pipes)
    time = std::max({time, state.free, state.drained});
  stateOf(Pipe::S).free = time;
  return true;
}

[[gnu::noinline]] void CoreClock::drain(Pipe pipe) {
  PipeState& state = stateOf(pipe);
  while (state.queue.size() > 0) {
    const Event& event = *state.queue.front().event;
    const Step& step = stepOf(event);
    double start = std::max(state.queue.front().time, state.free);
    if (Progress whole; reachesGM(step))
      transfer(event, step, start, whole, std::numeric_limits<double>::infinity());
    else if (!run(event, step, start))
      return;
    state.queue.pop(start);
  }
  waiting &= ~(1u << static_cast<int>(pipe));
}

/// Returns false if it has to wait. Otherwise the pipe's state says when it went on.
bool CoreClock::run(const Event& event, const Step& step, double start) {
  PipeState& state = stateOf(step.pipe);
  switch (step.kind) {
  case Kind::Stage:
  case Kind::Multiply:
    return runProduct(step, start);
  default:
    occupy(step, start, start + step.cycles, step.latency);
    return true;
  case Kind::SetFlag: {
    FlagState& flag = flags[event.operand];
    flag = {std::max(start, state.drained), flag.count + 1, step.pipe};
    ++raisedFlags;
    hasRaised = true;
    break;
  }
  case Kind::WaitFlag:
    if (!takeFlag(event.operand, step, start))
      return false;
    break;
  case Kind::Barrier:
    start = std::max(start, state.drained);
    break;
  case Kind::Arrive:
    arrive(event, step.pipe, std::max(start, state.drained));
    break;
  case Kind::Await:
    if (!await(event, step.pipe, start))
      return false;
    break;
  case Kind::TakeLock:
    if (!takeLock(start))
      return false;
    break;
  case Kind::Notify:
    shared.signals->send(event.operand, start + step.latency);
    break;
  case Kind::Receive: {
    std::optional<double> arrival = shared.signals->arrival(event.operand);
    if (!arrival && !passesWaits)
      return false;
    start = std::max(start, arrival.value_or(0));
    break;
  }
  case Kind::FreeLock:
    if (shared.lockHolder == index) {
      shared.lockHolder.reset();
      shared.lockFreed = start;
      shared.gridMet = true;
    }
    break;
  }
  state.free = start;
  return true;
}

/// A half is staged once the product before last has freed it, and multiplied once it is staged.
bool CoreClock::runProduct(const Step& step, double start) {
  bool stages = step.kind == Kind::Stage;
  Halves &own = stages ? staged : multiplied, &other = stages ? multiplied : staged;
  bool isReady = own.count < other.count + (stages ? 2 : 0);
  if (!isReady && !passesWaits && !(stages && isUnlimited))
    return false;
  int half = own.count++ & 1;
  start = std::max(start, other.times[half]);
  occupy(step, start, start + step.cycles, step.latency);
  own.times[half] = stages ? stateOf(step.pipe).drained : stateOf(step.pipe).free;
  return hasRaised = true;
}

/// Returns false if it has stopped at the horizon.
bool CoreClock::transfer(const Event& event, const Step& step, double start, Progress& progress,
                         double horizon) {
  bool isSimt = step.kind == Kind::Threads;
  if (progress.partsLeft == 0) {
    if (start > horizon) {
      parked = start;
      return false;
    }
    Demand demand =
        isSimt ? shared.memory.lookUp(std::span(stream->runs).subspan(event.operand, step.runs))
               : shared.memory.lookUp(event.operand, step.rows, step.writesGM);
    int64_t parts = ceilDiv(demand.bytes, kPartBytes);
    double cycles = step.cycles, share = 1.0 / parts;
    if (demand.missed > 0 && !isSimt) {
      double hits = std::max<double>(demand.bytes - demand.missed, 0) / demand.bytes;
      double misses = std::max(demand.missed / costs.missRate, demand.missedRows * costs.missRow);
      cycles = std::max(cycles, hits * cycles + misses);
    }
    progress = {demand, parts, share, cycles * share, start};
  }
  for (; progress.partsLeft > 0; --progress.partsLeft) {
    if (progress.time > horizon) {
      parked = progress.time;
      return false;
    }
    progress.time = std::max(progress.time + progress.cycles,
                             shared.memory.serve(progress.time, progress.demand, progress.share));
  }
  // A function's own cycles include its waits for memory.
  bool misses = !isSimt && progress.demand.missed > 0;
  // A read's data, or a write's acknowledgement, comes back over the link.
  occupy(step, start, progress.time,
         step.latency + (misses ? shared.memory.missLatency(start) : 0) +
             (progress.demand.isRemote ? 2 * costs.linkLatency : 0),
         progress.demand.isRemote);
  return true;
}

bool CoreClock::takeFlag(int64_t flag, const Step& step, double& time) {
  FlagState& set = flags[flag];
  if (set.count == 0)
    return passesWaits;
  --set.count;
  --raisedFlags;
  time = std::max(time, set.time + costs.flag);
  if (isOnTimeline)
    show(Arrow{{index, set.from}, {index, step.pipe}, step.site, set.time, time});
  return true;
}

/// Cores ask for it in the order of simulated time, not in that in which the host ran them.
bool CoreClock::takeLock(double& time) {
  if (time > shared.horizon) {
    parked = time;
    return false;
  }
  if (shared.lockHolder)
    return passesWaits;
  shared.lockHolder = index;
  time = std::max(time, shared.lockFreed);
  return true;
}

void CoreClock::arrive(const Event& event, Pipe pipe, double time) {
  bool inGrid = event.operand < 0;
  Meeting& meeting = inGrid ? shared.trace.meetings[~event.operand] : (*meetings)[event.operand];
  meeting = time >= meeting.time ? Meeting{meeting.absent, index, pipe, time} : meeting;
  if (--meeting.absent == 0)
    (inGrid ? shared.gridMet : shared.blockMet) = true;
}

bool CoreClock::await(const Event& event, Pipe pipe, double& time) {
  bool inGrid = event.operand < 0;
  Meeting& meeting = inGrid ? shared.trace.meetings[~event.operand] : (*meetings)[event.operand];
  if (meeting.absent > 0)
    return passesWaits;
  time = std::max(time, meeting.time + (inGrid ? costs.gridFlag : costs.crossCoreFlag));
  if (Track from{meeting.core, meeting.pipe}; isOnTimeline && isShown(from.core))
    show(Arrow{from, {index, pipe}, stepOf(event).site, meeting.time, time});
  return true;
}

void CoreClock::occupy(const Step& step, double start, double free, double latency,
                       bool crossesLink) {
  PipeState& state = stateOf(step.pipe);
  double begin = std::max(start, state.drained);
  state.free = free;
  state.drained = std::max(begin, free + latency);
  int pipe = static_cast<int>(step.pipe);
  PipeUse& use = uses[pipe];
  use.busy += state.drained - begin;
  use.work += step.cycles - step.waiting;
  use.operations += step.operations;
  sites[step.site].busy[pipe] += state.drained - begin;
  if (isOnTimeline && step.cycles > 0)
    show(Span{{index, step.pipe}, step.site, begin, state.drained, step.touches, crossesLink});
}

void CoreClock::show(const Span& span) {
  if (span.end > span.begin && timelineHasRoom())
    shared.estimate.spans.push_back(span);
}

void CoreClock::show(const Arrow& arrow) {
  if (timelineHasRoom())
    shared.estimate.arrows.push_back(arrow);
}

/// The first block is shown even if it is over the limit, up to a point.
bool CoreClock::timelineHasRoom() {
  Estimate& estimate = shared.estimate;
  estimate.isCutShort =
      std::ssize(estimate.spans) + std::ssize(estimate.arrows) > 4 * kTimelineLimit;
  return !estimate.isCutShort;
}

} // namespace tilenpu
