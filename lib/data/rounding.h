// Rounding to integers and to narrower floats, in each of the chip's modes.
#pragma once

#include "data/types.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace tilenpu {

template <typename T>
T toInteger(T value, Rounding mode) {
  switch (mode) {
  case Rounding::NearestEven:
    return std::rint(value);
  case Rounding::NearestAway:
    return std::round(value);
  case Rounding::Floor:
    return std::floor(value);
  case Rounding::Ceil:
    return std::ceil(value);
  case Rounding::Odd:
    return std::fmod(std::floor(value), 2) != 0 ? std::floor(value) : std::ceil(value);
  default:
    return std::trunc(value);
  }
}

struct FloatFormat {
  int digits;
  int lowestExponent; ///< Of the smallest subnormal.
  double largest;
};

inline FloatFormat formatOf(Type type) {
  switch (type) {
  case Type::F16:
    return {11, -24, 65504};
  case Type::BF16:
    return {8, -133, 0x1.fep127};
  case Type::F32:
    return {24, -149, 0x1.fffffep127};
  default:
    return {53, -1074, std::numeric_limits<double>::max()};
  }
}

/// The value of `format` that `value` rounds to.
inline double toFormat(long double value, FloatFormat format, Rounding mode) {
  if (!std::isfinite(value) || value == 0)
    return value;
  int unit = std::max(std::ilogb(value) + 1 - format.digits, format.lowestExponent);
  long double rounded = std::ldexp(toInteger(std::ldexp(value, -unit), mode), unit);
  if (std::abs(rounded) <= format.largest)
    return rounded;
  bool overflows = mode == Rounding::NearestEven || mode == Rounding::NearestAway ||
                   mode == (value < 0 ? Rounding::Floor : Rounding::Ceil);
  return std::copysign(overflows ? INFINITY : format.largest, value);
}

/// Rounds to odd, after which a second rounding gives what a single one would have.
inline float narrowToOdd(double value) {
  auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest) || std::bit_cast<uint32_t>(nearest) & 1)
    return nearest;
  return std::nextafter(nearest, value > nearest ? INFINITY : -INFINITY);
}

struct IntegerLimits {
  int64_t lowest;
  uint64_t highest;

  explicit IntegerLimits(Type type) {
    highest = ~uint64_t{0} >> (64 - 8 * width(type) + !isUnsigned(type));
    lowest = isUnsigned(type) ? 0 : ~highest;
  }

  template <std::integral T>
  int64_t clamp(T value) const {
    return std::cmp_less(value, lowest) ? lowest : std::min<__int128_t>(value, highest);
  }

  /// NaN becomes zero.
  int64_t clamp(double value) const {
    if (value >= static_cast<double>(highest))
      return highest;
    if (value > 0)
      return static_cast<uint64_t>(value);
    return value < 0 ? static_cast<int64_t>(std::max<double>(value, lowest)) : 0;
  }
};

} // namespace tilenpu
