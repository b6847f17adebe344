#include "timing/core_clock.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilenpu {
namespace {

using Kind = Step::Kind;

// The flags inside a matrix product: a half of L0 has been filled, or is free again.
constexpr int64_t kStaged = -1;
constexpr int64_t kL0Free = -2;

} // namespace

void CoreClock::Queue::push(Queued instruction, int64_t depth) {
  if (std::max(size() + 1, depth) > std::ssize(ring)) {
    std::vector<Queued> wider(std::bit_ceil<uint64_t>(std::max(size() + 1, depth)));
    for (int64_t i = std::max<int64_t>(entered - std::ssize(ring), 0); i < entered; ++i)
      wider[i % wider.size()] = ring[i & mask];
    ring = std::move(wider);
    mask = std::ssize(ring) - 1;
  }
  ring[entered++ & mask] = instruction;
}

void CoreClock::start(const Stream& newStream, std::vector<Meeting>& blockMeetings, double time) {
  stream = &newStream;
  meetings = &blockMeetings;
  next = stream->events.data();
  end = next + stream->events.size();
  scalarTime = scalarSpanBegin = time;
  raised.assign(2, {kL0Free, Pipe::M, time});
  isUnlimited = false;
}

void CoreClock::advance() {
  for (bool moved = true; moved;) {
    moved = false;
    for (unsigned left = waiting; left != 0; left &= left - 1)
      moved |= drain(static_cast<Pipe>(std::countr_zero(left)));
    while (next != end && issueNext())
      moved = true;
  }
}

void CoreClock::unstick() {
  passesWaits = std::exchange(isUnlimited, true);
  advance();
  passesWaits = false;
}

bool CoreClock::issueNext() {
  const Step& step = stepOf(*next);
  double worked = scalarTime + next->scalarCycles, time = worked;
  if (step.pipe == Pipe::S || step.pipe == Pipe::ALL) {
    if (!runOnScalarPipe(*next, time))
      return false;
    time = stateOf(Pipe::S).free;
  } else {
    PipeState& state = stateOf(step.pipe);
    if (state.queue.size() >= costs.queueDepth && !isUnlimited)
      return false;
    time = std::max(time, state.queue.roomAt(costs.queueDepth));
    state.queue.push({next, time}, costs.queueDepth);
    if (state.queue.size() == 1)
      drain(step.pipe);
  }
  shared.estimate.cores[index][static_cast<int>(Pipe::S)].busy += next->scalarCycles;
  if (++next == end || time > worked) {
    endScalarSpan(step.site, worked);
    scalarSpanBegin = time;
  }
  scalarTime = time;
  return true;
}

bool CoreClock::runOnScalarPipe(const Event& event, double time) {
  if (stepOf(event).pipe != Pipe::ALL)
    return run(event, Pipe::S, time);
  for (const PipeState& state : pipes) {
    if (state.queue.size() > 0)
      return false;
    time = std::max({time, state.free, state.drained});
  }
  stateOf(Pipe::S).free = time;
  return true;
}

bool CoreClock::drain(Pipe pipe) {
  PipeState& state = stateOf(pipe);
  int64_t before = state.queue.size();
  unsigned bit = 1u << static_cast<int>(pipe);
  waiting &= ~bit;
  while (state.queue.size() > 0) {
    const Event& event = *state.queue.front().event;
    double start = std::max(state.queue.front().time, state.free);
    if (Kind kind = stepOf(event).kind; kind == Kind::Transfer || kind == Kind::Threads) {
      shared.requests.push_back({start, {index, pipe}});
      break;
    }
    if (!run(event, pipe, start)) {
      waiting |= bit;
      break;
    }
    state.queue.pop(start);
  }
  return state.queue.size() != before;
}

/// Returns false if it has to wait. Otherwise the pipe's state says when it went on.
bool CoreClock::run(const Event& event, Pipe pipe, double start) {
  const Step& step = stepOf(event);
  PipeState& state = stateOf(pipe);
  switch (step.kind) {
  case Kind::Stage:
  case Kind::Multiply: {
    bool stages = step.kind == Kind::Stage;
    if (!takeFlag(stages ? kL0Free : kStaged, step, pipe, start) && !(stages && isUnlimited))
      return false;
    occupy(step, start, start + step.cycles, step.latency);
    raised.push_back({stages ? kStaged : kL0Free, pipe, stages ? state.drained : state.free});
    return true;
  }
  default:
    occupy(step, start, start + step.cycles, step.latency);
    return true;
  case Kind::SetFlag:
    raised.push_back({event.operand, pipe, std::max(start, state.drained)});
    break;
  case Kind::WaitFlag:
    if (!takeFlag(event.operand, step, pipe, start))
      return false;
    break;
  case Kind::Barrier:
    start = std::max(start, state.drained);
    break;
  case Kind::Arrive:
    arrive(event, pipe, std::max(start, state.drained));
    break;
  case Kind::Await:
    if (!await(event, pipe, start))
      return false;
    break;
  }
  state.free = start;
  return true;
}

void CoreClock::transfer(Pipe pipe) {
  PipeState& state = stateOf(pipe);
  const Event& event = *state.queue.front().event;
  const Step& step = stepOf(event);
  double start = std::max(state.queue.front().time, state.free);
  bool isSimt = step.kind == Kind::Threads;
  MemorySystem::Service service =
      isSimt ? shared.memory.serve(start, std::span(stream->runs).subspan(event.operand, step.runs))
             : shared.memory.serve(start, event.operand, step.rows, step.writesGM);
  // A function's own cycles include its waits for memory.
  double latency = isSimt ? 0 : step.latency + service.latency;
  occupy(step, start, std::max(start + step.cycles, service.end), latency);
  state.queue.pop(start);
  drain(pipe);
}

bool CoreClock::takeFlag(int64_t flag, const Step& step, Pipe pipe, double& time) {
  auto set = std::ranges::find(raised, flag, &RaisedFlag::flag);
  if (set == raised.end())
    return passesWaits;
  time = std::max(time, set->time + (flag < 0 ? 0 : costs.flag));
  if (flag >= 0 && shared.hasRoomFor({index, pipe}))
    shared.estimate.arrows.push_back(
        {{index, set->from}, {index, pipe}, step.site, set->time, time});
  raised.erase(set);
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
  Track from{meeting.core, meeting.pipe}, to{index, pipe};
  if (shared.hasRoomFor(from) && shared.hasRoomFor(to))
    shared.estimate.arrows.push_back({from, to, stepOf(event).site, meeting.time, time});
  return true;
}

void CoreClock::occupy(const Step& step, double start, double free, double latency) {
  PipeState& state = stateOf(step.pipe);
  double begin = std::max(start, state.drained);
  state.free = free;
  state.drained = std::max(begin, free + latency);
  int pipe = static_cast<int>(step.pipe);
  PipeUse& use = shared.estimate.cores[index][pipe];
  use.busy += state.drained - begin;
  use.work += step.cycles;
  use.operations += step.operations;
  shared.estimate.sites[step.site].busy[pipe] += state.drained - begin;
  if (Track track{index, step.pipe}; step.cycles > 0 && shared.hasRoomFor(track))
    shared.estimate.spans.push_back({track, step.site, begin, state.drained, step.touches});
}

void CoreClock::endScalarSpan(int32_t site, double time) {
  if (Track track{index, Pipe::S}; time > scalarSpanBegin && shared.hasRoomFor(track))
    shared.estimate.spans.push_back({track, site, scalarSpanBegin, time, {}});
}

} // namespace tilenpu
