// Element-wise arithmetic. Integers wrap.
#include "ops/combiners.h"
#include "ops/elementwise.h"

#include <cmath>

namespace tilenpu {

void propagateByLane(Core&, const Instruction&, const Instruction& shadow) {
  int32_t* lanes = undefinedLanes(shadow.in());
  for (const Operand& input : shadow.inputs().subspan(1))
    binaryLoop<BitOr>(lanes, lanes, undefinedLanes(input), input.count());
  for (const Operand& output : shadow.outputs())
    write(output, lanes);
}

namespace {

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

struct Relu {
  auto operator()(auto a) const { return Maximum{}(a, decltype(a){0}); }
};

const Register operations{
    binary<Add>("vadd"),       binary<Subtract>("vsub"), binary<Multiply>("vmul"),
    binary<Divide>("vdiv"),    binary<Maximum>("vmax"),  binary<Minimum>("vmin"),
    binary<Remainder>("vmod"), unary<Absolute>("vabs"),  unary<Relu>("vrelu"),
};

} // namespace
} // namespace tilenpu
