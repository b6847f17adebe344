// What is special about the scalar unit's stores: they land late in UB, and in whole lines in GM.
#pragma once

#include "checker/clock.h"
#include "machine/launch.h"

#include <mutex>
#include <optional>
#include <vector>

namespace tilenpu {

/// One core's scalar stores to UB. Another pipe may read them only after a flag from S.
class PostedStores {
public:
  void reset(int corePosition);
  /// `batch` numbers the stores between two flags from S, as `postedIndex` of a clock does.
  void record(Range bytes, const Access& access, uint64_t batch);
  /// Throws if `operand` has a byte of a store that `clock` does not know to have landed.
  void requireLanded(const Launch& launch, const Operand& operand, const Access& read,
                     const Clock& clock) const;

private:
  struct Entry {
    Range bytes;
    Access access;
    uint64_t batch;
  };

  int position;
  std::vector<Entry> entries;
};

/// The last scalar store into each cache line of GM.
class CachedLines {
public:
  /// Throws if another core has stored into the line of `element`, and nothing orders the two.
  void store(const Launch& launch, Releases& releases, const Operand& element, const Access& access,
             const Clock& clock);

private:
  struct Line {
    Access last;
    /// While all stores go to one element, the rule for writes of the same value judges them.
    std::optional<int64_t> onlyElement;
    std::optional<Access> twin = {}; ///< Such a store that is not ordered before `last`.
  };

  std::mutex mutex;
  std::map<int64_t, Line> lines; ///< By the host address at which they start.
};

} // namespace tilenpu
