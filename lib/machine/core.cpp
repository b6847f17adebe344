#include "machine/core.h"

#include "data/copy.h"
#include "data/geometry.h"
#include "data/scratch.h"
#include "machine/launch.h"
#include "machine/observer.h"
#include "machine/read_ahead.h"
#include "node/primitives.h"
#include "ops/library.h"
#include "timing/hooks.h"

#include <algorithm>
#include <cstring>

namespace tilenpu {
namespace {

constexpr int64_t kInstructionCost = 32; ///< In loop iterations.

thread_local ReadAhead readAhead;

std::atomic_ref<int64_t> lockWord(const Instruction& instruction) {
  return std::atomic_ref(*reinterpret_cast<int64_t*>(instruction.slots[0].first()));
}

[[noreturn, gnu::noinline]] void throwInsane(const Operand& operand, const Site& site) {
  for (const Axis& axis : std::span(operand.axes, operand.rank)) {
    if (axis.size < 0)
      throw Fault{FaultKind::OutOfBounds,
                  text("an operand of '", site.name, "' has the negative size ", axis.size)};
  }
  throw Fault{FaultKind::OutOfBounds,
              text("an operand of '", site.name, "' reaches far outside ", nameOf(operand.space))};
}

/// Zero if the value has at most so many bits beside its sign.
int64_t excess(int64_t value, int bits) { return (value ^ value >> 63) >> bits; }

/// Rejects views whose size or reach would overflow the arithmetic on them.
[[gnu::always_inline]] inline void requireSaneShape(const Operand& operand, const Site& site) {
  int64_t insane = excess(operand.offset, 56) | excess(operand.address, 60), count = 1;
  for (const Axis& axis : std::span(operand.axes, operand.rank)) {
    int64_t reach;
    insane |= __builtin_mul_overflow(count, axis.size, &count);
    insane |= __builtin_mul_overflow(axis.size - 1, axis.stride, &reach);
    insane |= axis.size >> 63 | count >> 28 | excess(reach, 52);
  }
  if (insane) [[unlikely]]
    throwInsane(operand, site);
}

[[noreturn, gnu::noinline]] void throwNoSuchCore() {
  throw Fault{FaultKind::OutOfBounds, "the kernel runs on only one vector core of each block"};
}

/// The host could not read its elements, so this is a fault with the checker off too.
bool splitsElements(const Operand& operand) {
  return (operand.address & (width(operand.type) - 1)) != 0;
}

[[noreturn, gnu::noinline]] void throwSplit(const Operand& operand, const Site& site) {
  throw Fault{FaultKind::Misaligned,
              text("an operand of '", site.name, "' starts at byte ", operand.address, " of ",
                   nameOf(operand.space), ", which is not a multiple of its element size")};
}

/// Binds the commonest operand, a contiguous row inside one of the core's own buffers.
bool bindRow(Operand& operand, Buffer* buffers) {
  auto [size, stride] = operand.axes[0];
  if (operand.rank != 1 || stride != 1 || !isOnChip(operand.space) || operand.region > 0 ||
      operand.type == Type::I1 || ((size - 1) | operand.offset | operand.address) >> 28)
    return false;
  Buffer& buffer = buffers[static_cast<int>(operand.space)];
  int64_t begin = operand.address + operand.offset * width(operand.type);
  int64_t end = begin + size * width(operand.type);
  if (end > buffer.size() || splitsElements(operand))
    return false;
  if (writes(operand.role))
    buffer.markWritten({begin, end});
  operand.base = buffer.data() + operand.address;
  return true;
}

bool isEmpty(const Operand& operand) {
  for (const Axis& axis : std::span(operand.axes, operand.rank)) {
    if (axis.size == 0)
      return true;
  }
  return false;
}

bool hasEmptyOperand(const Instruction& instruction) {
  for (const Operand& operand : instruction.operands()) {
    if (isEmpty(operand) && operand.role != Role::Scratch)
      return true;
  }
  return false;
}

} // namespace

thread_local Core* Core::running = nullptr;

std::string Flag::name() const {
  return text("[<PIPE_", nameOf(from), ">, <PIPE_", nameOf(to), ">, <EVENT_ID", id, ">]");
}

void Core::start(Launch& newLaunch, Block& newBlock, int newPosition) {
  launch = &newLaunch;
  block = &newBlock;
  sites = launch->kernel.siteTable.data();
  observer = launch->observer;
  position = newPosition;
  isCube = launch->kernel.cube && position == 0;
  program = launch->kernel.folded ? kNoProgram : block->index;
  state = State::Ready;
  failure = nullptr;
  for (int space = 0; space < kOnChipSpaces; ++space) {
    bool present = isCube != (Space(space) == Space::UB) || Space(space) == Space::Registers;
    buffers[space].reset(present ? launch->chip.size[space] : 0);
  }
  lateCopies.forget();
  crossCore = {};
  spin = {};
  awaitedRanks = {};
  ticket = Ticket::None;
  isa = {};
  foreign = nullptr;
  for (Staging& staging : staged)
    staging.clear();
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

void Core::resume(int64_t turn) {
  // Even if some was left: spinning cores that ran dry in turn would keep new blocks from starting.
  fuel = turn;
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
  lateCopies.finish();
  state = reason;
  fiber.suspend();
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

/// Carries out a flag or a barrier that nothing holds up. Most instructions are such.
inline bool Core::passesAtOnce(const Instruction& instruction) {
  Control control = instruction.control();
  if (control != Control::SetFlag && control != Control::WaitFlag)
    return control == Control::Barrier;
  int32_t& flag = flags[Flag::of(instruction).index()];
  int32_t next = flag + (control == Control::SetFlag ? 1 : -1);
  if (next >= 0)
    flag = next;
  return next >= 0;
}

bool Core::tryLoadRow(const RowLoad& load, const int64_t* words) {
  const std::vector<Region>& regions = launch->memory.regions;
  int64_t index = load.region.of(words), length = load.length.of(words);
  int64_t fromAddress = load.fromAddress.of(words), fromOffset = load.fromOffset.of(words);
  int64_t toAddress = load.toAddress.of(words), toOffset = load.toOffset.of(words);
  if (heldCount > 0 || observer || timing || static_cast<size_t>(index) >= regions.size() ||
      ((length - 1) | toAddress | toOffset) >> 28 ||
      excess(fromOffset, 56) | excess(fromAddress, 60))
    return false;
  int64_t bytes = length * load.elementBytes, to = toAddress + toOffset * load.elementBytes;
  int64_t from = fromAddress + fromOffset * load.elementBytes;
  const Region& region = regions[index];
  Buffer& buffer = buffers[static_cast<int>(Space::UB)];
  if (bytes > LateCopies::kLongest || (to | bytes) % kBlockBytes != 0 ||
      to + bytes > buffer.size() || region.kind == Region::Kind::Address ||
      !contains(region.storage, {from, from + bytes}))
    return false;
  buffer.markWritten({to, to + bytes});
  lateCopies.add(buffer.data() + to, reinterpret_cast<std::byte*>(region.pointer + from), bytes);
  spin.readGlobalMemory = true;
  ++spin.instructions;
  spend(kInstructionCost);
  return true;
}

void Core::issue(Instruction& instruction) {
  lateCopies.finish();
  instruction.program = program;
  if (heldCount == 0 && !observer) {
    bool computes = instruction.control() == Control::None;
    if (computes || passesAtOnce(instruction)) {
      if (timing)
        instruction.ticket = timing->issued(instruction);
      if (computes)
        compute(instruction);
      ++spin.instructions;
      return spend(kInstructionCost);
    }
  }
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
  case Control::Ticket:
    ticket = static_cast<Ticket>(instruction.parameters[0]);
    spin.polls = 0;
    return;
  case Control::Barrier:
  case Control::Lock:
  case Control::Invalidate:
    return;
  }
  spin.changedSharedState = true;
  if (observer && signal)
    observer->signalled(*this, instruction, *signal);
  if (timing && signal)
    timing->signalled(instruction, *signal);
}

[[gnu::flatten]] void Core::compute(Instruction& instruction) {
  const Site& site = *instruction.site;
  if (!site.hasPlainShapes && hasEmptyOperand(instruction))
    return;
  if (site.operation->shape) {
    if (!site.hasPlainShapes) {
      for (const Operand& operand : instruction.operands())
        requireSaneShape(operand, site);
    }
    site.operation->shape(instruction);
    bool mayShrink = site.operation->shape != broadcastInputs;
    if (mayShrink && hasEmptyOperand(instruction))
      return;
  }
  for (Operand& operand : instruction.operands()) {
    if (bindRow(operand, buffers))
      continue;
    if (operand.role != Role::Scratch || !isEmpty(operand))
      bind(operand, site);
    spin.changedSharedState |= operand.space == Space::GM && writes(operand.role) && !isAtLock();
    if (ticket == Ticket::Inside && launch->port && operand.space == Space::GM &&
        operand.role == Role::Write) [[unlikely]]
      node::requireOwnMemory(*launch, operand);
  }
  releaseScratch();
  readAhead.executing(instruction);
  if (observer)
    observer->executing(*this, instruction);
  site.operation->execute(*this, instruction);
  if (timing)
    timing->executed(instruction);
  for (const Operand& scratch : instruction.operands().subspan(site.inputs + site.outputs))
    fill(scratch, ~uint64_t{0});
  if (observer)
    observer->executed(*this, instruction);
}

[[gnu::flatten]] bool Core::access(const Site& site, Operand& element) {
  if (observer)
    blamedSite = &site, blamedProgram = program;
  bind(element, site);
  if (writes(element.role) || element.type == Type::I1 || lateCopies.mayWrite(element.first()))
    lateCopies.finish();
  if (timing)
    timing->accessing(site, element);
  return observer && observer->accessing(*this, site, element);
}

Core& Core::ownerOf(const Operand& operand) {
  if (operand.region <= 0)
    return *this;
  if (operand.region > std::ssize(block->cores))
    throwNoSuchCore();
  return *block->cores[operand.region - 1];
}

void Core::bind(Operand& operand, const Site& site) {
  if (operand.space == Space::Immediate) {
    operand.base = reinterpret_cast<std::byte*>(&operand.bits);
    operand.undefined = operand.undefined ? -1 : 0;
    return;
  }
  requireSaneShape(operand, site);
  if (operand.space == Space::GM) {
    spin.readGlobalMemory |= reads(operand.role);
    return launch->memory.bind(operand, site);
  }
  Buffer& buffer = ownerOf(operand).buffers[static_cast<int>(operand.space)];
  Range span = operand.span();
  if (!contains({0, buffer.size()}, span))
    throwOutside(operand, site);
  if (splitsElements(operand))
    throwSplit(operand, site);
  if (writes(operand.role))
    buffer.markWritten(span);
  operand.base = buffer.data() + operand.address;
}

[[gnu::noinline]] void Core::throwOutside(const Operand& operand, const Site& site) {
  Range span = operand.span();
  int64_t size = ownerOf(operand).buffers[static_cast<int>(operand.space)].size();
  throw Fault{FaultKind::OutOfBounds,
              text("'", site.name, "' ", verbFor(operand.role), " bytes [", span.begin, ", ",
                   span.end, ") of ", nameOf(operand.space), ", ",
                   size ? text("which has ", size, " bytes")
                        : text("which a ", isCube ? "cube" : "vector", " core lacks"))};
}

std::string Core::name() const { return launch->coreName(block->index, position); }

} // namespace tilenpu
