// What the scalar unit does itself: single accesses, flags and barriers.
#include "isa/auto_sync.h"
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
  requireInsideTensor(element);
  if (core.isa.autoSync)
    core.isa.autoSync->beforeAccess(element);
  return core.access(core.isa.origin->siteFor(form), element);
}

Scalar load(const Form& form, Type type, Pointer from) {
  Operand element = operandAt(from, type, {});
  Scalar value{0, access(form, element)};
  std::memcpy(&value.bits, element.first(), width(type));
  return value;
}

void store(const Form& form, Type type, Pointer to, Scalar value) {
  Operand element = operandAt(to, type, {});
  element.bits = value.bits;
  element.undefined = value.undefined;
  access(form, element);
  Core::current().spin.changedSharedState |= to.space == Space::GM;
  std::memcpy(element.first(), &value.bits, width(type));
}

const Form& plainAccess(bool writes) {
  static const Form forms[] = {{"scalar", Pipe::S, {Role::Read}},
                               {"scalar", Pipe::S, {Role::Write}}};
  return forms[writes];
}

Form publishing(bool wholeLine) {
  Form form("scalar", Pipe::S, {Role::Atomic});
  form.facts.resize(static_cast<int>(AccessFact::WritesLine) + 1);
  form.facts[static_cast<int>(AccessFact::Exchanges)] = true;
  form.facts[static_cast<int>(AccessFact::WritesLine)] = wholeLine;
  return form;
}

} // namespace

Scalar loadScalar(Type type, Pointer from) { return load(plainAccess(false), type, from); }

void storeScalar(Type type, Pointer to, Scalar value) { store(plainAccess(true), type, to, value); }

void* findScalar(Type type, Pointer at) {
  Core& core = Core::current();
  Operand element = operandAt(at, type, {});
  requireInsideTensor(element);
  core.bind(element, core.isa.origin->site);
  return element.first();
}

int64_t peekScalar(Type type, Pointer from) {
  int64_t bits = 0;
  std::memcpy(&bits, findScalar(type, from), width(type));
  return bits;
}

void announceStore(Type type, Pointer to, bool isUndefined) {
  Core& core = Core::current();
  Operand element = operandAt(to, type, {});
  element.role = Role::Write;
  core.bind(element, core.isa.origin->site);
  // The value is unknown, so it must not pass for the one that is there.
  element.bits = ~peekScalar(type, to);
  element.undefined = isUndefined;
  core.spin.changedSharedState |= to.space == Space::GM;
  access(plainAccess(true), element);
}

Scalar pollScalar(Type type, Pointer from) {
  static const Form form("scalar", Pipe::S, {Role::Poll});
  Scalar value = load(form, type, from);
  std::atomic_thread_fence(std::memory_order_acquire);
  return value;
}

void publishScalar(Type type, Pointer to, Scalar value, bool wholeLine) {
  static const Form forms[] = {publishing(false), publishing(true)};
  std::atomic_thread_fence(std::memory_order_release);
  store(forms[wholeLine], type, to, value);
}

void invalidateCache() {
  static const Form form("dcci", Pipe::S);
  Emitter("dcci").emit(form, {});
}

void noteTicket(int64_t stage) {
  static const Form form("ticket", Pipe::S);
  Emitter e("a note on the lock");
  e.requireRange("a stage", stage, 0, static_cast<int64_t>(Ticket::Leaving));
  e.emit(form, {}, {stage});
}

void setFlag(Pipe from, Pipe to, int64_t id) {
  static const auto forms = onEachPipe("set_flag");
  flag("set_flag", forms, from, to, id);
  if (AutoSync* autoSync = state().autoSync)
    autoSync->flagSet(from, to);
}

void waitFlag(Pipe from, Pipe to, int64_t id) {
  static const auto forms = onEachPipe("wait_flag");
  flag("wait_flag", forms, to, from, id);
  if (AutoSync* autoSync = state().autoSync)
    autoSync->flagTaken(from, to);
}

void barrier(Pipe pipe) {
  static const auto forms = onEachPipe("pipe_barrier");
  Emitter("pipe_barrier").emit(forms[static_cast<int>(pipe)], {});
  if (AutoSync* autoSync = state().autoSync)
    autoSync->barrierPassed(pipe);
}

void setCrossCoreFlag(SyncMode mode, Pipe pipe, int64_t id) {
  static const auto forms = onEachPipe("sync_block_set");
  Emitter e("ffts_cross_core_sync");
  if (pipe == Pipe::ALL)
    e.refuse("PIPE_ALL", FaultKind::FlagMisuse);
  e.emit(forms[static_cast<int>(pipe)], {}, {id, static_cast<int64_t>(mode)});
}

void waitCrossCoreFlag(SyncMode mode, int64_t id) {
  static const Form form("sync_block_wait", Pipe::S);
  Emitter("wait_flag_dev").emit(form, {}, {id, static_cast<int64_t>(mode)});
}

} // namespace tilenpu::isa
