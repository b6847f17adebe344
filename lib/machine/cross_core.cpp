#include "machine/cross_core.h"

#include "machine/core.h"
#include "machine/launch.h"

#include <algorithm>

namespace tilenpu {
namespace {

constexpr SyncMode kModes[] = {SyncMode::CubeAndVectors, SyncMode::CubeAndOneVector,
                               SyncMode::SubBlocks, SyncMode::AllBlocks};

bool setByCube(const Core& receiver, SyncMode mode) {
  return receiver.isCube != (mode >= SyncMode::CubeAndVectors);
}

/// The id as the cube knows it.
int sharedId(const Core& core, SyncMode mode, int id) {
  bool isSecond = mode == SyncMode::CubeAndOneVector && core.position == 2;
  return isSecond ? id + kCrossCoreIds : id;
}

/// How much of the core's counter came through `mode`.
int64_t countIn(const Core& core, SyncMode mode, int id) {
  int index = static_cast<int>(mode);
  std::optional<int64_t> steps;
  if (mode == SyncMode::AllBlocks) {
    steps = core.launch->gridFlags.completed(core.isCube, id);
  } else if (mode == SyncMode::CubeAndOneVector) {
    size_t setter = core.isCube ? 1 + id / kCrossCoreIds : 0;
    if (setter < core.block->cores.size() && core.block->cores[setter] != &core)
      steps = core.block->cores[setter]->crossCore.set[index][sharedId(core, mode, id)];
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

int crossCoreIdCount(const Core& core, const Instruction& instruction) {
  auto mode = static_cast<SyncMode>(instruction.parameters[1]);
  return core.isCube && mode == SyncMode::CubeAndOneVector ? 2 * kCrossCoreIds : kCrossCoreIds;
}

int crossCoreId(const Core& core, const Instruction& instruction) {
  return static_cast<int>(instruction.parameters[0] & (crossCoreIdCount(core, instruction) - 1));
}

Signal setCrossCore(Core& core, int id, SyncMode mode) {
  id = sharedId(core, mode, id);
  Signal signal{mode, core.isCube, id, core.crossCore.set[static_cast<int>(mode)][id]++};
  if (mode == SyncMode::AllBlocks) {
    Launch& launch = *core.launch;
    launch.gridFlags.arrive(signal, launch.blocks * (core.isCube ? 1 : launch.kernel.subBlocks));
  }
  return signal;
}

std::optional<Signal> takeCrossCore(Core& core, int id) {
  for (SyncMode mode : kModes) {
    if (countIn(core, mode, id) > 0)
      return Signal{mode, setByCube(core, mode), sharedId(core, mode, id),
                    core.crossCore.taken[static_cast<int>(mode)][id]++};
  }
  return std::nullopt;
}

int64_t crossCoreCount(const Core& core, int id) {
  int64_t count = 0;
  for (SyncMode mode : kModes)
    count += countIn(core, mode, id);
  return count;
}

} // namespace tilenpu
