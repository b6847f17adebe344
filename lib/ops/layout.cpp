// Operations that rearrange elements. Most are a copy from another view of their source.
#include "data/dense.h"
#include "ops/library.h"

#include <algorithm>

namespace tilenpu {
namespace {

bool sameShape(const View& a, const View& b) {
  return std::equal(a.axes, a.axes + a.rank, b.axes, b.axes + b.rank,
                    [](Axis left, Axis right) { return left.size == right.size; });
}

void move(Core&, const Instruction& instruction) { copy(instruction.out(), instruction.in()); }

/// Parameters: the permutation.
void shapeTranspose(Instruction& instruction) {
  View original = instruction.in();
  for (int axis = 0; axis < original.rank; ++axis)
    instruction.in().axes[axis] = original.axes[instruction.parameters[axis]];
  requireShapes(instruction, sameShape(instruction.in(), instruction.out()));
}

void requireSameShape(Instruction& instruction) {
  requireShapes(instruction, sameShape(instruction.in(), instruction.out()));
}

/// Parameter: the axis.
void flip(Core&, const Instruction& instruction) {
  View reversed = instruction.in();
  Axis& axis = reversed.axes[instruction.parameters[0]];
  reversed.offset += (axis.size - 1) * axis.stride;
  axis.stride = -axis.stride;
  scatter(instruction.out(), gather(reversed));
}

/// Every `channels`-th element of the last axis, from `channel` on.
View channelOf(const View& view, int64_t channel, int64_t channels) {
  View strided = view.slice(view.rank - 1, channel, view.last().size / channels);
  strided.last().stride *= channels;
  return strided;
}

void shapeInterleave(Instruction& instruction) {
  View channel = channelOf(instruction.out(), 0, instruction.site->inputs);
  for (const Operand& input : instruction.inputs())
    requireShapes(instruction, sameShape(input, channel));
}

void interleave(Core&, const Instruction& instruction) {
  for (int channel = 0, channels = instruction.site->inputs; channel < channels; ++channel)
    copy(channelOf(instruction.out(), channel, channels), instruction.in(channel));
}

/// Parameters: the number of channels, and the channel of the first output.
void shapeDeinterleave(Instruction& instruction) {
  int64_t channels = instruction.parameters[0];
  requireShapes(instruction, instruction.parameters[1] + instruction.site->outputs <= channels);
  for (const Operand& output : instruction.outputs())
    requireShapes(instruction, sameShape(output, channelOf(instruction.in(), 0, channels)));
}

void deinterleave(Core&, const Instruction& instruction) {
  int64_t channel = instruction.parameters[1];
  for (const Operand& output : instruction.outputs())
    copy(output, channelOf(instruction.in(), channel++, instruction.parameters[0]));
}

template <typename T>
TILENPU_WIDE void countLoop(T* out, T value, T step, int64_t count) {
  for (int64_t i = 0; i < count; ++i, value += step)
    out[i] = value;
}

/// Gives each element of `out` the offset that it has in `steps`.
template <typename T>
void countInto(const View& out, const View& steps, int64_t start) {
  T *values = prepare<T>(out), *next = values;
  Axis row = steps.last();
  forEachOffset(steps.axes, steps.rank - 1, start, [&](int64_t first) {
    countLoop<T>(next, first, row.stride, row.size);
    next += row.size;
  });
  write(out, values);
}

/// Parameters: the first value, then a step for each axis.
void arange(Core&, const Instruction& instruction) {
  View steps = instruction.out();
  for (int axis = 0; axis < steps.rank; ++axis)
    steps.axes[axis].stride = instruction.parameters[1 + axis];
  if (width(steps.type) <= 4 && !isFloat(steps.type) && steps.type != Type::I1)
    countInto<int32_t>(instruction.out(), steps, instruction.parameters[0]);
  else
    countInto<int64_t>(instruction.out(), steps, instruction.parameters[0]);
}

/// Parameter: the axis. Inputs: the source and the indices.
void shapeGather(Instruction& instruction) {
  View rows = instruction.in(0);
  int axis = instruction.parameters[0];
  rows.axes[axis].size = instruction.out().axes[axis].size;
  requireShapes(instruction, sameShape(rows, instruction.out()) &&
                                 sameShape(instruction.in(1), instruction.out()));
}

/// Gathers the source of `instruction` by `indices`. Padding lanes hold any index, so one that is
/// out of range is no fault: it yields all ones, which is garbage, or uninitialised in a shadow.
int64_t* gatherBits(const Instruction& instruction, const View& indices) {
  int axis = instruction.parameters[0];
  View source = instruction.in(0).withAxisLast(axis);
  source.type = bitsOf(source.type);
  const int64_t* row = read<int64_t>(source);
  const int64_t* index = read<int64_t>(indices.withAxisLast(axis));
  int64_t count = indices.count(), length = indices.axes[axis].size, limit = source.last().size;
  auto* gathered = scratch<int64_t>(count);
  for (int64_t first = 0; first < count; first += length, row += limit) {
    for (int64_t i = first; i < first + length; ++i)
      gathered[i] = index[i] >= 0 && index[i] < limit ? row[index[i]] : -1;
  }
  return gathered;
}

void gatherAlongAxis(Core&, const Instruction& instruction) {
  View out = instruction.out().withAxisLast(instruction.parameters[0]);
  out.type = bitsOf(out.type);
  write(out, gatherBits(instruction, instruction.in(1)));
}

void propagateGather(Core&, const Instruction& values, const Instruction& shadow) {
  int axis = values.parameters[0];
  int64_t* lanes = gatherBits(shadow, values.in(1));
  const int32_t* undefinedIndex = undefinedLanes(shadow.in(1).withAxisLast(axis));
  for (int64_t i = 0, count = shadow.out().count(); i < count; ++i)
    lanes[i] |= undefinedIndex[i];
  write(shadow.out().withAxisLast(axis), lanes);
}

const Register operations{
    {"vbrc", move, broadcastInputs, moveShadows},
    {"vtranspose", move, shapeTranspose, moveShadows},
    {"vflip", flip, requireSameShape, moveShadows},
    {"vinterleave", interleave, shapeInterleave, moveShadows},
    {"vdeinterleave", deinterleave, shapeDeinterleave, moveShadows},
    {"varange", arange},
    {.name = "vgather",
     .execute = gatherAlongAxis,
     .shape = shapeGather,
     .propagate = propagateGather,
     .alwaysPropagates = true},
};

} // namespace
} // namespace tilenpu
