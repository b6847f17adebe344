#include "ascendc/run.h"

#include "machine/launch.h"
#include "timing/hooks.h"

#include <algorithm>
#include <cstring>

namespace tilenpu::ascendc {
namespace {

constexpr int64_t kLineBytes = 64;

int64_t onHost(const Core& core, isa::Pointer pointer) {
  bool hasRegion = pointer.region != kAnyRegion;
  return pointer.address + (hasRegion ? core.launch->memory.regions[pointer.region].pointer : 0);
}

/// On the chip an array's storage starts a line, wherever the host has put it.
Range lineOf(const Core& core, isa::Pointer pointer) {
  if (pointer.region == kAnyRegion)
    return {};
  Range storage = core.launch->memory.regions[pointer.region].storage;
  int64_t start = onHost(core, pointer) - (pointer.address - storage.begin) % kLineBytes;
  return {start, start + kLineBytes};
}

/// Of all that the caller's code holds: its frames, and the registers that this one saves.
[[gnu::noinline, gnu::no_sanitize_address]] uint64_t hashOfState(const void* base) {
  __builtin_unwind_init();
  volatile uint64_t lowest = 0;
  uint64_t hash = 0;
  for (const volatile uint64_t* word = &lowest; word < base; ++word)
    hash = std::rotl(hash ^ *word, 23) * 0x9e3779b97f4a7c15;
  return hash;
}

} // namespace

Run::Run(Core& core)
    : core(core), guard(core.launch->kernel.code->sites), code(*core.launch->kernel.code) {}

Run* Run::above(const void* address) {
  Run* run = Core::running ? Core::running->foreign : nullptr;
  auto depth = reinterpret_cast<uintptr_t>(run) - reinterpret_cast<uintptr_t>(address);
  return run && depth < Fiber::kStackBytes - sizeof(Run) - (4 << 10) ? run : nullptr;
}

void Run::enter(void**) {
  Core& core = Core::current();
  Run run(core);
  core.foreign = &run;
  // Nothing else can tell whether they are there.
  if (core.launch->arguments[kAddsSync] && !core.isCube && (core.observer || core.timing))
    core.isa.autoSync = &run.autoSync;
  core.guarded(nullptr, [&] { run.callKernel(); });
  run.finishStore(false);
  core.foreign = nullptr;
  core.isa.autoSync = nullptr;
}

[[gnu::noinline, gnu::no_sanitize_address]] void Run::callKernel() {
  const Launch& launch = *core.launch;
  const std::vector<int64_t>& words = launch.arguments;
  size_t bytes = (words.size() - kArguments) * sizeof(int64_t);
  auto* room = static_cast<char*>(alloca(sizeof(Locals) + bytes + kOwnStackBytes));
  locals = new (room) Locals{};
  locals->block = core.block->index;
  locals->blocks = launch.blocks;
  locals->subBlock = std::max(core.position - 1, 0);
  locals->subBlocks = core.isCube ? 1 : launch.kernel.subBlocks;
  locals->isCube = core.isCube;
  locals->isMixed = core.block->cores.size() > 1;
  locals->isChecked = core.observer;
  std::ranges::copy(launch.chip.size, locals->capacity);
  locals->scratchBytes = words[kScratchBytes];
  int64_t share = locals->block * launch.kernel.subBlocks + locals->subBlock;
  locals->scratch = {Space::GM, share * locals->scratchBytes, words[kScratchRegion]};
  void* arguments = locals + 1;
  std::memcpy(arguments, words.data() + kArguments, bytes);
  guard.call(reinterpret_cast<Thunk>(words[core.isCube ? kCubeThunk : kVectorThunk]), arguments);
}

const isa::Origin& Run::originOf(const void* frame, std::span<const int64_t> scalarOps) {
  Callers callers(frame, locals);
  Known& known = recent[callers.hash % std::size(recent)];
  if (known.hash != callers.hash)
    known = {callers.hash, &code.sites.at(callers, scalarOps)};
  return *known.origin;
}

isa::Pointer Run::locate(const void* address) const {
  const std::vector<Region>& regions = core.launch->memory.regions;
  auto byte = reinterpret_cast<int64_t>(address);
  int64_t best = kAnyRegion;
  // Of views of one storage, the one that starts last before it. Else the array that it ends.
  auto rank = [&](int64_t index) {
    const Region& region = regions[index];
    int64_t offset = byte - static_cast<int64_t>(region.pointer);
    return std::tuple(offset < region.storage.end, offset >= 0, -std::abs(offset));
  };
  for (int64_t index = 0; index < std::ssize(regions); ++index) {
    const Region& region = regions[index];
    // An empty array may be at address 0, which is also the base of a table of addresses.
    if (region.kind != Region::Kind::Address && region.pointer != 0 &&
        contains(region.onHost(region.storage), {byte, byte}) &&
        (best == kAnyRegion || rank(index) > rank(best)))
      best = index;
  }
  return {Space::GM, byte - (best == kAnyRegion ? 0 : static_cast<int64_t>(regions[best].pointer)),
          best};
}

int64_t Run::load(Type type, isa::Pointer from) {
  int64_t byte = onHost(core, from);
  bool polls = from.space == Space::GM && contains(forgotten, {byte, byte + 1});
  if (polls)
    forgotten = {};
  isa::Scalar value = polls ? isa::pollScalar(type, from) : isa::loadScalar(type, from);
  hasLoadedUndefined |= value.undefined;
  return value.bits;
}

void Run::store(Type type, isa::Pointer to, int64_t bits) {
  if (to.space == Space::GM)
    pending = {core.isa.origin, type, to, operand(bits)};
  else
    isa::storeScalar(type, to, operand(bits));
}

void Run::finishStore(bool publishes) {
  if (!pending.origin)
    return;
  int tensors = core.isa.tensorCount;
  resume(*std::exchange(pending.origin, nullptr), [&] {
    if (publishes)
      isa::publishScalar(pending.type, pending.to, pending.value, true);
    else
      isa::storeScalar(pending.type, pending.to, pending.value);
  });
  core.isa.tensorCount = tensors;
}

void Run::cleanCache(const void* frame, isa::Pointer line, bool whole) {
  forgotten = whole ? Range{0, INT64_MAX} : lineOf(core, line);
  finishStore(pending.origin && contains(forgotten, lineOf(core, pending.to)));
  call(frame, isa::invalidateCache);
}

void Run::access(const void* frame, const void* address, int64_t bytes, bool writes) {
  auto first = reinterpret_cast<int64_t>(address);
  if (above(address) || code.owns({first, first + bytes}))
    return;
  call(frame, [&] {
    if (first > 0 && first < locals->capacity[static_cast<int>(Space::UB)])
      throw Fault{FaultKind::OutOfBounds,
                  text("a pointer is followed to address ", first, ", which is not in GM"),
                  {{nullptr, "pointers into UB are not simulated: use GetValue and SetValue"}}};
    Buffer& ub = core.buffers[static_cast<int>(Space::UB)];
    int64_t inUb = first - reinterpret_cast<int64_t>(ub.data());
    isa::Pointer start =
        inUb >= 0 && inUb < ub.size() ? isa::Pointer{Space::UB, inUb} : locate(address);
    // A struct may have padding, which nobody has written.
    bool isNumber = bytes <= 8, isUndefined = writes && isNumber && operand(0).undefined;
    for (int64_t done = 0, size; done < bytes; done += size) {
      size = std::min(std::bit_floor<uint64_t>(bytes - done), uint64_t{8});
      constexpr Type types[] = {Type::I8, Type::I16, Type::I32, Type::I64};
      Type type = types[std::countr_zero<uint64_t>(size)];
      if (writes)
        isa::announceStore(type, start + done, isUndefined);
      else if (isNumber)
        load(type, start + done);
      else
        isa::loadScalar(type, start + done);
    }
  });
}

void Run::iterate(const void* frame, int simple, int divisions, bool mayWait) {
  if (!mayWait && !core.timing)
    return core.spend(1);
  const int64_t scalarOps[] = {simple, divisions, 0};
  auto body = [&] {
    const Site& loop = core.isa.origin->site;
    if (mayWait) {
      bool isJudged = core.spin.isDue() && core.spin.readGlobalMemory;
      core.spin.iterate(core, loop, isJudged ? hashOfState(locals) : 0);
      core.releaseHeld();
    }
    if (core.timing)
      core.timing->enteredBody(loop);
    core.spend(1);
  };
  call(frame, body, scalarOps);
}

int Run::receive(void* into, int64_t bytes) {
  auto vectors = std::span(core.block->cores).subspan(1);
  for (;;) {
    for (Core* vector : vectors) {
      if (Run* client = vector->foreign; client && client->job) {
        std::memcpy(into, std::exchange(client->job, nullptr), bytes);
        return vector->position - 1;
      }
    }
    if (std::ranges::all_of(vectors, [](Core* each) { return each->state == Core::State::Done; }))
      return -1;
    core.spin.loop = &core.isa.origin->site;
    core.suspend(Core::State::Stuck);
  }
}

} // namespace tilenpu::ascendc
