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

/// An input, chunk by chunk.
template <typename T>
class Lanes {
public:
  explicit Lanes(const Operand& operand) : isScalar(operand.space == Space::Immediate) {
    if (isScalar) {
      T* repeated = scratch<T>(kChunk);
      repeat(repeated, *read<T>(View::of(operand.base, operand.type, {})));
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

template <typename T, typename Result>
void runBinary(const Instruction& instruction, BinaryLoop<T, Result> loop) {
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
