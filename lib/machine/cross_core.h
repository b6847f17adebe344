// Cross-core flags: counters that gain one when every participant has set them.
#pragma once

#include "data/types.h"

#include <atomic>
#include <compare>
#include <map>
#include <mutex>
#include <optional>

namespace tilenpu {

class Core;

/// Who takes part, by the chip's numbers.
enum class SyncMode {
  AllBlocks,     ///< Every core of the setter's kind, in all blocks.
  SubBlocks,     ///< The vector cores of one block.
  CubeAndVectors ///< The cube core releases its vector cores, or they together release it.
};

constexpr int kSyncModes = 3;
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
  int64_t set[kSyncModes][kCrossCoreIds];
  int64_t taken[kSyncModes][kCrossCoreIds];
};

/// The flags that all blocks share.
class GridFlags {
public:
  void arrive(Signal signal, int64_t participants);
  int64_t completed(bool cube, int id) const { return steps[cube][id]; }

private:
  std::mutex mutex;
  std::map<Signal, int64_t> arrivals;
  std::atomic<int64_t> steps[2][kCrossCoreIds] = {};
};

// The chip keeps only the low four bits of `id`.
Signal setCrossCore(Core& core, int64_t id, SyncMode mode);
/// Subtracts one from the core's counter, unless it is zero.
std::optional<Signal> takeCrossCore(Core& core, int64_t id);
/// The value of the core's counter.
int64_t crossCoreCount(const Core& core, int64_t id);

} // namespace tilenpu
