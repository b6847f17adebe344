// Cross-core flags: counters that gain one when every participant has set them.
#pragma once

#include "data/types.h"
#include "machine/pipes.h"

#include <atomic>
#include <compare>
#include <map>
#include <mutex>
#include <optional>

namespace tilenpu {

class Core;
struct Instruction;

constexpr int kSyncModes = 4;
constexpr int kCrossCoreIds = 16;

/// One step of one counter. The sets and the waits that meet there have equal signals.
struct Signal {
  SyncMode mode;
  bool fromCube;
  int id;
  int64_t step;

  auto operator<=>(const Signal&) const = default;
};

/// How often one core has set, and taken, each flag.
struct CrossCoreCounts {
  int64_t set[kSyncModes][2 * kCrossCoreIds];
  int64_t taken[kSyncModes][2 * kCrossCoreIds];
};

/// The flags that all blocks share.
class GridFlags {
public:
  void arrive(Signal signal, int64_t participants);
  int64_t completed(bool cube, int id) const { return steps[cube][id]; }

private:
  std::mutex mutex;
  std::map<Signal, int64_t> arrivals;
  std::atomic<int64_t> steps[2][2 * kCrossCoreIds] = {};
};

/// How many ids a set or a wait on this core can name.
int crossCoreIdCount(const Core& core, const Instruction& instruction);
/// The id that it names, of which the chip keeps only the low bits.
int crossCoreId(const Core& core, const Instruction& instruction);

Signal setCrossCore(Core& core, int id, SyncMode mode);
/// Subtracts one from the core's counter, unless it is zero.
std::optional<Signal> takeCrossCore(Core& core, int id);
/// The value of the core's counter.
int64_t crossCoreCount(const Core& core, int id);

} // namespace tilenpu
