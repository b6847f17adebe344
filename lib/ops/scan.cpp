// Scans and sorting. Parameters: the axis, and whether the order is reversed.
#include "data/dense.h"
#include "ops/combiners.h"
#include "ops/library.h"

#include <algorithm>
#include <numeric>

namespace tilenpu {
namespace {

void shapeAlongAxis(Instruction& instruction) {
  const View& in = instruction.in();
  for (const Operand& out : instruction.outputs())
    requireShapes(instruction, std::equal(in.axes, in.axes + in.rank, out.axes, out.axes + out.rank,
                                          [](Axis a, Axis b) { return a.size == b.size; }));
}

/// `view` as rows along the instruction's axis.
View rowsOf(const Instruction& instruction, const View& view) {
  return view.withAxisLast(instruction.parameters[0]);
}

template <typename T, typename Combine>
void scanInto(const Instruction& instruction, const T* in, Combine combine) {
  View rows = rowsOf(instruction, instruction.out());
  int64_t length = rows.last().size;
  T* out = scratch<T>(rows.count());
  for (int64_t first = 0, count = rows.count(); first < count; first += length) {
    std::span<const T> from(in + first, length);
    std::span<T> to(out + first, length);
    if (instruction.parameters[1])
      std::partial_sum(from.rbegin(), from.rend(), to.rbegin(), combine);
    else
      std::partial_sum(from.begin(), from.end(), to.begin(), combine);
  }
  write(rows, out);
}

template <typename Combine>
void scan(Core&, const Instruction& instruction) {
  withComputeType(instruction.out().type, [&]<typename T>() {
    scanInto(instruction, read<T>(rowsOf(instruction, instruction.in())), Combine{});
  });
}

void propagateScan(Core&, const Instruction&, const Instruction& shadow) {
  scanInto(shadow, undefinedLanes(rowsOf(shadow, shadow.in())), BitOr{});
}

/// Stable, with NaN above every number. A second output takes the original positions.
void sort(Core&, const Instruction& instruction) {
  View rows = rowsOf(instruction, instruction.in());
  int64_t count = rows.count(), length = rows.last().size;
  bool descending = instruction.parameters[1];
  auto* order = scratch<int32_t>(count);
  withComputeType(rows.type, [&]<typename T>() {
    auto less = [](T a, T b) { return a < b || (a == a && b != b); };
    const T* row = read<T>(rows);
    T* sorted = scratch<T>(count);
    for (int64_t first = 0; first < count; first += length, row += length) {
      int32_t* begin = order + first;
      std::iota(begin, begin + length, 0);
      std::sort(begin, begin + length, [&](int32_t a, int32_t b) {
        bool below = less(row[a], row[b]), above = less(row[b], row[a]);
        return below == above ? a < b : above == descending;
      });
      std::transform(begin, begin + length, sorted + first, [&](int32_t i) { return row[i]; });
    }
    write(rowsOf(instruction, instruction.out(0)), sorted);
  });
  if (instruction.site->outputs > 1)
    write(rowsOf(instruction, instruction.out(1)), order);
}

/// One uninitialised element could land anywhere in its row.
void propagateSort(Core&, const Instruction&, const Instruction& shadow) {
  View rows = rowsOf(shadow, shadow.in());
  int64_t length = rows.last().size;
  int32_t* lanes = undefinedLanes(rows);
  for (int32_t *row = lanes, *end = lanes + rows.count(); row < end; row += length)
    std::fill_n(row, length, *std::min_element(row, row + length));
  for (const Operand& output : shadow.outputs())
    write(rowsOf(shadow, output), lanes);
}

const Register operations{
    {"vcumsum", scan<Add>, shapeAlongAxis, propagateScan},
    {"vcumprod", scan<Multiply>, shapeAlongAxis, propagateScan},
    {"vsort", sort, shapeAlongAxis, propagateSort},
};

} // namespace
} // namespace tilenpu
