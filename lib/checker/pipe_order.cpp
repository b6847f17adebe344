#include "checker/pipe_order.h"

#include "machine/core.h"

#include <algorithm>

namespace tilenpu {

void PipeOrder::reset(int corePosition, bool vectorPipeIsOrdered, Releases& launchReleases) {
  position = corePosition;
  releases = &launchReleases;
  std::ranges::fill(isOrdered, false);
  // A multiplication issues its own barrier on M.
  isOrdered[index(Pipe::S)] = isOrdered[index(Pipe::M)] = true;
  isOrdered[index(Pipe::V)] = vectorPipeIsOrdered;
  std::ranges::fill(clocks, Clock{});
  std::ranges::fill(counts, 0);
  for (auto& queue : heldSince)
    queue.clear();
  setFlags.clear();
}

void PipeOrder::start(const Instruction& instruction) {
  Pipe pipe = instruction.pipe();
  Clock& scalar = clockOf(Pipe::S);
  if (pipe == Pipe::ALL) {
    for (int other = index(Pipe::S) + 1; other < kPipes; ++other)
      releases->join(scalar, drained(static_cast<Pipe>(other)));
    return;
  }
  Clock& clock = clockOf(pipe);
  if (instruction.wasHeld) {
    releases->join(clock, heldSince[index(pipe)].front());
    heldSince[index(pipe)].pop_front();
  } else if (pipe != Pipe::S) {
    releases->join(clock, scalar);
  }
  if (instruction.control() == Control::Barrier) {
    clock = drained(pipe);
  } else if (instruction.control() == Control::SetFlag) {
    setFlags.emplace_back(Flag::of(instruction).index(), drained(pipe));
  } else if (instruction.control() == Control::WaitFlag) {
    auto set =
        std::ranges::find(setFlags, Flag::of(instruction).index(), &std::pair<int, Clock>::first);
    releases->join(clock, set->second);
    setFlags.erase(set);
  }
}

uint64_t PipeOrder::tick(Pipe pipe) {
  uint64_t count = ++counts[index(pipe)];
  if (isOrdered[index(pipe)])
    clockOf(pipe).ticks[laneOf(pipe).index()] = count;
  return count;
}

Clock PipeOrder::drained(Pipe pipe) const {
  Clock clock = clocks[index(pipe)];
  clock.ticks[laneOf(pipe).index()] = counts[index(pipe)];
  return clock;
}

void PipeOrder::forgetOtherPrograms() {
  for (Clock& clock : clocks)
    clock.known = nullptr;
  for (auto& [flag, clock] : setFlags)
    clock.known = nullptr;
}

} // namespace tilenpu
