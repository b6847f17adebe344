#include "machine/instruction.h"

namespace tilenpu {

void Instruction::decode(const Site& from, va_list& words) {
  auto value = [&](int64_t word) { return word == kDynamic ? va_arg(words, int64_t) : word; };
  site = &from;
  wasHeld = false;
  Operand* operand = slots;
  for (const OperandSite& described : from.operands) {
    const int64_t* word = described.words.data();
    operand->role = described.role;
    operand->type = described.type;
    operand->space = described.space;
    if (described.space == Space::Immediate) {
      operand->bits = value(word[0]);
      operand->undefined = value(word[1]) ? -1 : 0;
      operand->offset = operand->address = operand->rank = 0;
    } else {
      operand->region = value(word[0]);
      operand->address = value(word[1]);
      operand->offset = value(word[2]);
      operand->rank = static_cast<int>(described.words.size() - 3) / 2;
      for (int axis = 0; axis < operand->rank; ++axis)
        operand->axes[axis] = {value(word[3 + 2 * axis]), value(word[4 + 2 * axis])};
    }
    ++operand;
  }
  for (size_t i = 0; !from.function && i < from.parameters.size(); ++i)
    parameters[i] = value(from.parameters[i]);
}

} // namespace tilenpu
