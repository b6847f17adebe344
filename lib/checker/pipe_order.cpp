#include "checker/pipe_order.h"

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
  batch = 1;
  for (auto& queue : heldSince)
    queue.clear();
  for (auto& sets : setFlags)
    sets.clear();
}

void PipeOrder::start(const Instruction& instruction) {
  Pipe pipe = instruction.pipe();
  Clock& scalar = clockOf(Pipe::S);
  if (pipe == Pipe::ALL) {
    for (int other = index(Pipe::S) + 1; other < kPipes; ++other)
      releases->join(scalar, drained(static_cast<Pipe>(other)));
    scalar.ticks[postedIndex(position)] = batch++;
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
    clock.ticks[laneOf(pipe).index()] = counts[index(pipe)];
  } else if (instruction.control() == Control::SetFlag) {
    Clock& set = setFlags[Flag::of(instruction).index()].emplace_back(clock);
    set.ticks[laneOf(pipe).index()] = counts[index(pipe)];
    if (pipe == Pipe::S)
      set.ticks[postedIndex(position)] = batch++;
  } else if (instruction.control() == Control::WaitFlag) {
    std::vector<Clock>& sets = setFlags[Flag::of(instruction).index()];
    releases->join(clock, sets.front());
    sets.erase(sets.begin());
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
  if (releases->empty())
    return;
  for (Clock& clock : clocks)
    clock.known = nullptr;
  for (auto& sets : setFlags) {
    for (Clock& clock : sets)
      clock.known = nullptr;
  }
}

void PipeOrder::listReleases(std::vector<const Release**>& holders) {
  auto list = [&](auto& some) {
    for (Clock& clock : some)
      holders.push_back(&clock.known);
  };
  list(clocks);
  std::ranges::for_each(heldSince, list);
  std::ranges::for_each(setFlags, list);
}

} // namespace tilenpu
