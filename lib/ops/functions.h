// Functions of one element, for the vector units of both kinds. Integers wrap.
#pragma once

#include "ops/combiners.h"

#include <cmath>
#include <concepts>

#ifdef TILENPU_HAVE_LIBMVEC
// glibc has vector forms of these, but declares them only under -ffast-math.
extern "C" {
[[gnu::simd("notinbranch")]] float expf(float) noexcept;
[[gnu::simd("notinbranch")]] float logf(float) noexcept;
}
#endif

namespace tilenpu {

struct Subtract {
  auto operator()(auto a, auto b) const { return a - b; }
};

/// Whether the host would trap on dividing by `divisor`.
template <std::integral T>
bool traps(T divisor) {
  return divisor == 0 || (std::is_signed_v<T> && divisor == T(-1));
}

struct Divide {
  auto operator()(std::floating_point auto a, auto b) const { return a / b; }
  auto operator()(std::integral auto a, auto b) const { return traps(b) ? a * b : a / b; }
};

struct Remainder {
  auto operator()(std::floating_point auto a, auto b) const { return std::fmod(a, b); }
  auto operator()(std::integral auto a, auto b) const { return traps(b) ? 0 : a % b; }
};

struct Absolute {
  auto operator()(std::floating_point auto a) const { return std::abs(a); }
  auto operator()(std::integral auto a) const { return a > 0 ? a : -a; }
};

struct ShiftLeft {
  template <typename T>
  T operator()(T value, T count) const {
    return std::make_unsigned_t<T>(count) < 8 * sizeof(T) ? value << count : 0;
  }
};

struct ShiftRight {
  template <typename T>
  T operator()(T value, T count) const {
    constexpr T top = 8 * sizeof(T) - 1;
    return std::make_unsigned_t<T>(count) <= top ? value >> count : value >> top >> 1;
  }
};

// The vector forms of these two fall back to scalar code for NaN, and for the minus infinity or
// zero that masks leave in lanes.
struct Exp {
  float operator()(float a) const {
    bool isPlain = a > -104.0f;
    float result = expf(isPlain ? a : 0.0f);
    return isPlain ? result : a != a ? a : 0.0f;
  }
};

struct Log {
  float operator()(float a) const {
    float result = logf(a > 0 ? a : 1.0f);
    return a > 0 ? result : a == 0 ? -INFINITY : NAN;
  }
};

struct SquareRoot {
  float operator()(float a) const { return std::sqrt(a); }
};

} // namespace tilenpu
