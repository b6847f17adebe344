#include "timing/calendar.h"

#include <algorithm>

namespace tilenpu {

Calendar::Slot& Calendar::slot(int64_t number) {
  Slot& found = ring[number & (slots - 1)];
  if (found.number != number) {
    found = {number, 0, 0};
    newest = std::max(newest, number);
  }
  return found;
}

double Calendar::loadBefore(double time) const {
  // Other cores may not have booked the last few slots yet.
  constexpr int64_t kRecent = 4, kCounted = 16;
  int64_t end = static_cast<int64_t>(time) / kSlotCycles - kRecent;
  double used = 0;
  for (int64_t number = std::max<int64_t>(end - kCounted, 0); number < end; ++number) {
    if (const Slot& found = ring[number & (slots - 1)]; found.number == number)
      used += found.skip ? kSlotCycles : found.used;
  }
  return used / (kCounted * kSlotCycles);
}

double Calendar::book(double start, double cycles) {
  booked += cycles;
  int64_t number = std::max(static_cast<int64_t>(start) / kSlotCycles, newest - slots + 2);
  for (double left = cycles;;) {
    Slot& current = slot(number);
    if (int32_t skip = current.skip) {
      number += skip;
      current.skip += slot(number).skip;
    } else if (current.used + left < kSlotCycles) {
      current.used += left;
      return std::max(start + cycles, static_cast<double>(number * kSlotCycles) + current.used);
    } else {
      left -= kSlotCycles - current.used;
      current.skip = 1;
      ++number;
    }
  }
}

} // namespace tilenpu
