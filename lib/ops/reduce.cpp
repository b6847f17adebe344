// Reductions. Their first parameter has a bit for each axis that is reduced.
#include "ops/combiners.h"
#include "ops/elementwise.h"

#include <functional>

namespace tilenpu {
namespace {

bool isReduced(const Instruction& instruction, int axis) {
  return instruction.parameters[0] >> axis & 1;
}

void shapeReduce(Instruction& instruction) {
  const View& in = instruction.in();
  for (const Operand& input : instruction.inputs())
    requireShapes(instruction, input.rank == in.rank && input.count() == in.count());
  for (const Operand& out : instruction.outputs()) {
    requireShapes(instruction, out.rank == in.rank);
    for (int axis = 0; axis < in.rank; ++axis)
      requireShapes(instruction,
                    out.axes[axis].size == (isReduced(instruction, axis) ? 1 : in.axes[axis].size));
  }
}

/// `view` with its reduced axes moved, in order, to the back or to the front.
View grouped(const Instruction& instruction, const View& view, bool reducedLast) {
  View result = view;
  Axis* next = result.axes;
  for (bool reduced : {!reducedLast, reducedLast}) {
    for (int axis = 0; axis < view.rank; ++axis) {
      if (isReduced(instruction, axis) == reduced)
        *next++ = view.axes[axis];
    }
  }
  return result;
}

constexpr int kLongLanes = 4 * kFoldLanes;

/// Folds most of a row into `lanes`, and returns how much. With only kFoldLanes, each vector would
/// wait for the one before.
template <typename Combine, typename T>
[[gnu::always_inline]] inline int64_t foldLongRow(T* lanes, const T* row, int64_t length) {
  Combine combine;
  T parts[kLongLanes];
#pragma omp simd
  for (int lane = 0; lane < kLongLanes; ++lane)
    parts[lane] = combine(row[lane], row[kLongLanes + lane]);
  int64_t i = 2 * kLongLanes;
  for (; i + kLongLanes <= length; i += kLongLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLongLanes; ++lane)
      parts[lane] = combine(parts[lane], row[i + lane]);
  }
#pragma omp simd
  for (int lane = 0; lane < kFoldLanes; ++lane)
    lanes[lane] = combine(combine(parts[lane], parts[kFoldLanes + lane]),
                          combine(parts[2 * kFoldLanes + lane], parts[3 * kFoldLanes + lane]));
  return i;
}

template <typename Combine, typename T>
TILENPU_WIDE void foldRows(T* out, const T* row, int64_t rows, int64_t length) {
  Combine combine;
  for (int64_t r = 0; r < rows; ++r, row += length) {
    T result = row[0];
    int64_t i = 1;
    if (length >= kFoldLanes) {
      T lanes[kFoldLanes];
      if (length >= 4 * kLongLanes) {
        i = foldLongRow<Combine>(lanes, row, length);
      } else {
        std::copy_n(row, kFoldLanes, lanes);
        i = kFoldLanes;
      }
      int64_t whole = length - length % kFoldLanes;
      result = foldLanes<Combine>(lanes, row + i, whole - i);
      i = whole;
    }
    for (; i < length; ++i)
      result = combine(result, row[i]);
    out[r] = result;
  }
}

template <typename T>
using FoldRows = void (*)(T*, const T*, int64_t, int64_t);

template <typename T>
T* reduceWith(const Instruction& instruction, const View& in, FoldRows<T> fold,
              BinaryLoop<T> combine) {
  int64_t results = instruction.out().count();
  int64_t length = in.count() / results;
  T* out = scratch<T>(results);
  if (isReduced(instruction, in.rank - 1) || results == 1) {
    fold(out, read<T>(grouped(instruction, in, true)), results, length);
    return out;
  }
  const T* slices = read<T>(grouped(instruction, in, false));
  std::copy_n(slices, results, out);
  for (int64_t i = 1; i < length; ++i)
    combine(out, out, slices + i * results, results);
  return out;
}

template <typename Combine, typename T>
T* reduceAs(const Instruction& instruction, const View& in) {
  return reduceWith<T>(instruction, in, foldRows<Combine, T>, binaryLoop<Combine, T>);
}

template <typename Combine>
void reduce(Core&, const Instruction& instruction) {
  withComputeType(instruction.in().type, [&]<typename T>() {
    write(instruction.out(), reduceAs<Combine, T>(instruction, instruction.in()));
  });
}

template <typename Combine>
void reduceBits(Core&, const Instruction& instruction) {
  View in = instruction.in(), out = instruction.out();
  in.type = out.type = bitsOf(in.type);
  write(out, reduceAs<Combine, int64_t>(instruction, in));
}

/// The second parameter says that the leftmost of equal values wins. NaN beats every number. A
/// second input, if any, holds the index of each element.
template <typename Better>
void reduceWithIndex(Core&, const Instruction& instruction) {
  int64_t results = instruction.out().count();
  int64_t length = instruction.in().count() / results;
  bool leftmost = instruction.parameters[1];
  const int64_t* given = nullptr;
  if (instruction.site->inputs > 1)
    given = read<int64_t>(grouped(instruction, instruction.in(1), true));
  withComputeType(instruction.in().type, [&]<typename T>() {
    auto beats = [](T a, T b) { return b == b && (a != a || Better{}(a, b)); };
    const T* row = read<T>(grouped(instruction, instruction.in(), true));
    T* values = scratch<T>(results);
    auto* indices = scratch<int64_t>(results);
    for (int64_t r = 0; r < results; ++r, row += length) {
      int64_t best = 0;
      for (int64_t i = 1; i < length; ++i)
        best = (leftmost ? beats(row[i], row[best]) : !beats(row[best], row[i])) ? i : best;
      values[r] = row[best];
      indices[r] = given ? given[r * length + best] : best;
    }
    write(instruction.out(0), values);
    if (instruction.site->outputs > 1)
      write(instruction.out(1), indices);
  });
}

void propagateReduce(Core&, const Instruction&, const Instruction& shadow) {
  int64_t results = shadow.out().count();
  auto* lanes = scratch<int64_t>(results);
  std::fill_n(lanes, results, 0);
  for (const Operand& input : shadow.inputs()) {
    const int64_t* any = reduceAs<BitOr, int64_t>(shadow, input);
    for (int64_t i = 0; i < results; ++i)
      lanes[i] = lanes[i] || any[i] ? -1 : 0;
  }
  for (const Operand& output : shadow.outputs())
    write(output, lanes);
}

constexpr Operation reduction(const char* name, decltype(Operation::execute) execute) {
  return {name, execute, shapeReduce, propagateReduce};
}

const Register operations{
    reduction("vreduce_sum", reduce<Add>),
    reduction("vreduce_prod", reduce<Multiply>),
    reduction("vreduce_max", reduce<Maximum>),
    reduction("vreduce_min", reduce<Minimum>),
    reduction("vreduce_and", reduceBits<BitAnd>),
    reduction("vreduce_or", reduceBits<BitOr>),
    reduction("vreduce_xor", reduceBits<BitXor>),
    reduction("vreduce_max_with_index", reduceWithIndex<std::greater<>>),
    reduction("vreduce_min_with_index", reduceWithIndex<std::less<>>),
};

} // namespace
} // namespace tilenpu
