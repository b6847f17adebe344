#include "isa/emitter.h"

#include "isa/auto_sync.h"
#include "machine/global_memory.h"

#include <algorithm>
#include <cstring>

namespace tilenpu::isa {

State& state() { return Core::current().isa; }

Operand operandAt(Pointer start, Type type, std::initializer_list<Axis> axes, int64_t offset) {
  Operand operand;
  // The checker wants the base of an operand on the chip to be aligned like a buffer.
  int64_t inside = isOnChip(start.space) ? start.address & 63 & -width(type) : 0;
  static_cast<OperandPlace&>(operand) = {
      Role::Read, start.space, start.region, start.address - inside, 0, 0};
  operand.base = nullptr;
  operand.offset = offset + (type == Type::I1 ? 8 * inside : inside / width(type));
  operand.type = type;
  operand.rank = static_cast<int>(axes.size());
  std::ranges::copy(axes, operand.axes);
  return operand;
}

Operand immediate(Scalar value, Type type) {
  Operand operand = operandAt({Space::Immediate, 0}, type, {});
  operand.bits = value.bits;
  operand.undefined = value.undefined;
  return operand;
}

Operand Emitter::withWantedLanes(Operand input) const {
  if (input.rank == 1)
    input.last().size = std::min(input.last().size, wanted);
  return input;
}

void Emitter::emit(const Form& form, std::span<const Operand> operands,
                   std::initializer_list<int64_t> parameters) {
  Instruction instruction;
  instruction.site = &core.isa.origin->siteFor(form);
  instruction.wasHeld = false;
  instruction.continues = hasEmitted;
  instruction.repeats = static_cast<int32_t>(repeats);
  instruction.wanted = wanted;
  std::ranges::copy(parameters, instruction.parameters);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands[i];
    if (operand.count() == 0)
      return;
    auto used = reinterpret_cast<const char*>(operand.axes + operand.rank) -
                reinterpret_cast<const char*>(&operand);
    std::memcpy(static_cast<void*>(&instruction.slots[i]), &operand, used);
    instruction.slots[i].role = form.roles[i];
  }
  for (Operand& input : instruction.inputs()) {
    if (input.space == Space::Immediate)
      input.broadcastTo(instruction.out());
  }
  // The operands of some are narrowed, or placed, only when they run.
  bool isExact = !form.operation.shape;
  if (core.isa.tensorCount > 0 && isExact) {
    for (const Operand& input : instruction.inputs())
      requireInsideTensor(withWantedLanes(input));
    for (const Operand& output : instruction.outputs())
      requireInsideTensor(output);
  }
  if (core.isa.autoSync && !operands.empty())
    core.isa.autoSync->beforeRecord(instruction, isExact);
  hasEmitted = true;
  core.issue(instruction);
}

void requireInsideTensor(const Operand& operand) {
  const State& state = Core::current().isa;
  if (operand.space != Space::UB)
    return;
  Range span = operand.span();
  const Extent* nearest = nullptr;
  for (const Extent& tensor : std::span(state.tensors, state.tensorCount)) {
    if (contains({tensor.begin, tensor.end}, span))
      return;
    if (tensor.begin <= span.begin && (!nearest || tensor.begin > nearest->begin))
      nearest = &tensor;
  }
  if (nearest)
    reportFault(
        {FaultKind::OutOfBounds,
         text("'", state.origin->site.name, "' ", verbFor(operand.role), " bytes [", span.begin,
              ", ", span.end, ") of UB, but its tensor ends at byte ", nearest->end),
         {},
         &state.origin->site});
}

void Emitter::refuse(const std::string& what, FaultKind kind) const {
  throw Fault{kind, text("'", core.isa.origin->site.name, "' issues ", mnemonic, " with ", what)};
}

void Emitter::throwMisaligned(Pointer pointer, int64_t alignment) const {
  refuse(text("an operand at byte ", pointer.address, " of ", nameOf(pointer.space),
              ", which is not a multiple of ", alignment),
         FaultKind::Misaligned);
}

} // namespace tilenpu::isa
