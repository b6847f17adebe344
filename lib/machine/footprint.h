// The exact bytes of UB that one op of a function touches over many executions.
#pragma once

#include "machine/function.h"

namespace tilenpu {

/// Gathers them so that the checker sees a few large accesses in place of many small ones. That
/// loses nothing: all accesses of one call are ordered alike with those of other pipes.
class Footprint {
public:
  /// `bytes` is inside UB and not empty.
  void add(Range bytes);
  /// Tells the core's observer, and starts afresh.
  void report(const Call& call, const Site& site, Role role);
  void clear();

private:
  /// The first byte from `from` on whose bit is `value`, or the end of the hull.
  int64_t find(int64_t from, bool value) const;

  std::vector<uint64_t> bits; ///< One for each byte.
  Range hull{0, 0};
};

} // namespace tilenpu
