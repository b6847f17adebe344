// Element-wise functions of floats.
#include "ops/elementwise.h"
#include "ops/functions.h"

#include <cmath>
#include <utility>

namespace tilenpu {
namespace {

struct ReciprocalSquareRoot {
  float operator()(float a) const { return 1 / std::sqrt(a); }
};

struct Reciprocal {
  float operator()(float a) const { return 1 / a; }
};

/// Vector and scalar forms of a function may round differently. Padding the tail to whole vectors
/// keeps the result for a value the same in every lane.
template <typename Function>
void wholeVectors(float* out, const float* in, int64_t count) {
  constexpr int64_t kLanes = 16;
  int64_t body = count / kLanes * kLanes;
  unaryLoop<Function>(out, in, body);
  if (body == count)
    return;
  float tail[kLanes];
  std::fill(std::copy(in + body, in + count, tail), tail + kLanes, 1.0f);
  unaryLoop<Function>(tail, tail, kLanes);
  std::copy_n(tail, count - body, out + body);
}

template <typename Function>
constexpr Operation vectorMath(const char* name) {
  auto execute = [](Core&, const Instruction& instruction) {
    runUnary<float>(instruction, wholeVectors<Function>);
  };
  return {name, execute, broadcastInputs, propagateByLane};
}

struct Power {
  auto operator()(std::floating_point auto base, auto exponent) const {
    return std::pow(base, exponent);
  }
  template <std::integral T>
  T operator()(T base, T exponent) const {
    if (std::cmp_less(exponent, 0))
      return base * base != 1 ? 0 : exponent & 1 ? base : 1;
    T result = 1;
    for (; exponent != 0; exponent >>= 1, base *= base)
      result *= exponent & 1 ? base : 1;
    return result;
  }
};

const Register operations{
    vectorMath<Exp>("vexp"),         vectorMath<Log>("vln"),
    vectorMath<SquareRoot>("vsqrt"), vectorMath<ReciprocalSquareRoot>("vrsqrt"),
    vectorMath<Reciprocal>("vrec"),  scalarMath<tanhf>("vtanh"),
    scalarMath<sinf>("vsin"),        scalarMath<cosf>("vcos"),
    scalarMath<erff>("verf"),        binary<Power>("vpow"),
};

} // namespace
} // namespace tilenpu
