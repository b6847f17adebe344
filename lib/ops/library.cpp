#include "ops/library.h"

#include "data/dense.h"
#include "machine/core.h"
#include "machine/function.h"

#include <map>
#include <stdexcept>

namespace tilenpu {
namespace {

std::map<std::string, Operation>& library() {
  static std::map<std::string, Operation> operations;
  return operations;
}

void call(Core& core, const Instruction& instruction) {
  instruction.site->function->run({core, instruction, core.argumentsOf(instruction)});
}

const Register control{
    {"call", call},
    {.name = "set_flag", .control = Control::SetFlag},
    {.name = "wait_flag", .control = Control::WaitFlag},
    {.name = "pipe_barrier", .control = Control::Barrier},
    {.name = "sync_block_set", .control = Control::SetCrossCore},
    {.name = "sync_block_wait", .control = Control::WaitCrossCore},
    {.name = "sync_block_lock", .control = Control::Lock},
    {.name = "sync_block_unlock", .control = Control::Unlock},
    {.name = "ticket", .control = Control::Ticket},
    {.name = "dcci", .control = Control::Invalidate},
    // Never issued: these sites give a line to scalar accesses, branches and loops.
    {.name = "scalar"},
};

} // namespace

Register::Register(std::initializer_list<Operation> operations) {
  for (const Operation& operation : operations)
    library().emplace(operation.name, operation);
}

const Operation& findOperation(const std::string& name) {
  auto found = library().find(name);
  if (found == library().end())
    throw std::invalid_argument("the device library has no '" + name + "'");
  return found->second;
}

void requireShapes(const Instruction& instruction, bool agree) {
  if (agree)
    return;
  std::string shapes;
  for (const Operand& operand : instruction.operands()) {
    if (operand.role == Role::Scratch || operand.space == Space::Immediate)
      continue;
    shapes += shapes.empty() ? "" : ", ";
    for (int axis = 0; axis < operand.rank; ++axis)
      shapes += text(axis ? "x" : "", operand.axes[axis].size);
  }
  throw Fault{FaultKind::OutOfBounds, text("the operands of '", instruction.site->name,
                                           "' have shapes that do not fit: ", shapes)};
}

void broadcastInputs(Instruction& instruction) {
  for (Operand& input : instruction.inputs())
    input.broadcastTo(instruction.out());
}

void broadcastBits(Instruction& instruction) {
  broadcastInputs(instruction);
  for (Operand& operand : instruction.operands())
    operand.type = bitsOf(operand.type);
}

void moveShadows(Core& core, const Instruction&, const Instruction& shadow) {
  shadow.site->operation->execute(core, shadow);
}

int32_t* undefinedLanes(const View& shadow) {
  int64_t count = shadow.count();
  int32_t* __restrict lanes = scratch<int32_t>(count);
  withComputeType(shadow.type, [&]<typename T>() {
    const T* bits = read<T>(shadow);
    for (int64_t i = 0; i < count; ++i)
      lanes[i] = bits[i] != 0 ? -1 : 0;
  });
  return lanes;
}

} // namespace tilenpu
