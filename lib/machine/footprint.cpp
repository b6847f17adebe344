#include "machine/footprint.h"

#include "machine/core.h"
#include "machine/observer.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilenpu {

void Footprint::startRun(Range next) {
  Range bytes = std::exchange(run, next);
  if (bytes.empty())
    return;
  int64_t first = bytes.begin >> 6, last = (bytes.end - 1) >> 6;
  if (last >= std::ssize(bits))
    bits.resize(2 * last + 1);
  hull = hull.empty() ? bytes
                      : Range{std::min(hull.begin, bytes.begin), std::max(hull.end, bytes.end)};
  uint64_t head = ~uint64_t{0} << (bytes.begin & 63), tail = ~uint64_t{0} >> (-bytes.end & 63);
  for (int64_t word = first; word < last; ++word, head = ~uint64_t{0})
    bits[word] |= head;
  bits[last] |= head & tail;
}

int64_t Footprint::find(int64_t from, bool value) const {
  for (; from < hull.end; from = (from | 63) + 1) {
    if (uint64_t word = (value ? bits[from >> 6] : ~bits[from >> 6]) >> (from & 63))
      return std::min(from + std::countr_zero(word), hull.end);
  }
  return hull.end;
}

void Footprint::report(const Call& call, const Site& site, Role role) {
  Operand rows;
  rows.base = call.core.buffers[static_cast<int>(Space::UB)].data();
  rows.type = Type::U8;
  rows.role = role;
  rows.space = Space::UB;
  rows.region = rows.address = 0;
  if (hull.empty() && !run.empty()) {
    rows.offset = run.begin;
    rows.setAxes({{run.size(), 1}});
    run = kNoRun;
    return call.core.observer->touching(call.core, call.instruction, site, rows);
  }
  startRun(kNoRun);
  // Runs of one length at even distances become one operand.
  for (int64_t begin = hull.begin; begin < hull.end;) {
    int64_t length = find(begin, false) - begin, next = find(begin + length, true);
    int64_t count = 1, pitch = next - begin;
    for (; next < hull.end && next == begin + count * pitch && find(next, false) == next + length;
         ++count)
      next = find(next + length, true);
    rows.offset = begin;
    rows.setAxes({{count, pitch}, {length, 1}});
    call.core.observer->touching(call.core, call.instruction, site, rows);
    begin = next;
  }
  clear();
}

void Footprint::clear() {
  std::fill(bits.begin() + (hull.begin >> 6), bits.begin() + ceilDiv(hull.end, 64), 0);
  hull = {0, 0};
  run = kNoRun;
}

} // namespace tilenpu
