// Steps that compute on every lane of a register. Masking is a step of its own.
#include "data/float16.h"
#include "data/rounding.h"
#include "ops/combiners.h"
#include "ops/elementwise.h"
#include "ops/functions.h"
#include "registers/step.h"

#include <cstring>
#include <functional>

namespace tilenpu::registers {
namespace {

/// Whether the host computes on elements of `type` as they are.
bool isNative(Type type) { return width(type) >= 4 && type != Type::U32; }

/// As `withComputeType`; registers hold no doubles.
template <typename Body>
void withLaneType(Type type, Body&& body) {
  withComputeType(type, [&]<typename T>() {
    if constexpr (!std::same_as<T, double>)
      body.template operator()<T>();
  });
}

template <typename T>
const T* widened(const Frame& frame, const Step& step, int slot) {
  return read<T>(lanesAt(frame.value(step, slot), step.type));
}

/// A register of 16-bit floats, which is too small to be worth a View and scratch memory.
struct Floats {
  static constexpr int64_t kCount = kLanes<uint16_t>;

  Floats(const Frame& frame, const Step& step, int slot) {
    widenHalves(step.type, lanes, frame.value<uint16_t>(step, slot), kCount);
  }

  alignas(64) float lanes[kCount];
};

template <typename T>
void runWidened(Frame& frame, const Step& step, UnaryLoop<T> loop) {
  releaseScratch();
  T* out = scratch<T>(lanesOf(step.type));
  loop(out, widened<T>(frame, step, 1), lanesOf(step.type));
  write(lanesAt(frame.value(step, 0), step.type), out);
}

template <typename Function, typename T>
void unaryStep(Frame& frame, const Step& step) {
  if (!isNative(step.type))
    return runWidened<T>(frame, step, unaryLoop<Function, T>);
  unaryLoop<Function>(frame.value<T>(step, 0), frame.value<T>(step, 1), kLanes<T>);
}

template <typename T, typename Result>
[[gnu::noinline]] void runWidened(Frame& frame, const Step& step, BinaryLoop<T, Result> loop,
                                  Type resultType) {
  if constexpr (std::same_as<T, float> && std::same_as<Result, float>) {
    Floats left(frame, step, 1), right(frame, step, 2);
    loop(left.lanes, left.lanes, right.lanes, Floats::kCount);
    return narrowHalves(step.type, frame.value<uint16_t>(step, 0), left.lanes, Floats::kCount);
  }
  releaseScratch();
  auto* out = scratch<Result>(lanesOf(step.type));
  loop(out, widened<T>(frame, step, 1), widened<T>(frame, step, 2), lanesOf(step.type));
  write(lanesAt(frame.value(step, 0), resultType), out);
}

/// With `IsComparison` the result is a mask.
template <typename Function, typename T, bool IsComparison>
void binaryStep(Frame& frame, const Step& step) {
  using Result = std::conditional_t<IsComparison, int32_t, T>;
  if (!isNative(step.type))
    return runWidened<T, Result>(frame, step, binaryLoop<Function, T, Result>,
                                 IsComparison ? bitsOf(step.type) : step.type);
  binaryLoop<Function>(frame.value<Result>(step, 0), frame.value<T>(step, 1),
                       frame.value<T>(step, 2), kLanes<T>);
}

/// The same for 32-bit lanes, where most time is spent, without a call.
template <typename Function, typename T, typename Result>
TILENPU_WIDE void unrolledStep(Frame& frame, const Step& step) {
  Result* out = frame.value<Result>(step, 0);
  const T *left = frame.value<T>(step, 1), *right = frame.value<T>(step, 2);
#pragma omp simd
  for (int64_t i = 0; i < kLanes<T>; ++i)
    out[i] = Function{}(left[i], right[i]);
}

template <typename T, typename Result>
TILENPU_WIDE void anyOfLanes(Result* out, const T* a, const T* b, const T* c) {
#pragma omp simd
  for (int64_t i = 0; i < kLanes<T>; ++i)
    out[i] = a[i] | b[i] | c[i] ? ~Result{0} : 0;
}

template <bool IsComparison>
void propagateLanes(Frame& frame, const Step& step) {
  withWidth(width(step.type), [&]<typename T>() {
    using Result = std::conditional_t<IsComparison, MaskLane<T>, T>;
    auto input = [&](int slot) {
      return frame.shadow<T>(step, std::min(slot, step.slotCount - 1));
    };
    anyOfLanes(frame.shadow<Result>(step, 0), input(1), input(2), input(3));
  });
}

template <typename Function>
constexpr Kind unaryKind(const char* name, Work work) {
  auto prepare = [](Step& step) {
    withLaneType(step.type, [&]<typename T>() {
      if constexpr (std::same_as<std::invoke_result_t<Function, T>, T>)
        step.run = unaryStep<Function, T>;
    });
  };
  return {name, work, nullptr, propagateByLane, prepare};
}

template <typename Function, bool IsComparison = false, bool TakesFloats = true>
constexpr Kind binaryKind(const char* name, Work work = Work::Simple) {
  auto prepare = [](Step& step) {
    if (step.work == Work::Divide && !isFloat(step.type))
      step.work = Work::IntegerDivide;
    withLaneType(step.type, [&]<typename T>() {
      if constexpr (TakesFloats || std::integral<T>) {
        step.run = binaryStep<Function, T, IsComparison>;
        if constexpr (sizeof(T) == 4) {
          if (isNative(step.type))
            step.run = unrolledStep<Function, T, std::conditional_t<IsComparison, int32_t, T>>;
        }
      }
    });
  };
  return {name, work, nullptr, propagateLanes<IsComparison>, prepare};
}

/// Bitwise steps take I32 for one register or a mask, and I64 for a pair.
template <typename Function>
void bitwiseStep(Frame& frame, const Step& step) {
  binaryLoop<Function>(frame.value<int32_t>(step, 0), frame.value<int32_t>(step, 1),
                       frame.value<int32_t>(step, 2), bytesOf(step.type) / 4);
}

/// An initialised bit of the value `settling` settles the result by itself.
TILENPU_WIDE void unsettled(uint64_t* out, const uint64_t* a, const uint64_t* shadowOfA,
                            const uint64_t* b, const uint64_t* shadowOfB, uint64_t settling,
                            int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] =
        (shadowOfA[i] & (shadowOfB[i] | (b[i] ^ settling))) | (shadowOfB[i] & (a[i] ^ settling));
}

template <uint64_t Settling>
void propagateUnlessSettled(Frame& frame, const Step& step) {
  unsettled(frame.shadow<uint64_t>(step, 0), frame.value<uint64_t>(step, 1),
            frame.shadow<uint64_t>(step, 1), frame.value<uint64_t>(step, 2),
            frame.shadow<uint64_t>(step, 2), Settling, bytesOf(step.type) / 8);
}

void propagateByBit(Frame& frame, const Step& step) {
  binaryLoop<BitOr>(frame.shadow<int32_t>(step, 0), frame.shadow<int32_t>(step, 1),
                    frame.shadow<int32_t>(step, 2), bytesOf(step.type) / 4);
}

TILENPU_WIDE void fusedLoop(float* out, const float* sum, const float* a, const float* b,
                            int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = std::fma(a[i], b[i], sum[i]);
}

/// The first input plus the product of the others.
void multiplyAdd(Frame& frame, const Step& step) {
  if (step.type == Type::F32)
    return fusedLoop(frame.value<float>(step, 0), frame.value<float>(step, 1),
                     frame.value<float>(step, 2), frame.value<float>(step, 3), kLanes<float>);
  releaseScratch();
  auto* out = scratch<float>(lanesOf(step.type));
  fusedLoop(out, widened<float>(frame, step, 1), widened<float>(frame, step, 2),
            widened<float>(frame, step, 3), lanesOf(step.type));
  write(lanesAt(frame.value(step, 0), step.type), out);
}

/// Of 32-bit integers.
struct MultiplyHigh {
  template <std::integral T>
  T operator()(T a, T b) const {
    return static_cast<T>(int64_t(a) * int64_t(b) >> 32);
  }
};

/// The number is 1 to add and -1 to subtract.
void addSaturating(Frame& frame, const Step& step) {
  releaseScratch();
  const int64_t *a = widened<int64_t>(frame, step, 1), *b = widened<int64_t>(frame, step, 2);
  IntegerLimits limits(step.type);
  auto* out = scratch<int64_t>(lanesOf(step.type));
  for (int64_t i = 0; i < lanesOf(step.type); ++i)
    out[i] = std::clamp<__int128_t>(a[i] + __int128_t{b[i]} * step.numbers[0], limits.lowest,
                                    limits.highest);
  write(lanesAt(frame.value(step, 0), step.type), out);
}

/// Combines the lanes as a tree. The chip does not publish its own order.
template <typename Function, typename T>
TILENPU_WIDE T fold(const T* in, int64_t count) {
  Function combine;
  T lanes[kFoldLanes];
#pragma omp simd
  for (int i = 0; i < kFoldLanes; ++i)
    lanes[i] = combine(in[i], in[kFoldLanes + i]);
  return foldLanes<Function>(lanes, in + 2 * kFoldLanes, count - 2 * kFoldLanes);
}

TILENPU_WIDE void clearRegisters(std::byte* first, Type type) {
  for (int64_t at = 0; at < bytesOf(type); at += kRegisterBytes)
    clearFixed<kRegisterBytes>(first + at);
}

/// Into the first lane. The others become zero.
template <typename Function, typename T>
void reduceStep(Frame& frame, const Step& step) {
  clearRegisters(frame.value(step, 0), step.type);
  if (isNative(step.type)) {
    *frame.value<T>(step, 0) = fold<Function>(frame.value<T>(step, 1), kLanes<T>);
    return;
  }
  if constexpr (std::same_as<T, float>) {
    float result = fold<Function>(Floats(frame, step, 1).lanes, Floats::kCount);
    *frame.value<uint16_t>(step, 0) = step.type == Type::F16 ? toF16(result) : toBF16(result);
    return;
  }
  releaseScratch();
  T result = fold<Function>(widened<T>(frame, step, 1), lanesOf(step.type));
  write(View::of(frame.value(step, 0), step.type, {}), &result);
}

void propagateReduction(Frame& frame, const Step& step) {
  bool isUndefined = anyByteSet(frame.shadow(step, 1), bytesOf(step.type));
  clearRegisters(frame.shadow(step, 0), step.type);
  std::memset(frame.shadow(step, 0), isUndefined ? 0xff : 0, width(step.type));
}

template <typename Function, bool TakesFloats = true>
constexpr Kind reduction(const char* name) {
  auto prepare = [](Step& step) {
    withLaneType(step.type, [&]<typename T>() {
      if constexpr (TakesFloats || std::integral<T>)
        step.run = reduceStep<Function, T>;
    });
  };
  return {name, Work::Reduce, nullptr, propagateReduction, prepare};
}

const Register kinds{
    binaryKind<Add>("add"),
    binaryKind<Subtract>("sub"),
    binaryKind<Multiply>("mul", Work::Multiply),
    binaryKind<MultiplyHigh, false, false>("mul_high", Work::Multiply),
    binaryKind<Divide>("div", Work::Divide),
    binaryKind<Remainder>("rem", Work::IntegerDivide),
    binaryKind<Maximum>("max"),
    binaryKind<Minimum>("min"),
    binaryKind<ShiftLeft, false, false>("shl"),
    binaryKind<ShiftRight, false, false>("shr"),
    binaryKind<std::equal_to<>, true>("eq"),
    binaryKind<std::not_equal_to<>, true>("ne"),
    binaryKind<std::less<>, true>("lt"),
    binaryKind<std::less_equal<>, true>("le"),
    unaryKind<Absolute>("abs", Work::Simple),
    unaryKind<Exp>("exp", Work::Exponential),
    unaryKind<Log>("ln", Work::Exponential),
    unaryKind<SquareRoot>("sqrt", Work::Divide),
    {"and", Work::Simple, bitwiseStep<BitAnd>, propagateUnlessSettled<0>},
    {"or", Work::Simple, bitwiseStep<BitOr>, propagateUnlessSettled<~uint64_t{0}>},
    {"xor", Work::Simple, bitwiseStep<BitXor>, propagateByBit},
    {"multiply_add", Work::Multiply, multiplyAdd, propagateByLane},
    {"add_saturating", Work::Simple, addSaturating, propagateByLane},
    reduction<Add>("reduce_add"),
    reduction<Maximum>("reduce_max"),
    reduction<Minimum>("reduce_min"),
    reduction<BitXor, false>("reduce_xor"),
};

} // namespace

void propagateByLane(Frame& frame, const Step& step) { propagateLanes<false>(frame, step); }

} // namespace tilenpu::registers
