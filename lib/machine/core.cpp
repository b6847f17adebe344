#include "machine/core.h"

#include "data/copy.h"
#include "data/scratch.h"
#include "machine/launch.h"
#include "machine/observer.h"
#include "timing/hooks.h"

#include <algorithm>
#include <cstring>

namespace tilenpu {
namespace {

// A core's turn, in loop iterations: about a millisecond. The first is short, because the
// scheduler starts more host threads only between turns.
constexpr int64_t kFirstTurn = 1 << 10;
constexpr int64_t kTurn = 1 << 16;
constexpr int64_t kInstructionCost = 32;

std::atomic_ref<int64_t> lockWord(const Instruction& instruction) {
  return std::atomic_ref(*reinterpret_cast<int64_t*>(instruction.slots[0].first()));
}

/// Rejects views whose size or reach would overflow the arithmetic on them.
void requireSaneShape(const Operand& operand, const Site& site) {
  auto within = [](int64_t value, int bits) { return (value >> bits) == (value >> 63); };
  bool sane = within(operand.offset, 56) && within(operand.address, 60);
  int64_t count = 1;
  for (const Axis& axis : std::span(operand.axes, operand.rank)) {
    if (axis.size < 0)
      throw Fault{FaultKind::OutOfBounds,
                  text("an operand of '", site.name, "' has the negative size ", axis.size)};
    int64_t reach;
    sane &= !__builtin_mul_overflow(count, axis.size, &count) && within(count, 28);
    sane &= !__builtin_mul_overflow(axis.size - 1, axis.stride, &reach) && within(reach, 52);
  }
  if (!sane)
    throw Fault{FaultKind::OutOfBounds, text("an operand of '", site.name, "' reaches far outside ",
                                             nameOf(operand.space))};
}

bool isEmpty(const Operand& operand) {
  return std::any_of(operand.axes, operand.axes + operand.rank,
                     [](Axis axis) { return axis.size == 0; });
}

bool hasEmptyOperand(const Instruction& instruction) {
  return std::ranges::any_of(instruction.operands(), [](const Operand& operand) {
    return operand.role != Role::Scratch && isEmpty(operand);
  });
}

} // namespace

thread_local Core* Core::running = nullptr;

Flag Flag::of(const Instruction& instruction) {
  auto other = static_cast<Pipe>(instruction.parameters[0]);
  bool sets = instruction.control() == Control::SetFlag;
  return {sets ? instruction.pipe() : other, sets ? other : instruction.pipe(),
          instruction.parameters[1], instruction.parameters[2] != 0};
}

int Flag::index() const {
  int pair = static_cast<int>(from) * kPipes + static_cast<int>(to);
  return pair * (kEventIds + 1) + (internal ? kInternalEvent : id & (kEventIds - 1));
}

std::string Flag::name() const {
  return text("[<PIPE_", nameOf(from), ">, <PIPE_", nameOf(to), ">, <EVENT_ID", id, ">]");
}

void Core::start(Launch& newLaunch, Block& newBlock, int newPosition) {
  launch = &newLaunch;
  block = &newBlock;
  observer = launch->observer;
  position = newPosition;
  isCube = launch->kernel.cube && position == 0;
  program = launch->kernel.folded ? kNoProgram : block->index;
  state = State::Ready;
  failure = nullptr;
  for (int space = 0; space < kOnChipSpaces; ++space) {
    bool present = isCube != (static_cast<Space>(space) == Space::UB);
    buffers[space].reset(present ? launch->chip.size[space] : 0);
  }
  crossCore = {};
  spin = {};
  for (Staging& staging : staged)
    staging.clear();
  fuel = block->index == 0 ? kFirstTurn : kTurn;
  awaited = nullptr;
  for (auto& queue : held)
    queue.clear();
  heldCount = 0;
  isYielding = false;
  std::memset(flags, 0, sizeof flags);
  if (!isIdle)
    fiber.restart(run);
  isIdle = false;
}

void Core::run() {
  Core& core = current();
  for (;;) {
    const Kernel& kernel = core.launch->kernel;
    (core.isCube ? kernel.cube : kernel.vector)(nullptr);
    core.guarded(nullptr, [&] { core.finish(); });
    core.isIdle = true;
    core.suspend(State::Done);
  }
}

void Core::finish() {
  while (heldCount > 0) {
    if (!awaitsOtherCore())
      throwDeadlock();
    waitForOthers();
  }
  if (observer)
    observer->coreFinished(*this);
}

void Core::resume() {
  running = this;
  fiber.resume();
}

bool Core::canResume() const {
  if (state != State::Waiting)
    return state < State::Failed;
  auto canMove = [](const Core* core) {
    return core->state == State::Ready || (core->state == State::Waiting && core->isReleased());
  };
  return isReleased() || (isYielding && std::ranges::none_of(block->cores, canMove));
}

/// Whether any of its pipes can stop waiting.
bool Core::isReleased() const {
  return (awaited && !isBlocked(*awaited)) || std::ranges::any_of(held, [&](const auto& queue) {
           return !queue.empty() && !isBlocked(queue.front());
         });
}

bool Core::awaitsOtherCore() const {
  return std::ranges::any_of(held, [](const auto& queue) {
    return !queue.empty() && queue.front().control() == Control::WaitCrossCore;
  });
}

void Core::waitForOthers() {
  suspend(State::Waiting);
  isYielding = false;
  releaseHeld();
}

void Core::suspend(State reason) {
  state = reason;
  fiber.suspend();
  // Even if some was left: spinning cores that ran dry in turn would keep new blocks from starting.
  fuel = kTurn;
}

void Core::enterProgram(int64_t next) {
  int64_t previous = std::exchange(program, next);
  if (observer)
    observer->programChanged(*this, previous);
}

void Core::passArguments(Instruction& call, va_list& words) {
  if (held[static_cast<int>(call.pipe())].empty())
    callArguments.clear();
  call.parameters[0] = std::ssize(callArguments);
  for (int64_t word : call.site->parameters)
    callArguments.push_back(word == kDynamic ? va_arg(words, int64_t) : word);
}

void Core::issue(Instruction& instruction) {
  instruction.program = program;
  if (timing)
    instruction.ticket = timing->issued(instruction);
  Pipe pipe = instruction.pipe();
  if (pipe == Pipe::S || pipe == Pipe::ALL) {
    if (observer)
      observer->issued(*this, instruction);
    if (instruction.control() == Control::Lock || instruction.control() == Control::Unlock)
      bind(instruction.slots[0], *instruction.site);
    waitUntilReady(instruction);
  } else {
    auto& queue = held[static_cast<int>(pipe)];
    instruction.wasHeld = !queue.empty() || isBlocked(instruction);
    if (observer)
      observer->issued(*this, instruction);
    if (instruction.wasHeld) {
      queue.push_back(instruction);
      ++heldCount;
      // Running ahead would be as right, but would queue the whole rest of the kernel.
      isYielding = instruction.control() == Control::WaitCrossCore;
      if (isYielding)
        waitForOthers();
      return;
    }
  }
  execute(instruction);
  if (heldCount > 0 && instruction.control() == Control::SetFlag)
    releaseHeld();
  ++spin.instructions;
  spend(kInstructionCost);
}

bool Core::isBlocked(const Instruction& instruction) const {
  switch (instruction.control()) {
  case Control::WaitFlag:
    return flags[Flag::of(instruction).index()] == 0;
  case Control::Barrier:
    return instruction.pipe() == Pipe::ALL && heldCount > 0;
  case Control::WaitCrossCore:
    return crossCoreCount(*this, crossCoreId(*this, instruction)) == 0;
  case Control::Lock:
    return lockWord(instruction).load() != block->index;
  default:
    return false;
  }
}

void Core::waitUntilReady(const Instruction& instruction) {
  awaited = &instruction;
  while (isBlocked(instruction)) {
    // The other pipes have run as far as they can, and only this one could give them more to do.
    Control control = instruction.control();
    if ((control == Control::WaitFlag || control == Control::Barrier) && !awaitsOtherCore())
      throwDeadlock();
    waitForOthers();
  }
  awaited = nullptr;
}

void Core::releaseHeld() {
  for (int64_t before = 0; before != heldCount;) {
    before = heldCount;
    for (auto& queue : held) {
      for (; !queue.empty() && !isBlocked(queue.front()); queue.pop_front(), --heldCount) {
        try {
          execute(queue.front());
        } catch (...) {
          recordFailure(queue.front().site, queue.front().program);
          throw;
        }
      }
    }
  }
}

void Core::execute(Instruction& instruction) {
  if (observer)
    observer->started(*this, instruction);
  std::optional<Signal> signal;
  switch (instruction.control()) {
  case Control::None:
    return compute(instruction);
  case Control::SetFlag:
    ++flags[Flag::of(instruction).index()];
    return;
  case Control::WaitFlag:
    --flags[Flag::of(instruction).index()];
    return;
  case Control::SetCrossCore:
    signal = setCrossCore(*this, crossCoreId(*this, instruction),
                          static_cast<SyncMode>(instruction.parameters[1]));
    break;
  case Control::WaitCrossCore:
    signal = takeCrossCore(*this, crossCoreId(*this, instruction));
    break;
  case Control::Unlock:
    lockWord(instruction).store(block->index + 1);
    break;
  case Control::Barrier:
  case Control::Lock:
    return;
  }
  spin.changedSharedState = true;
  if (observer && signal)
    observer->signalled(*this, instruction, *signal);
  if (timing && signal)
    timing->signalled(instruction, *signal);
}

void Core::compute(Instruction& instruction) {
  const Site& site = *instruction.site;
  if (hasEmptyOperand(instruction))
    return;
  if (site.operation->shape) {
    for (const Operand& operand : instruction.operands())
      requireSaneShape(operand, site);
    site.operation->shape(instruction);
    if (hasEmptyOperand(instruction))
      return;
  }
  for (Operand& operand : instruction.operands()) {
    if (!isEmpty(operand))
      bind(operand, site);
    spin.changedSharedState |= operand.space == Space::GM && writes(operand.role);
  }
  releaseScratch();
  if (observer)
    observer->executing(*this, instruction);
  site.operation->execute(*this, instruction);
  if (timing)
    timing->executed(instruction);
  for (const Operand& operand : instruction.operands()) {
    if (operand.role == Role::Scratch)
      fill(operand, ~uint64_t{0});
  }
  if (observer)
    observer->executed(*this, instruction);
}

bool Core::access(const Site& site, Operand& element) {
  bind(element, site);
  if (timing)
    timing->accessing(site, element);
  return observer && observer->accessing(*this, site, element);
}

Core& Core::ownerOf(const Operand& operand) {
  if (operand.region <= 0)
    return *this;
  if (operand.region > std::ssize(block->cores))
    throw Fault{FaultKind::OutOfBounds, "the kernel runs on only one vector core of each block"};
  return *block->cores[operand.region - 1];
}

void Core::bind(Operand& operand, const Site& site) {
  if (operand.space == Space::Immediate) {
    operand.base = reinterpret_cast<std::byte*>(&operand.bits);
    return;
  }
  requireSaneShape(operand, site);
  if (operand.space == Space::GM) {
    spin.readGlobalMemory |= reads(operand.role);
    return launch->memory.bind(operand, site);
  }
  Buffer& buffer = ownerOf(operand).buffers[static_cast<int>(operand.space)];
  Range span = operand.span();
  if (!contains({0, buffer.size()}, span)) {
    const char* space = nameOf(operand.space);
    throw Fault{FaultKind::OutOfBounds,
                text("'", site.name, "' ", verbFor(operand.role), " bytes [", span.begin, ", ",
                     span.end, ") of ", space, ", ",
                     buffer.size() ? text("which has ", buffer.size(), " bytes")
                                   : text("which a ", isCube ? "cube" : "vector", " core lacks"))};
  }
  if (writes(operand.role))
    buffer.markWritten(span);
  operand.base = buffer.data() + operand.address;
}

void Core::recordFailure(const Site* site, int64_t inProgram) {
  if (failure)
    return;
  try {
    throw;
  } catch (Fault& fault) {
    fault.site = fault.site ? fault.site : site;
    fault.core = name();
    fault.block = block->index;
    if (inProgram != kNoProgram && fault.kind != FaultKind::Race)
      fault.message += text(" (program id ", launch->programId(inProgram), ")");
    failure = std::make_exception_ptr(fault);
  } catch (...) {
    failure = std::current_exception();
  }
}

std::string Core::name() const { return launch->coreName(block->index, position); }

} // namespace tilenpu
