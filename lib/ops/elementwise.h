// Turns a function of one or two scalars into an operation of the library.
#pragma once

#include "data/dense.h"
#include "ops/library.h"

#include <algorithm>

namespace tilenpu {

/// A `propagate`: a lane is uninitialised if that lane of any input is.
void propagateByLane(Core& core, const Instruction& values, const Instruction& shadow);

/// Elements in one call of a loop, and in the array that stands for a scalar operand.
constexpr int64_t kChunk = 256;

template <typename T>
TILENPU_WIDE void repeat(T* chunk, T value) {
  for (int64_t i = 0; i < kChunk; ++i)
    chunk[i] = value;
}

/// Whether it is a scalar, or one element that is broadcast.
inline bool isUniform(const Operand& operand) {
  auto repeats = [](Axis axis) { return axis.stride == 0 || axis.size == 1; };
  return operand.space == Space::Immediate ||
         (operand.count() > kChunk &&
          std::all_of(operand.axes, operand.axes + operand.rank, repeats));
}

/// An input, chunk by chunk.
template <typename T>
class Lanes {
public:
  explicit Lanes(const Operand& operand) : isScalar(isUniform(operand)) {
    if (isScalar) {
      T* repeated = scratch<T>(kChunk);
      View first = View::of(operand.base, operand.type, {});
      first.offset = operand.space == Space::Immediate ? 0 : operand.offset;
      repeat(repeated, *read<T>(first));
      elements = repeated;
    } else {
      elements = read<T>(operand);
    }
  }

  const T* at(int64_t index) const { return isScalar ? elements : elements + index; }

  const bool isScalar;

private:
  const T* elements;
};

template <typename T>
using UnaryLoop = void (*)(T*, const T*, int64_t);
template <typename T, typename Result = T>
using BinaryLoop = void (*)(Result*, const T*, const T*, int64_t);

template <typename Function, typename T>
TILENPU_WIDE void unaryLoop(T* out, const T* in, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = Function{}(in[i]);
}

template <typename Function, typename T, typename Result = T>
TILENPU_WIDE void binaryLoop(Result* out, const T* left, const T* right, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = Function{}(left[i], right[i]);
}

template <typename T>
void runUnary(const Instruction& instruction, UnaryLoop<T> loop) {
  const T* in = read<T>(instruction.in());
  T* out = prepare<T>(instruction.out());
  loop(out, in, instruction.out().count());
  write(instruction.out(), out);
}

inline bool overlap(const View& a, const View& b) {
  Range first = a.bytes(), second = b.bytes();
  return a.base + first.begin < b.base + second.end && b.base + second.begin < a.base + first.end;
}

/// Whether it is a matrix of T whose rows can be read where they are, while `out` is written.
/// A long row may be one element that repeats.
template <typename T>
bool hasPlainRows(const Operand& input, const Operand& out) {
  constexpr int64_t kShortestRow = 32;
  if (input.rank != 2 || input.type != kTypeOf<T> || input.last().size < kShortestRow)
    return false;
  bool repeats = input.last().stride == 0 && input.last().size >= 2 * kChunk;
  bool isOut = input.first() == out.first() && input.type == out.type && input.isDense();
  return (input.last().stride == 1 || repeats) && (isOut || !overlap(input, out));
}

/// Saves gathering inputs whose rows lie apart or repeat. Returns false if it does not apply.
template <typename T, typename Result>
bool runByRows(const Instruction& instruction, BinaryLoop<T, Result> loop) {
  const Operand &left = instruction.in(0), &right = instruction.in(1), &out = instruction.out();
  if (!hasPlainRows<T>(left, out) || !hasPlainRows<T>(right, out) || !asArray<Result>(out) ||
      (left.isDense() && right.isDense()))
    return false;
  auto row = [](const Operand& operand, int64_t index, T* repeated) -> const T* {
    auto* first = reinterpret_cast<const T*>(operand.first()) + index * operand.axes[0].stride;
    if (operand.last().stride != 0)
      return first;
    repeat(repeated, *first);
    return repeated;
  };
  int64_t length = out.last().size, leftStep = left.last().stride, rightStep = right.last().stride;
  int64_t chunk = leftStep && rightStep ? length : kChunk;
  Result* results = asArray<Result>(out);
  T repeated[2][kChunk];
  for (int64_t i = 0; i < out.axes[0].size; ++i, results += length) {
    const T *a = row(left, i, repeated[0]), *b = row(right, i, repeated[1]);
    for (int64_t j = 0; j < length; j += chunk)
      loop(results + j, a + j * leftStep, b + j * rightStep, std::min(chunk, length - j));
  }
  return true;
}

template <typename T, typename Result>
void runBinary(const Instruction& instruction, BinaryLoop<T, Result> loop) {
  if (runByRows(instruction, loop))
    return;
  Lanes<T> left(instruction.in(0)), right(instruction.in(1));
  Result* out = prepare<Result>(instruction.out());
  int64_t count = instruction.out().count();
  int64_t chunk = left.isScalar || right.isScalar ? kChunk : count;
  for (int64_t i = 0; i < count; i += chunk)
    loop(out + i, left.at(i), right.at(i), std::min(chunk, count - i));
  write(instruction.out(), out);
}

/// `Function` is a struct whose call operator takes any compute type.
template <typename Function>
constexpr Operation unary(const char* name) {
  auto execute = [](Core&, const Instruction& instruction) {
    withComputeType(instruction.in().type,
                    [&]<typename T>() { runUnary<T>(instruction, unaryLoop<Function, T>); });
  };
  return {name, execute, broadcastInputs, propagateByLane};
}

template <typename Function>
constexpr Operation binary(const char* name) {
  auto execute = [](Core&, const Instruction& instruction) {
    withComputeType(instruction.in().type,
                    [&]<typename T>() { runBinary<T, T>(instruction, binaryLoop<Function, T>); });
  };
  return {name, execute, broadcastInputs, propagateByLane};
}

/// For a `Function` of integers only. Floats give it their bits.
template <typename Function>
constexpr Operation bitwise(const char* name, decltype(Operation::propagate) propagate) {
  auto execute = [](Core&, const Instruction& instruction) {
    if (instruction.in().type == Type::I64)
      runBinary<int64_t, int64_t>(instruction, binaryLoop<Function, int64_t>);
    else
      runBinary<int32_t, int32_t>(instruction, binaryLoop<Function, int32_t>);
  };
  return {name, execute, broadcastBits, propagate};
}

/// An operation of floats that calls `function` on each element in turn.
template <float (*function)(float)>
constexpr Operation scalarMath(const char* name) {
  auto execute = [](Core&, const Instruction& instruction) {
    runUnary<float>(instruction, [](float* out, const float* in, int64_t count) {
      std::transform(in, in + count, out, function);
    });
  };
  return {name, execute, broadcastInputs, propagateByLane};
}

} // namespace tilenpu
