// The exact bytes of UB that one op of a function touches over many executions.
#pragma once

#include "machine/function.h"

#include <algorithm>

namespace tilenpu {

/// Gathers them so that the checker sees a few large accesses in place of many small ones. That
/// loses nothing: all accesses of one call are ordered alike with those of other pipes.
class Footprint {
public:
  /// `bytes` is inside UB and not empty.
  void add(Range bytes) {
    if (bytes.begin > run.end || bytes.end < run.begin)
      startRun(bytes);
    run = {std::min(run.begin, bytes.begin), std::max(run.end, bytes.end)};
  }
  /// Tells the core's observer, and starts afresh.
  void report(const Call& call, const Site& site, Role role);
  void clear();

private:
  static constexpr Range kNoRun{-1, -1};

  /// Moves `run` into `bits`.
  void startRun(Range next);
  /// The first byte from `from` on whose bit is `value`, or the end of the hull.
  int64_t find(int64_t from, bool value) const;

  Range run = kNoRun; ///< The latest bytes. Most ops touch one run, and never need the bits.
  std::vector<uint64_t> bits; ///< One for each byte.
  Range hull{0, 0};
};

} // namespace tilenpu
