// The use of one shared bandwidth over time.
#pragma once

#include <cstdint>
#include <vector>

namespace tilenpu {

/// Bookings may come in any order: each takes the earliest time from its start that is still free.
/// So a core can be replayed in program order, where a store comes before a load that starts
/// sooner.
class Calendar {
public:
  static constexpr int64_t kUsualSlots = 4096;

  /// It keeps so many slots, a power of two. Earlier ones are forgotten, and count as full.
  explicit Calendar(int64_t slots) : slots(slots), ring(slots) {}

  /// Takes so many cycles of the whole bandwidth, and returns when the last of them ends.
  double book(double start, double cycles);

  /// The share of the bandwidth that was in use shortly before `time`.
  double loadBefore(double time) const;

  double booked = 0;

private:
  static constexpr int64_t kSlotCycles = 64;

  struct Slot {
    int64_t number = -1;
    float used = 0;
    int32_t skip = 0; ///< It is full, and so are the slots before the one that is this far ahead.
  };

  Slot& slot(int64_t number);

  int64_t slots;
  std::vector<Slot> ring;
  int64_t newest = 0;
};

} // namespace tilenpu
