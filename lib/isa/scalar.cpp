// What the scalar unit does itself: single accesses, flags and barriers.
#include "isa/emitter.h"

#include <cstring>

namespace tilenpu::isa {
namespace {

/// One form for each pipe.
std::vector<Form> onEachPipe(const char* operation) {
  std::vector<Form> forms;
  for (int pipe = 0; pipe <= kPipes; ++pipe)
    forms.emplace_back(operation, static_cast<Pipe>(pipe));
  return forms;
}

void flag(const char* mnemonic, const std::vector<Form>& forms, Pipe own, Pipe other, int64_t id) {
  Emitter emitter(mnemonic);
  if (own == Pipe::ALL || other == Pipe::ALL)
    emitter.refuse("PIPE_ALL", FaultKind::FlagMisuse);
  emitter.emit(forms[static_cast<int>(own)], {}, {static_cast<int64_t>(other), id, false});
}

/// Binds `element`, and returns whether it was uninitialised.
bool access(const Form& form, Operand& element) {
  Core& core = Core::current();
  core.spend(1);
  element.role = form.roles[0];
  return core.access(core.isa.origin->siteFor(form), element);
}

} // namespace

Scalar loadScalar(Type type, Pointer from) {
  static const Form form("scalar", Pipe::S, {Role::Read});
  Operand element = operandAt(from, type, {});
  Scalar value{0, access(form, element)};
  std::memcpy(&value.bits, element.first(), width(type));
  return value;
}

void storeScalar(Type type, Pointer to, Scalar value) {
  static const Form form("scalar", Pipe::S, {Role::Write});
  Operand element = operandAt(to, type, {});
  element.bits = value.bits;
  element.undefined = value.undefined;
  access(form, element);
  Core::current().spin.changedSharedState |= to.space == Space::GM;
  std::memcpy(element.first(), &value.bits, width(type));
}

void setFlag(Pipe from, Pipe to, int64_t id) {
  static const auto forms = onEachPipe("set_flag");
  flag("set_flag", forms, from, to, id);
}

void waitFlag(Pipe from, Pipe to, int64_t id) {
  static const auto forms = onEachPipe("wait_flag");
  flag("wait_flag", forms, to, from, id);
}

void barrier(Pipe pipe) {
  static const auto forms = onEachPipe("pipe_barrier");
  Emitter("pipe_barrier").emit(forms[static_cast<int>(pipe)], {});
}

} // namespace tilenpu::isa
