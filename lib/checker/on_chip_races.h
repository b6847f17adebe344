// Races in one core's buffers: between its pipes, and with other cores' direct paths.
#pragma once

#include "checker/clock.h"

#include <memory>
#include <optional>

namespace tilenpu {

/// Each pipe's accesses are kept in order, so those that a new one is not yet ordered after are a
/// short tail of each list.
class OnChipAccesses {
public:
  struct Conflict {
    Access earlier;
    Range bytes;
  };

  void reset(int corePosition);
  /// An access that overlaps `operand` and is not covered by `clock`, if either of the two writes.
  std::optional<Conflict> findConflict(const Operand& operand, const Access& access,
                                       const Clock& clock) const;
  void record(const Operand& operand, const Access& access);

private:
  struct Entry {
    Access access;
    Space space;
    Range span;
    std::unique_ptr<Operand> strided; ///< Null if it touches every byte of its span.

    /// Whether both read, or both write, the same bytes.
    bool isLike(const Entry& other) const;
  };
  struct Log {
    std::vector<Entry> entries;
    size_t compactAt = 0;

    void dropRepeats();
  };

  int position;
  Log logs[kPipes + kCoresInBlock]; ///< Another core reaches these buffers through one pipe.
};

} // namespace tilenpu
