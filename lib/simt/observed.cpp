// What an access tells the checker and the timing model.
#include "machine/core.h"
#include "machine/launch.h"
#include "machine/observer.h"
#include "simt/access.h"
#include "simt/races.h"

#include <cstring>

namespace tilenpu::simt {
namespace {

/// The stride up to which scanning all bytes costs less than a visit to each thread.
constexpr int64_t kWidestScan = 512;

const char* nounFor(Role role) { return writes(role) ? "write" : "read"; }

} // namespace

void Access::observe(const Piece& piece) {
  Context& context = *group.context;
  if (context.tally && step.opcode != Opcode::EndAtomic)
    tally(piece);
  if (!context.races)
    return;
  requireAligned(piece);
  // The chip changes a packed bit atomically.
  if (window.canRace && space != kStack && type != Type::I1)
    findRaces(piece);
  if (space == Space::GM) {
    context.core.observer->touching(context.core, context.call.instruction, *step.site,
                                    operandOf(piece));
  } else if (space == Space::UB) {
    int together = piece.stride == bytes || piece.stride == 0 ? piece.count : 1;
    for (int i = 0; i < piece.count; i += together) {
      int64_t first = piece.address + i * piece.stride;
      context.footprints[step.access].add({first, first + (together - 1) * piece.stride + bytes});
    }
  }
  traceUndefined(piece, window.shadow ? window.shadow + (piece.data - window.base) : nullptr);
}

void Access::tally(const Piece& piece) {
  Tally& counts = *group.context->tally;
  if (space == kStack) {
    counts.add(Work::Simple,
               std::exchange(talliedWarp, piece.thread / kWarpSize) != piece.thread / kWarpSize);
    return;
  }
  int stop = piece.thread + piece.count;
  if (piece.thread % kWarpSize == 0 && (stop % kWarpSize == 0 || stop == group.active.end))
    return counts.accessStrided(space, window.region, role, piece.address, piece.stride,
                                piece.count, bytes);
  for (int i = 0; i < piece.count; ++i) {
    int warp = (piece.thread + i) / kWarpSize;
    if (warpCount > 0 && (warp != talliedWarp || window.region != talliedRegion))
      tallyWarp();
    talliedWarp = warp, talliedRegion = window.region;
    warpAddresses[warpCount++] = piece.address + i * piece.stride;
  }
}

void Access::tallyWarp() {
  std::span addresses(warpAddresses, std::exchange(warpCount, 0));
  group.context->tally->accessByWarp(space, talliedRegion, role, addresses, bytes);
}

void Access::requireAligned(const Piece& piece) const {
  int64_t first = space == Space::GM ? reinterpret_cast<int64_t>(piece.data) : piece.address;
  if (((first | piece.stride) & (bytes - 1)) == 0)
    return;
  int lane = first & (bytes - 1) ? 0 : 1;
  reportFault({FaultKind::Misaligned,
               text("'", step.site->name, "' ", verbFor(role), " ", bytes, " bytes in thread ",
                    piece.thread + lane, " at an address that is not a multiple of ", bytes),
               {},
               step.site});
}

void Access::findRaces(const Piece& piece) {
  auto address = reinterpret_cast<uintptr_t>(piece.data);
  if (piece.stride == bytes &&
      group.context->races->recordIfUnshared(address, piece.thread, piece.count))
    return;
  // Whatever races with one of the threads that read one element races with the first or last.
  int skip = piece.stride == 0 && role == Role::Read ? std::max(piece.count - 1, 1) : 1;
  for (int i = 0; i < piece.count; i += skip)
    findRace(piece, piece.thread + i);
}

void Access::findRace(const Piece& piece, int thread) {
  int64_t offset = (thread - piece.thread) * piece.stride;
  bool changesBits = true;
  if (role == Role::Write) {
    // The piece has yet to be stored, so its own earlier threads are not in memory.
    const Value& value = group.in(step, 3);
    int64_t bits = value.at(thread), previous = value.at(std::max(thread - 1, piece.thread));
    bool followsTwin = piece.stride == 0 && thread > piece.thread;
    changesBits = std::memcmp(
        &bits, followsTwin ? static_cast<void*>(&previous) : piece.data + offset, bytes);
  }
  auto earlier = group.context->races->record(reinterpret_cast<uintptr_t>(piece.data + offset),
                                              thread, changesBits);
  if (!earlier)
    return;
  const char* earlierNoun = nounFor(earlier->site->operands[0].role);
  int64_t first = piece.address + offset;
  reportFault(
      {FaultKind::Race,
       text(nounFor(role), " after ", earlierNoun, " of bytes [", first, ", ", first + bytes,
            ") of ",
            space == Space::GM ? group.context->core.launch->memory.regions[window.region].name
                               : "UB",
            ": '", step.site->name, "' in thread ", thread),
       {{earlier->site, text("nothing orders it after the ", earlierNoun, " by '",
                             earlier->site->name, "' in thread ", earlier->thread)},
        {nullptr, earlier->site == step.site
                      ? "give each thread an element of its own, or use an atomic"
                      : "order them with ascend_dpx.sync_threads between the two"}},
       step.site});
}

/// Sets up the checker's view of the window, which has just been bound for a thread's element.
void Access::watch(Range storage, int thread, int64_t address) {
  Context& context = *group.context;
  Observer& observer = *context.core.observer;
  auto host = reinterpret_cast<int64_t>(window.base);
  window.canRace = context.races->canRaceIn({host + storage.begin, host + storage.end});
  if (space == kStack) {
    window.shadow = context.stackShadows;
  } else if (space == Space::UB) {
    Buffer& shadow = observer.shadowOfUb(context.core);
    if (writes(role))
      shadow.markWritten(storage);
    window.shadow = shadow.data();
  } else {
    Piece element{thread, 1, address + window.shift, 0, window.base + address};
    std::byte* shadow = observer.shadowOf(context.core, operandOf(element));
    window.shadow = shadow ? shadow - address : nullptr;
  }
}

/// `shadow` is that of the piece's first element, or null for an argument that is all written.
void Access::traceUndefined(const Piece& piece, std::byte* shadow) {
  Mask threads(piece.thread, piece.thread + piece.count), incoming;
  for (int input = 3; input < step.inputCount; ++input) {
    if (const Mask& undefined = group.undefined[step.inputs[input]]; !undefined.empty())
      incoming = incoming | (undefined & threads);
  }
  const Region* region =
      space == Space::GM ? &group.context->core.launch->memory.regions[window.region] : nullptr;
  bool isArgument = region && !region->isWorkspace();
  auto reportWrite = [&](int thread) {
    int64_t offset = piece.address + (thread - piece.thread) * piece.stride;
    group.reportUndefined(step,
                          text("'", step.site->name, "' writes uninitialised data to ",
                               region->name, " at offset ", offset / bytes, " in thread ", thread));
  };
  if (isArgument && !incoming.empty())
    reportWrite(std::exchange(incoming, {}).begin);
  if (!shadow)
    return;
  if (incoming.empty() && type != Type::I1 && (piece.stride == bytes || piece.stride == 0)) {
    int64_t length = (piece.count - 1) * piece.stride + bytes;
    if (role == Role::Write)
      std::memset(shadow, 0, length);
    if (role == Role::Write || !anyByteSet(shadow, length))
      return;
  }
  // Strided threads most often find, and leave, all between them initialised too.
  int64_t reach = (piece.count - 1) * piece.stride;
  if (incoming.empty() && type != Type::I1 && std::abs(piece.stride) <= kWidestScan &&
      !anyByteSet(shadow + std::min<int64_t>(reach, 0), std::abs(reach) + bytes))
    return;
  bool combines = role == Role::Atomic && !step.site->has(AccessFact::Exchanges);
  Mask found = Mask::where(threads, [&](int thread) {
    std::byte* element = shadow + (thread - piece.thread) * piece.stride;
    auto own = static_cast<std::byte>(type == Type::I1 ? 1 << bitOf(thread) : 0xff);
    bool was = false;
    for (int i = 0; reads(role) && i < bytes; ++i)
      was |= (element[i] & own) != std::byte{0};
    for (int i = 0; writes(role) && i < bytes; ++i)
      element[i] = (was && combines && !isArgument) || incoming.contains(thread)
                       ? element[i] | own
                       : element[i] & ~own;
    return was;
  });
  if (found.empty() || step.output < 0)
    return;
  Context& context = *group.context;
  group.undefined[step.output] = group.undefined[step.output] | found;
  context.firstUndefinedRead = context.firstUndefinedRead ? context.firstUndefinedRead : step.site;
  context.core.observer->readUndefined(context.core, *step.site);
  if (combines && isArgument)
    reportWrite(found.begin);
}

} // namespace tilenpu::simt
