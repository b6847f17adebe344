#include "simt/access.h"

#include "machine/core.h"
#include "machine/launch.h"
#include "simt/races.h"

namespace tilenpu::simt {

namespace {

/// Where the lanes from `first` on stop being evenly spaced, counting in whole warps.
TILENPU_WIDE int endOfEvenLanes(const int64_t* lanes, int first, int end) {
  int64_t step = lanes[first + 1] - lanes[first];
  for (int at = first, stop; at < end; at = stop) {
    stop = std::min<int>(end, roundUp(at + 1, kWarpSize));
    if (at > first && lanes[at] - lanes[at - 1] != step)
      return at;
    const int64_t* warp = lanes + at;
    int64_t deviation = 0;
    auto compare = [&](int from, int count) {
#pragma omp simd reduction(| : deviation)
      for (int lane = from; lane < from + count; ++lane)
        deviation |= (warp[lane] - warp[lane - 1]) ^ step;
    };
    // Two halves that overlap make whole vectors of the 31 differences.
    if (stop - at == kWarpSize)
      compare(1, kWarpSize / 2), compare(kWarpSize / 2, kWarpSize / 2);
    else
      compare(1, stop - at - 1);
    if (deviation != 0)
      return at;
  }
  return end;
}

} // namespace

Access::Access(Group& group, const Step& step)
    : group(group), step(step), role(step.site->operands[0].role),
      type(step.site->operands[0].type), space(step.site->operands[0].space), bytes(width(type)),
      isObserved(group.context->races || group.context->tally), regions(group.in(step, 0)),
      start(group.in(step, 1)), index(group.in(step, 2)), hasOneRegion(regions.isUniform()),
      window(group.context->windows[space == kStack ? group.context->program.accesses.size()
                                                    : step.access]) {
  Context& context = *group.context;
  if (space == kStack || window.given != regions.base)
    window.valid = {0, 0};
  if (context.races) {
    group.requireDefined(step, 0, 3, "the address");
    context.races->begin(*step.site);
    if (step.output >= 0)
      group.undefined[step.output] = {};
  }
  if (space == Space::GM && reads(role))
    context.readGlobalMemory = context.core.spin.readGlobalMemory = true;
}

int Access::evenEnd(int first, int end) const {
  if (end - first < 2 || !hasOneRegion || type == Type::I1 || space == kStack)
    return first;
  for (const Value* value : {&start, &index}) {
    if (!value->isAffine())
      end = endOfEvenLanes(reinterpret_cast<const int64_t*>(value->lanes), first, end);
  }
  return end;
}

Operand Access::operandOf(const Piece& piece) const {
  Operand operand;
  static_cast<View&>(operand) = View::of(piece.data, type == Type::I1 ? Type::U8 : type, {});
  if (piece.count > 1)
    operand.setAxes({{piece.count, piece.stride / bytes}});
  operand.role = role;
  operand.space = space;
  operand.region = space == Space::GM ? window.region : 0;
  operand.address = piece.address;
  operand.bits = operand.undefined = 0;
  return operand;
}

void Access::bind(int thread, int64_t address) {
  Core& core = group.context->core;
  int64_t given = window.given = regions.at(thread);
  Range storage;
  if (space == Space::GM) {
    window.region = given;
    // Far enough outside any storage, and too small to overflow.
    int64_t clamped = std::clamp<int64_t>(address, -(int64_t{1} << 60), int64_t{1} << 60);
    Operand element = operandOf({thread, 1, clamped, 0, nullptr});
    try {
      core.launch->memory.bind(element, *step.site);
    } catch (Fault& fault) {
      fault.message += text(", in thread ", thread);
      throw;
    }
    window.region = element.region;
    window.shift = element.address - address;
    window.base = element.base - address;
    storage = core.launch->memory.regions[window.region].storage;
    storage = {storage.begin - window.shift, storage.end - window.shift};
    if (!contains(storage, {address, address + bytes}) && clamped == address) // it has a stand-in
      storage = {address, address + bytes};
  } else {
    Buffer& buffer = core.buffers[static_cast<int>(Space::UB)];
    window.base = space == kStack ? group.context->stacks : buffer.data();
    storage = {0, space == kStack ? group.context->program.stackBytes
                                  : group.context->program.sharedBytes};
    storage = given == kAnyRegion ? storage : storage & extentOf(given);
  }
  window.valid = {storage.begin, storage.end - bytes + 1};
  if (!isInside(address))
    throw Fault{FaultKind::OutOfBounds,
                text("'", step.site->name, "' ", verbFor(role), " bytes [", address, ", ",
                     address + bytes, ") of ", space == kStack ? "its stack" : "UB", " in thread ",
                     thread, ", but its buffer has bytes [", storage.begin, ", ", storage.end,
                     ")")};
  if (group.context->races)
    watch(storage, thread, address);
  if (space == Space::UB && writes(role))
    core.buffers[static_cast<int>(Space::UB)].markWritten(storage);
}

} // namespace tilenpu::simt
