#include "machine/cross_core.h"

#include "machine/core.h"
#include "machine/launch.h"

#include <algorithm>

namespace tilenpu {
namespace {

constexpr SyncMode kModes[] = {SyncMode::CubeAndVectors, SyncMode::SubBlocks, SyncMode::AllBlocks};

int lowBits(int64_t id) { return static_cast<int>(id & (kCrossCoreIds - 1)); }

bool setByCube(const Core& receiver, SyncMode mode) {
  return receiver.isCube != (mode == SyncMode::CubeAndVectors);
}

/// How much of the core's counter came through `mode`.
int64_t countIn(const Core& core, SyncMode mode, int id) {
  int index = static_cast<int>(mode);
  std::optional<int64_t> steps;
  if (mode == SyncMode::AllBlocks) {
    steps = core.launch->gridFlags.completed(core.isCube, id);
  } else {
    for (const Core* setter : core.block->cores) {
      int64_t sets = setter->crossCore.set[index][id];
      if (setter->isCube == setByCube(core, mode))
        steps = std::min(steps.value_or(sets), sets);
    }
  }
  return steps.value_or(0) - core.crossCore.taken[index][id];
}

} // namespace

void GridFlags::arrive(Signal signal, int64_t participants) {
  std::lock_guard lock(mutex);
  if (++arrivals[signal] == participants) {
    arrivals.erase(signal);
    ++steps[signal.fromCube][signal.id];
  }
}

Signal setCrossCore(Core& core, int64_t id, SyncMode mode) {
  int64_t step = core.crossCore.set[static_cast<int>(mode)][lowBits(id)]++;
  Signal signal{mode, core.isCube, lowBits(id), step};
  if (mode == SyncMode::AllBlocks) {
    Launch& launch = *core.launch;
    launch.gridFlags.arrive(signal, launch.blocks * (core.isCube ? 1 : launch.kernel.subBlocks));
  }
  return signal;
}

std::optional<Signal> takeCrossCore(Core& core, int64_t id) {
  for (SyncMode mode : kModes) {
    if (countIn(core, mode, lowBits(id)) > 0)
      return Signal{mode, setByCube(core, mode), lowBits(id),
                    core.crossCore.taken[static_cast<int>(mode)][lowBits(id)]++};
  }
  return std::nullopt;
}

int64_t crossCoreCount(const Core& core, int64_t id) {
  int64_t count = 0;
  for (SyncMode mode : kModes)
    count += countIn(core, mode, lowBits(id));
  return count;
}

} // namespace tilenpu
