// Products of integers that keep their upper half.
#include "ops/elementwise.h"

namespace tilenpu {
namespace {

/// Writes the upper half of each product to the first output, and the lower half to any second.
void multiplyWide(Core&, const Instruction& instruction) {
  const int64_t* left = read<int64_t>(instruction.in(0));
  const int64_t* right = read<int64_t>(instruction.in(1));
  int64_t count = instruction.out().count(), bits = 8 * width(instruction.out().type);
  auto *lower = scratch<int64_t>(count), *upper = scratch<int64_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    lower[i] = left[i] * right[i];
    upper[i] = lower[i] >> bits;
  }
  write(instruction.out(0), upper);
  if (instruction.site->outputs > 1)
    write(instruction.out(1), lower);
}

void shapeWide(Instruction& instruction) {
  broadcastInputs(instruction);
  for (const Operand& operand : instruction.operands())
    requireShapes(instruction,
                  operand.role == Role::Scratch || operand.count() == instruction.out().count());
}

const Register operations{{"vmulext", multiplyWide, shapeWide, propagateByLane}};

} // namespace
} // namespace tilenpu
