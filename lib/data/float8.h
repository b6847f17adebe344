// The 8-bit floats, as their bits.
#pragma once

#include "data/float16.h"
#include "data/rounding.h"

namespace tilenpu {

/// E4M3 has no infinity, and only its largest magnitude is NaN. E5M2 is the top half of an f16.
enum class Float8 { E4M3, E5M2 };

constexpr FloatFormat formatOf(Float8 format) {
  return format == Float8::E4M3 ? FloatFormat{4, -9, 448} : FloatFormat{3, -16, 57344};
}

inline float fromF8(uint8_t bits, Float8 format) {
  if (format == Float8::E5M2)
    return fromF16(bits << 8);
  // As an f16, whose exponent has a bias that is greater by 8.
  return (bits & 0x7f) == 0x7f ? NAN : fromF16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

/// `value` is already rounded to the format, or is not finite.
inline uint8_t toF8(float value, Float8 format) {
  if (format == Float8::E5M2)
    return toF16(value) >> 8;
  uint16_t half = toF16(value / 256);
  return (half >> 8 & 0x80) | (std::isfinite(value) ? half >> 7 & 0x7f : 0x7f);
}

inline void widenF8(float* to, const uint8_t* from, int64_t count, Float8 format) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = fromF8(from[i], format);
}

} // namespace tilenpu
