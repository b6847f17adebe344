// L2 and HBM, which all cores share.
#pragma once

#include "timing/calendar.h"
#include "timing/costs.h"
#include "timing/trace.h"

#include <cstdlib>
#include <memory>

namespace tilenpu {

/// Which sectors L2 holds. It is empty at first, keeps what is written until that is evicted, and
/// evicts what was used longest ago. Sectors that were used at about the same time go together.
class L2Cache {
public:
  L2Cache(const std::vector<int64_t>& arraySizes, int64_t size);

  /// Uses `bytes` from `first` on, and returns how many of their sectors it did not hold.
  int64_t use(Address first, int64_t bytes, bool writes);
  /// How many written sectors it has evicted since the last call.
  int64_t takeEvictedWrites();

private:
  /// Twice the age in which a sector was last used, plus one if it holds a write.
  using Stamp = uint32_t;

  Stamp* stampsOf(int64_t array);
  void evict();

  const std::vector<int64_t>& arraySizes;
  std::vector<std::unique_ptr<Stamp[], decltype(&std::free)>> stamps;
  std::vector<int64_t> population; ///< By stamp. Its last two are the present age.
  int64_t capacity;
  int64_t held = 0;
  Stamp oldest = 2; ///< Sectors with a lower stamp are gone.
  int64_t evictedWrites = 0;
};

/// The bytes that have moved.
struct Traffic {
  int64_t loaded = 0; ///< From GM by the cores.
  int64_t stored = 0;
  int64_t fromHbm = 0;
  int64_t toHbm = 0;
  double hbmCycles = 0; ///< For which each was in use.
  double l2Cycles = 0;
};

/// What one transfer asks of each level, in cycles of its whole bandwidth.
struct Demand {
  double l2 = 0;
  double hbm = 0;
  int64_t bytes = 0;
  int64_t missed = 0; ///< The bytes that come from HBM.
};

class MemorySystem {
public:
  MemorySystem(const std::vector<int64_t>& arraySizes, const Costs& costs)
      : costs(costs), l2(arraySizes, costs.l2Size) {}

  /// Passes a transfer through L2.
  Demand lookUp(Address first, const Rows& rows, bool writes);
  Demand lookUp(std::span<const Run> runs);
  /// Returns when the last byte of that `share` of a transfer has had its turn.
  double serve(double start, const Demand& demand, double share);

  Traffic traffic() const;

private:
  /// The rows of one transfer.
  struct Count {
    int64_t bytes = 0;
    int64_t missing = 0; ///< Sectors.
    double l2Bytes = 0, hbmWaste = 0;
  };

  void addRow(Count& count, Address first, int64_t bytes, bool writes);
  Demand demandOf(const Count& count);

  const Costs& costs;
  L2Cache l2;
  Calendar l2Time, hbmTime;
  Traffic moved;
};

} // namespace tilenpu
