// The 16-bit floats, as their bits. Narrowing rounds to nearest, ties to even.
#pragma once

#include "data/types.h"

#include <bit>

namespace tilenpu {

inline float fromBF16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t toBF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (value != value ? bits | 0x400000 : rounded) >> 16;
}

inline float fromF16(uint16_t bits) {
  uint32_t sign = uint32_t{bits & 0x8000u} << 16;
  uint32_t rest = uint32_t{bits & 0x7fffu} << 13;
  // The product corrects the exponent's bias, of subnormals too.
  auto finite = std::bit_cast<uint32_t>(std::bit_cast<float>(rest) * 0x1p112f);
  return std::bit_cast<float>(sign | (rest >= 0x0f800000 ? rest | 0x7f800000 : finite));
}

inline uint16_t toF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t sign = bits >> 16 & 0x8000;
  uint32_t rest = bits & 0x7fffffff;
  if (rest >= 0x47800000) // 65536, infinity or NaN
    return sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00);
  if (rest < 0x38800000) // Subnormal: adding a half leaves the rounded result in the low bits.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5f) & 0x7ff);
  return sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
}

// `type` is F16 or BF16.
void widenHalves(Type type, float* to, const uint16_t* from, int64_t count);
void narrowHalves(Type type, uint16_t* to, const float* from, int64_t count);

} // namespace tilenpu
