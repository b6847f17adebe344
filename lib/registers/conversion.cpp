// Steps that convert elements. Numbers: the Type of the result, the Rounding, which narrow slot of
// each wide lane is meant, and for an 8-bit float, which has the type U8, its Float8 format.
#include "data/dense.h"
#include "data/float8.h"
#include "ops/cast.h"
#include "ops/library.h"
#include "registers/step.h"

#include <cstring>

namespace tilenpu::registers {
namespace {

constexpr int64_t kFloats = kLanes<float>;

Type resultType(const Step& step) { return static_cast<Type>(step.numbers[0]); }
Rounding roundingOf(const Step& step) { return static_cast<Rounding>(step.numbers[1]); }

/// The elements of one side. A 32-bit register is dense beside a pair of 64-bit ones.
View elementsOf(std::byte* data, Type type, const Step& step) {
  int64_t lanes = std::min(lanesOf(step.type), lanesOf(resultType(step)));
  int64_t stride = lanesOf(type) / lanes;
  View view = View::of(data, type, {{lanes, stride}});
  view.offset = stride > 1 ? step.numbers[2] : 0;
  return view;
}

View clearedResult(std::byte* data, Type type, const Step& step) {
  releaseScratch();
  std::memset(data, 0, bytesOf(type));
  return elementsOf(data, type, step);
}

View source(const Frame& frame, const Step& step) {
  return elementsOf(frame.value(step, 1), step.type, step);
}

void convert(Frame& frame, const Step& step) {
  View out = clearedResult(frame.value(step, 0), resultType(step), step);
  cast(out, source(frame, step), roundingOf(step));
}

void propagateConversion(Frame& frame, const Step& step) {
  if (!anyByteSet(frame.shadow(step, 1), bytesOf(step.type))) {
    std::memset(frame.shadow(step, 0), 0, bytesOf(resultType(step)));
    return;
  }
  View out = clearedResult(frame.shadow(step, 0), bitsOf(resultType(step)), step);
  write(out, undefinedLanes(elementsOf(frame.shadow(step, 1), bitsOf(step.type), step)));
}

// The conversions that most kernels spend their time in have loops of their own.
TILENPU_WIDE void takeHalves(uint16_t* __restrict out, const uint32_t* in, int shift) {
  for (int64_t i = 0; i < kFloats; ++i)
    out[i] = in[i] >> shift;
}

TILENPU_WIDE void placeHalves(uint32_t* __restrict out, const uint16_t* in, int shift) {
  for (int64_t i = 0; i < kFloats; ++i)
    out[i] = uint32_t{in[i]} << shift;
}

void widenToFloats(Frame& frame, const Step& step) {
  alignas(64) uint16_t halves[kFloats];
  takeHalves(halves, frame.value<uint32_t>(step, 1), 16 * step.numbers[2]);
  widenHalves(step.type, frame.value<float>(step, 0), halves, kFloats);
}

void narrowToHalves(Frame& frame, const Step& step) {
  alignas(64) uint16_t halves[kFloats];
  narrowHalves(resultType(step), halves, frame.value<float>(step, 1), kFloats);
  placeHalves(frame.value<uint32_t>(step, 0), halves, 16 * step.numbers[2]);
}

template <typename To, typename From>
TILENPU_WIDE void plainLoop(To* __restrict out, const From* in) {
  for (int64_t i = 0; i < kFloats; ++i)
    out[i] = static_cast<To>(in[i]);
}

template <typename To, typename From>
void plainly(Frame& frame, const Step& step) {
  plainLoop(frame.value<To>(step, 0), frame.value<From>(step, 1));
}

/// NaN becomes zero, and the rest saturate.
TILENPU_WIDE void truncateLoop(int32_t* __restrict out, const float* in) {
  for (int64_t i = 0; i < kFloats; ++i) {
    float inRange = in[i] >= -0x1p31f && in[i] < 0x1p31f ? in[i] : 0;
    out[i] = in[i] >= 0x1p31f ? INT32_MAX : in[i] < -0x1p31f ? INT32_MIN : int32_t(inRange);
  }
}

TILENPU_WIDE void roundLoop(float* __restrict out, const float* in, bool down) {
  for (int64_t i = 0; i < kFloats; ++i)
    out[i] = down ? __builtin_floorf(in[i]) : __builtin_rintf(in[i]);
}

/// Keeps the low part of each 32-bit lane, in the narrow slot that is meant.
TILENPU_WIDE void wrapLoop(uint32_t* __restrict out, const uint32_t* in, int bits, int slot) {
  for (int64_t i = 0; i < kFloats; ++i)
    out[i] = (in[i] & ((1u << bits) - 1)) << bits * slot;
}

/// The inverse, which extends by the sign or with zeros.
template <typename T>
TILENPU_WIDE void extendLoop(T* __restrict out, const T* in, int bits, int slot) {
  for (int64_t i = 0; i < kFloats; ++i)
    out[i] = in[i] << (32 - bits - bits * slot) >> (32 - bits);
}

void wrapIntegers(Frame& frame, const Step& step) {
  wrapLoop(frame.value<uint32_t>(step, 0), frame.value<uint32_t>(step, 1),
           8 * width(resultType(step)), step.numbers[2]);
}

template <typename T>
void extendIntegers(Frame& frame, const Step& step) {
  extendLoop(frame.value<T>(step, 0), frame.value<T>(step, 1), 8 * width(step.type),
             step.numbers[2]);
}

void chooseLoop(Step& step) {
  Type from = step.type, to = resultType(step);
  Rounding mode = roundingOf(step);
  bool areIntegers = !isFloat(from) && !isFloat(to);
  bool nearest = mode == Rounding::NearestEven;
  if (isHalf(from) && to == Type::F32)
    step.run = widenToFloats;
  else if (from == Type::F32 && isHalf(to) && nearest)
    step.run = narrowToHalves;
  else if (from == Type::I32 && to == Type::F32 && nearest)
    step.run = plainly<float, int32_t>;
  else if (areIntegers && width(from) == 4 && width(to) < 4 && mode == Rounding::TruncateAndWrap)
    step.run = wrapIntegers;
  else if (areIntegers && width(from) < 4 && width(to) == 4)
    step.run = isUnsigned(from) ? extendIntegers<uint32_t> : extendIntegers<int32_t>;
  else if (from == Type::I32 && to == Type::I64)
    step.run = plainly<int64_t, int32_t>;
  else if (from == Type::I64 && to == Type::I32 && mode == Rounding::TruncateAndWrap)
    step.run = plainly<int32_t, int64_t>;
  else if (from == Type::F32 && to == Type::I32 && mode == Rounding::Truncate)
    step.run = [](Frame& frame, const Step& self) {
      truncateLoop(frame.value<int32_t>(self, 0), frame.value<float>(self, 1));
    };
  else if (from == Type::F32 && to == from && (nearest || mode == Rounding::Floor))
    step.run = [](Frame& frame, const Step& self) {
      roundLoop(frame.value<float>(self, 0), frame.value<float>(self, 1),
                roundingOf(self) == Rounding::Floor);
    };
}

void widenFloat8(Frame& frame, const Step& step) {
  releaseScratch();
  widenF8(frame.value<float>(step, 0), static_cast<const uint8_t*>(gather(source(frame, step))),
          kFloats, static_cast<Float8>(step.numbers[3]));
}

void narrowToFloat8(Frame& frame, const Step& step) {
  auto format = static_cast<Float8>(step.numbers[3]);
  const float* in = frame.value<float>(step, 1);
  uint8_t bytes[kFloats];
  for (int64_t i = 0; i < kFloats; ++i)
    bytes[i] = toF8(toFormat(in[i], formatOf(format), roundingOf(step)), format);
  scatter(clearedResult(frame.value(step, 0), Type::U8, step), bytes);
}

const Register kinds{
    {"convert", Work::Convert, convert, propagateConversion, chooseLoop},
    {"widen_float8", Work::Convert, widenFloat8, propagateConversion},
    {"narrow_to_float8", Work::Convert, narrowToFloat8, propagateConversion},
};

} // namespace
} // namespace tilenpu::registers
