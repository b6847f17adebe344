// Element-wise arithmetic. Integers wrap.
#include "ops/elementwise.h"
#include "ops/functions.h"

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
