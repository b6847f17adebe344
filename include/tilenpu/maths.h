// A few functions of the advanced API, by their documented formulas. They compute in float, a part
// at a time, in temporaries. Their instructions, and so their times, are not the vendor's.
#pragma once

#include "tilenpu/arithmetic.h"

namespace AscendC {
namespace Internal {

/// Each step leaves its result in `y`, and is followed by a barrier.
struct Steps {
  static void next() { PipeBarrier<PIPE_V>(); }

  void scale(float factor) const { Muls(y, x, factor, count), next(); }
  /// `numerator` over 1 + exp(y).
  void logistic(const LocalTensor<float>& numerator) const {
    Exp(y, y, count), next();
    Adds(y, y, 1.0f, count), next();
    Div(y, numerator, y, count), next();
  }

  void sigmoid() const { Duplicate(z, 1.0f, count), scale(-1), logistic(z); }
  void swish(float beta) const { scale(-beta), logistic(x); }
  void gelu() const {
    Mul(y, x, x, count), next();
    Muls(y, y, -1.5957691f * 0.044715f, count), next();
    Adds(y, y, -1.5957691f, count), next();
    Mul(y, y, x, count), next();
    logistic(x);
  }
  void tanh() const {
    Mins(y, x, 8.8f, count), next();
    Muls(y, y, 2.0f, count), next();
    Exp(y, y, count), next();
    Adds(z, y, 1.0f, count), next();
    Adds(y, y, -1.0f, count), next();
    Div(y, y, z, count), next();
  }
  void round(RoundMode mode) const { Cast(y, x, mode, count), next(); }

  LocalTensor<float> x, y, z;
  int32_t count;
};

template <typename T, typename Compute>
void inFloat(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint8_t>& offered, int32_t count, Compute compute) {
  constexpr bool isHalf = std::is_same_v<T, half>;
  static_assert(isHalf || std::is_same_v<T, float>, "it takes half and float");
  LocalTensor<float> room = temporaries<float>(offered);
  int32_t unit = room.GetSize() >= 3 * kLanes<float> ? kLanes<float> : kPerBlock<half>;
  int32_t most = room.GetSize() / 3 / unit * unit;
  Steps::next();
  for (int32_t done = 0; done < count; done += most) {
    Steps steps{room, room[most], room[2 * most], min(count - done, most)};
    if constexpr (isHalf)
      Cast(steps.x, src[done], RoundMode::CAST_NONE, steps.count), Steps::next();
    else
      steps.x = src[done];
    compute(steps);
    if constexpr (isHalf)
      Cast(dst[done], steps.y, RoundMode::CAST_NONE, steps.count);
    else
      Muls(dst[done], steps.y, 1.0f, steps.count);
    Steps::next();
  }
}

} // namespace Internal

/// Each may be given room for temporaries, and without a count takes all of `src`.
#define TILENPU_FUNCTION(Name, call)                                                               \
  template <typename T, bool = false, bool = false>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                                  \
            const LocalTensor<uint8_t>& room, uint32_t count) {                                    \
    Internal::inFloat(dst, src, room, count, [](const Internal::Steps& steps) { steps.call; });    \
  }                                                                                                \
  template <typename T, bool = false, bool = false>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count) {                \
    Name(dst, src, {}, count);                                                                     \
  }                                                                                                \
  template <typename T, bool = false, bool = false>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                                  \
            const LocalTensor<uint8_t>& room = {}) {                                               \
    Name(dst, src, room, src.GetSize());                                                           \
  }

TILENPU_FUNCTION(Sigmoid, sigmoid())
TILENPU_FUNCTION(Silu, swish(1))
TILENPU_FUNCTION(Gelu, gelu())
TILENPU_FUNCTION(Tanh, tanh())
TILENPU_FUNCTION(Floor, round(RoundMode::CAST_FLOOR))
TILENPU_FUNCTION(Ceil, round(RoundMode::CAST_CEIL))
TILENPU_FUNCTION(Round, round(RoundMode::CAST_RINT))
TILENPU_FUNCTION(Trunc, round(RoundMode::CAST_TRUNC))

template <typename T, bool = false>
void Swish(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, T beta) {
  Internal::inFloat(dst, src, {}, count, [=](const Internal::Steps& steps) { steps.swish(beta); });
}

template <typename T, bool = false>
void Log(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count) {
  Ln(dst, src, count);
}

template <typename T, bool = false>
void Log(const LocalTensor<T>& dst, const LocalTensor<T>& src) {
  Ln(dst, src, src.GetSize());
}

} // namespace AscendC
