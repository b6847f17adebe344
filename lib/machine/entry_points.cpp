// Every word is an int64_t. No exception passes through compiled code: a core that fails is
// suspended for good.
#include "machine/entry_points.h"

#include "data/float16.h"
#include "data/rounding.h"
#include "machine/core.h"
#include "machine/launch.h"
#include "machine/observer.h"
#include "node/primitives.h"
#include "timing/hooks.h"
#include "vendor/intrinsics.h"
#include "vendor/library_call.h"

#include <cmath>
#include <cstring>

namespace tilenpu {
namespace {

const Site& siteAt(const Core& core, int64_t index) { return *core.sites[index]; }

/// Issues a site, given its dynamic words.
void issue(int64_t index, ...) {
  Core& core = Core::current();
  va_list words;
  if (const auto& load = siteAt(core, index).rowLoad) {
    int64_t given[RowLoad::kMostWords];
    va_start(words, index);
    for (int i = 0; i < load->words; ++i)
      given[i] = va_arg(words, int64_t);
    va_end(words);
    if (core.tryLoadRow(*load, given))
      return;
  }
  Instruction instruction;
  va_start(words, index);
  instruction.decode(siteAt(core, index), words);
  if (instruction.site->function)
    core.passArguments(instruction, words);
  va_end(words);
  core.guarded(instruction.site, [&] { core.issue(instruction); });
}

/// One element that the scalar unit reads or writes.
class Element {
public:
  Element(Core& core, int64_t index, int64_t region, int64_t address, int64_t offset)
      : core(core), site(siteAt(core, index)) {
    const OperandSite& described = site.operands[0];
    operand.role = described.role;
    operand.type = described.type;
    operand.space = described.space;
    operand.region = region;
    operand.address = address;
    operand.offset = offset;
    operand.rank = 0;
  }

  /// Returns whether it was uninitialised.
  bool access(int64_t newBits = 0, bool newUndefined = false) {
    operand.bits = newBits;
    operand.undefined = newUndefined;
    return core.guarded(&site, [&] { return core.access(site, operand); });
  }

  int64_t get() const {
    switch (operand.type == Type::I1 ? 0 : width(operand.type)) {
    case 0:
      return std::to_integer<int>(operand.base[operand.offset >> 3]) >> (operand.offset & 7) & 1;
    case 1:
      return getAs<uint8_t>();
    case 2:
      return getAs<uint16_t>();
    case 4:
      return getAs<uint32_t>();
    default:
      return getAs<int64_t>();
    }
  }

  void set(int64_t bits) {
    if (operand.space == Space::GM)
      core.spin.changedSharedState |= bits != get();
    if (operand.type != Type::I1) {
      std::memcpy(operand.first(), &bits, width(operand.type));
      return;
    }
    std::byte& byte = operand.base[operand.offset >> 3];
    auto mask = static_cast<std::byte>(1 << (operand.offset & 7));
    byte = bits ? byte | mask : byte & ~mask;
  }

  /// On a node, what it has read may be a signal.
  void notePoll() {
    if (!core.launch->port || !core.observer || operand.role != Role::Poll)
      return;
    core.guarded(&site, [&] {
      std::lock_guard lock(*core.launch->port);
      core.observer->polled(core, operand);
    });
  }

  /// Runs a primitive of the node on it.
  template <typename Primitive, typename... Words>
  void communicate(Primitive primitive, Words... words) {
    operand.bits = operand.undefined = 0;
    core.guarded(&site, [&] { primitive(core, site, operand, words...); });
  }

  /// Binds it again, for the second half of an atomic whose first half passed every check.
  void rebind() { core.launch->memory.bind(operand, site); }

private:
  template <typename T>
  T getAs() const {
    T value;
    std::memcpy(&value, operand.first(), sizeof value);
    return value;
  }

  Core& core;
  const Site& site;
  Operand operand;
};

struct Loaded {
  int64_t bits;
  int64_t undefined;
};

Loaded load(int64_t site, int64_t region, int64_t address, int64_t offset) {
  Element element(Core::current(), site, region, address, offset);
  bool undefined = element.access();
  Loaded loaded{element.get(), undefined};
  std::atomic_thread_fence(std::memory_order_acquire);
  element.notePoll();
  return loaded;
}

void store(int64_t site, int64_t region, int64_t address, int64_t offset, int64_t bits,
           int64_t undefined) {
  Element element(Core::current(), site, region, address, offset);
  element.access(bits, undefined);
  element.set(bits);
}

/// Reads an element of GM and holds off all other atomics until `endAtomic` has written it.
int64_t beginAtomic(int64_t site, int64_t region, int64_t address, int64_t offset,
                    int64_t undefined) {
  Core& core = Core::current();
  Element element(core, site, region, address, offset);
  element.access(0, undefined);
  core.launch->atomics.lock();
  return element.get();
}

void endAtomic(int64_t site, int64_t region, int64_t address, int64_t offset, int64_t bits) {
  Core& core = Core::current();
  Element element(core, site, region, address, offset);
  element.rebind();
  element.set(bits);
  core.launch->atomics.unlock();
}

int64_t rank() { return Core::current().launch->port->rank; }
int64_t rankCount() { return Core::current().launch->port->ranks; }

node::Pointer onRank(int64_t region, int64_t address, int64_t rank) {
  return node::onRank(*Core::current().launch, {region, address}, rank);
}

void notify(int64_t site, int64_t region, int64_t address, int64_t offset, int64_t rank,
            int64_t value, int64_t adds) {
  Element(Core::current(), site, region, address, offset)
      .communicate(node::notify, rank, value, adds);
}

/// Waits for `count` signals in turn, which are `stride` elements apart.
void awaitSignals(int64_t site, int64_t region, int64_t address, int64_t offset, int64_t count,
                  int64_t stride, int64_t value) {
  for (int64_t i = 0; i < count; ++i)
    Element(Core::current(), site, region, address, offset + i * stride)
        .communicate(node::awaitSignal, value);
}

void meetRanks(int64_t index, int64_t onCube, int64_t onVector) {
  Core& core = Core::current();
  const Kernel& kernel = core.launch->kernel;
  int64_t cores = (onCube && kernel.cube) + (onVector && kernel.vector ? kernel.subBlocks : 0);
  const Site& site = siteAt(core, index);
  core.guarded(&site, [&] { node::meetRanks(core, site, cores); });
}

void requireDefined(int64_t index, int64_t undefined) {
  if (!undefined)
    return;
  if (Core& core = Core::current(); core.observer) {
    const Site& site = siteAt(core, index);
    core.guarded(&site, [&] { core.observer->usedUndefined(core, site); });
  }
}

int64_t argument(int64_t index) { return Core::current().launch->arguments[index]; }

int64_t regionAddress(int64_t region) {
  return region == kAnyRegion ? 0 : Core::current().launch->memory.regions[region].pointer;
}

int64_t blockIndex() { return Core::current().block->index; }
int64_t blockCount() { return Core::current().launch->blocks; }

int64_t subBlockIndex() {
  const Core& core = Core::current();
  return core.position > 0 ? core.position - 1 : 0;
}

int64_t subBlockCount() {
  const Core& core = Core::current();
  return core.isCube ? 1 : core.launch->kernel.subBlocks;
}

void enterProgram(int64_t program) { Core::current().enterProgram(program); }

/// Starts the kernel, or an iteration of a loop.
void enterBody(int64_t site) {
  Core& core = Core::current();
  if (core.timing)
    core.timing->enteredBody(siteAt(core, site));
  core.spend(1);
}

void enterWhile(int64_t site) {
  Core& core = Core::current();
  core.spin.enterLoop(siteAt(core, site));
}

/// Starts an iteration of a `while` loop that carries `count` words.
void iterateWhile(int64_t site, int64_t count, ...) {
  va_list words;
  va_start(words, count);
  uint64_t hash = 0;
  while (count-- > 0)
    hash = std::rotl(hash ^ va_arg(words, uint64_t), 23) * 0x9e3779b97f4a7c15;
  va_end(words);
  Core& core = Core::current();
  core.lateCopies.finish();
  core.spin.iterate(core, siteAt(core, site), hash);
  // The loop may be waiting for the effects of what is held behind a cross-core flag.
  core.guarded(nullptr, [&] { core.releaseHeld(); });
  enterBody(site);
}

// LLVM calls these where the host has no instruction. A 16-bit float travels in the low bits of a
// floating-point register.
float inRegister(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits}); }

float extendF16(float half) { return fromF16(std::bit_cast<uint32_t>(half)); }
float floatToF16(float value) { return inRegister(toF16(value)); }
float floatToBF16(float value) { return inRegister(toBF16(value)); }
float doubleToF16(double value) { return floatToF16(narrowToOdd(value)); }
float doubleToBF16(double value) { return floatToBF16(narrowToOdd(value)); }

} // namespace

std::map<std::string, uintptr_t> entryPoints() {
  auto address = [](auto* function) { return reinterpret_cast<uintptr_t>(function); };
  return {
      {"issue", address(issue)},
      {"load", address(load)},
      {"store", address(store)},
      {"begin_atomic", address(beginAtomic)},
      {"end_atomic", address(endAtomic)},
      {"rank", address(rank)},
      {"rank_count", address(rankCount)},
      {"on_rank", address(onRank)},
      {"notify", address(notify)},
      {"await_signals", address(awaitSignals)},
      {"meet_ranks", address(meetRanks)},
      {"require_defined", address(requireDefined)},
      {"argument", address(argument)},
      {"region_address", address(regionAddress)},
      {"block_index", address(blockIndex)},
      {"block_count", address(blockCount)},
      {"sub_block_index", address(subBlockIndex)},
      {"sub_block_count", address(subBlockCount)},
      {"enter_program", address(enterProgram)},
      {"iterate_for", address(enterBody)},
      {"enter_while", address(enterWhile)},
      {"iterate_while", address(iterateWhile)},
      {"call_library", address(vendor::callLibrary)},
      {"library_load", address(vendor::loadElement)},
      {"library_store", address(vendor::storeElement)},
      {"library_intrinsic", address(vendor::runIntrinsic)},
      {"__extendhfsf2", address(extendF16)},
      {"__truncsfhf2", address(floatToF16)},
      {"__truncsfbf2", address(floatToBF16)},
      {"__truncdfhf2", address(doubleToF16)},
      {"__truncdfbf2", address(doubleToBF16)},
  };
}

} // namespace tilenpu
