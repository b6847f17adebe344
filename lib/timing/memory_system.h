// L2 and HBM, which all cores share.
#pragma once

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

  /// Numbers of sectors.
  struct Found {
    int64_t missing = 0;
    int64_t justUsed = 0;
  };

  /// Uses `bytes` from `first` on.
  Found use(Address first, int64_t bytes, bool writes);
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

/// Serves transfers in the order in which they start.
class MemorySystem {
public:
  MemorySystem(const std::vector<int64_t>& arraySizes, const Costs& costs)
      : costs(costs), l2(arraySizes, costs.l2Size) {}

  struct Service {
    double end;     ///< When the last byte has had its turn.
    double latency; ///< Beyond that of a hit in L2.
  };

  Service serve(double start, Address first, const Rows& rows, bool writes);
  Service serve(double start, std::span<const Run> runs);

  Traffic traffic;

private:
  /// What one transfer asks of each level, in bytes of its bandwidth.
  struct Demand {
    double l2 = 0;
    double hbm = 0;
  };

  void addRow(Demand& demand, Address first, int64_t bytes, bool writes);
  Service queue(double start, Demand demand);

  const Costs& costs;
  L2Cache l2;
  double l2Free = 0;
  double hbmFree = 0;
};

} // namespace tilenpu
