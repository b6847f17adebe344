#include "simt/access.h"

#include "machine/core.h"
#include "machine/launch.h"
#include "simt/races.h"

namespace tilenpu::simt {

TILENPU_WIDE bool isEvenlySpaced(const int64_t* lanes, int count) {
  int64_t step = lanes[1] - lanes[0], deviation = 0;
#pragma omp simd reduction(| : deviation)
  for (int lane = 0; lane < count; ++lane)
    deviation |= lanes[lane] ^ (lanes[0] + step * lane);
  return deviation == 0;
}

Access::Access(Group& group, const Step& step)
    : group(group), step(step), role(step.site->operands[0].role),
      type(step.site->operands[0].type), space(step.site->operands[0].space), bytes(width(type)),
      isObserved(group.context->races || group.context->tally), regions(group.in(step, 0)),
      start(group.in(step, 1)), index(group.in(step, 2)), hasOneRegion(regions.isUniform()),
      isFormula(start.isAffine() && index.isAffine()),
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

int Access::likelyEnd(int first, int end) const {
  int stop = std::min<int>(end, roundUp(first + 1, kWarpSize));
  if (stop - first < 2)
    return stop;
  int64_t address = addressOf(first), stride = addressOf(first + 1) - address;
  for (int next; stop < end; stop = next) {
    next = std::min(end, stop + kWarpSize);
    if (addressOf(next - 1) != address + stride * (next - 1 - first))
      break;
  }
  return stop;
}

bool Access::isEven(int first, int end) const {
  auto isEvenIn = [&](const Value& value) {
    return value.isAffine() ||
           isEvenlySpaced(reinterpret_cast<const int64_t*>(value.lanes) + first, end - first);
  };
  return hasOneRegion && type != Type::I1 && space != kStack && isEvenIn(start) && isEvenIn(index);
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
  auto host = reinterpret_cast<int64_t>(window.base);
  if (ThreadRaces* races = group.context->races)
    window.canRace = races->canRaceIn({host + storage.begin, host + storage.end});
  if (space == Space::UB && writes(role))
    core.buffers[static_cast<int>(Space::UB)].markWritten(storage);
}

} // namespace tilenpu::simt
