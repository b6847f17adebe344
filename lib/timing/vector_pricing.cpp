#include "timing/vector_pricing.h"

#include "data/rounding.h"
#include "timing/routine.h"

#include <algorithm>
#include <bit>
#include <string_view>

namespace tilenpu {
namespace {

constexpr int64_t kBlocksPerRepeat = kRepeatBytes / kBlockBytes;
constexpr int kBankShift = 16;

bool isBuffer(const Operand& operand) {
  return isOnChip(operand.space) && operand.role != Role::Scratch && operand.rank > 0;
}

/// How a vector instruction walks its operands: over rows that are contiguous in all of them.
struct Walk {
  int64_t length = 1;
  int64_t rows = 1;
  int64_t elementBits = 1;
  bool isStrided = false;    ///< Neighbours within a row are apart in some operand.
  bool repeatsInRow = false; ///< Some operand has one element for each row.
  bool reducesRow = false;

  int64_t elements() const { return rows * length; }
  int64_t elementBytes() const { return ceilDiv(elementBits, 8); }
  int64_t bytes() const { return ceilDiv(length * elementBits, 8); }
};

int64_t strideAlong(const View& operand, int axis) {
  return operand.axes[axis].size == 1 ? 0 : operand.axes[axis].stride;
}

Walk walkOf(const Instruction& instruction) {
  const Operand* shape = &instruction.out();
  for (const Operand& input : instruction.inputs())
    shape = isBuffer(input) && input.count() > shape->count() ? &input : shape;
  Walk walk;
  for (const Operand& operand : instruction.operands()) {
    if (isBuffer(operand) && operand.type != Type::I1)
      walk.elementBits = std::max(walk.elementBits, 8 * width(operand.type));
  }
  int innermost = -1;
  for (int axis = shape->rank - 1; axis >= 0; --axis) {
    if (shape->axes[axis].size == 1)
      continue;
    innermost = std::max(innermost, axis);
    bool continuesRow = walk.rows == 1;
    for (const Operand& operand : instruction.operands()) {
      if (!isBuffer(operand) || operand.rank != shape->rank)
        continue;
      int64_t stride = strideAlong(operand, axis);
      continuesRow &= stride == strideAlong(operand, innermost) * walk.length;
      if (axis == innermost) {
        walk.isStrided |= stride != 0 && stride != 1;
        (writes(operand.role) ? walk.reducesRow : walk.repeatsInRow) |= stride == 0;
      }
    }
    (continuesRow ? walk.length : walk.rows) *= shape->axes[axis].size;
  }
  return walk;
}

int64_t firstByte(const Operand& operand) {
  return operand.address + operand.offset * width(operand.type);
}

/// Whether each repeat reads one block of it, eight times over.
bool isOneBlock(const Operand& input) {
  const Axis& last = input.last();
  return input.rank > 1 && input.axes[input.rank - 2].stride == 0 &&
         last.size * width(input.type) == kBlockBytes;
}

/// The share of the repeats that meet a conflict. A repeat takes eight of the sixteen groups of
/// banks. Two sources clash unless they take opposite halves, and a result clashes with a source in
/// the same banks that it is out of step with. A lone block is in either half by turns.
double conflictsOf(const Instruction& instruction, const Costs& costs, bool hasBlock) {
  const Operand* other = nullptr;
  int64_t result = firstByte(instruction.out());
  for (const Operand& input : instruction.inputs()) {
    if (!isBuffer(input) || input.type == Type::I1 || input.last().stride == 0)
      continue;
    if (isOneBlock(input)) {
      hasBlock = true;
      continue;
    }
    int64_t source = firstByte(input);
    if (source >> kBankShift == result >> kBankShift && (source - result) % kRepeatBytes != 0)
      return 1;
    int64_t apart = other ? (source - firstByte(*other)) / kBlockBytes : 0;
    if (apart != 0 && (apart & (kBankGroups - 1)) != kBlocksPerRepeat)
      return 1;
    other = &input;
  }
  return hasBlock && other ? costs.blockConflicts : 0;
}

double withConflicts(double perRepeat, const Instruction& instruction, const Costs& costs,
                     bool hasBlock = false) {
  return perRepeat +
         conflictsOf(instruction, costs, hasBlock) * std::max(costs.bankConflict - perRepeat, 0.0);
}

/// Of an op whose instructions are not known.
double estimateOp(const Instruction& instruction, Walk walk, const Costs& costs,
                  Costs::VectorOp op) {
  int64_t inRow = ceilDiv(walk.bytes(), kRepeatBytes);
  int64_t repeats =
      walk.bytes() <= kBlockBytes ? ceilDiv(walk.rows, kBlocksPerRepeat) : walk.rows * inRow;
  double cycles = repeats * withConflicts(op.perRepeat(walk.elementBytes()), instruction, costs);
  double steps = op.steps;
  if (walk.isStrided)
    cycles = std::max(cycles, walk.elements() * costs.stridedElement);
  if (walk.repeatsInRow && walk.rows > 1) {
    // Each row's element is first spread over a block.
    cycles += ceilDiv(walk.rows, kBlocksPerRepeat);
    steps += 1;
  }
  if (int64_t factor = walk.elements() / instruction.out().count(); factor > 1) {
    // A reduction halves its input until a row fits one repeat, and then folds that.
    int64_t halved = walk.reducesRow ? ceilDiv(factor * walk.elementBytes(), kRepeatBytes) : factor;
    steps += std::bit_width<uint64_t>(halved - 1);
    cycles += walk.reducesRow ? walk.rows * costs.rowReduction : 0;
  }
  return cycles + std::min(walk.rows, inRow) * costs.vectorStartUp +
         (steps - 1) * (costs.vectorStartUp + costs.vectorLatency);
}

void addReduction(Routine& routine, const Instruction& instruction, std::string_view name) {
  View tile = instruction.in();
  bool isSum = name == "vreduce_sum";
  bool foldsLanes = (tile.type == Type::F16 || tile.type == Type::F32) &&
                    (isSum || name == "vreduce_max" || name == "vreduce_min");
  for (int axis = 0; axis < tile.rank; ++axis) {
    if (!(instruction.parameters[0] >> axis & 1))
      continue;
    Slabs slabs(tile, axis);
    bool isShort = tile.rank > 1 && tile.isDense() && slabs.count > 1 &&
                   kBlockBytes % (slabs.count * slabs.elementBytes) == 0;
    if (name.ends_with("_with_index"))
      routine.reduceWithIndex(slabs);
    else if (foldsLanes && !isSum && tile.rank == 1)
      routine.findExtreme(slabs.count * slabs.elementBytes);
    else
      routine.reduce(slabs, foldsLanes, foldsLanes && isSum && isShort);
    tile.axes[axis].size = 1;
  }
}

/// The axis along which neighbours are neighbours in memory.
int denseAxisOf(const View& tile) {
  int axis = tile.rank - 1;
  while (axis > 0 && strideAlong(tile, axis) != 1)
    --axis;
  return axis;
}

/// Its operands have the axes in the same order. Returns false if it only moves whole rows.
bool addTransposition(Routine& routine, const Operand& from, const Operand& to) {
  int across = denseAxisOf(from), down = denseAxisOf(to);
  if (across == down)
    return false;
  int64_t rows = to.axes[down].size, columns = to.axes[across].size, bytes = width(to.type);
  for (int64_t left = to.count(); left > 0; left -= rows * columns)
    routine.transpose(rows, columns, bytes, from.axes[down].stride * bytes,
                      to.axes[across].stride * bytes);
  return true;
}

void addBroadcast(Routine& routine, const Instruction& instruction, Walk walk) {
  const Operand& out = instruction.out();
  if (firstByte(out) % kBlockBytes != 0 && out.type != Type::I1)
    return routine.access(isBuffer(instruction.in()) * out.count(), out.count());
  if (walk.repeatsInRow && walk.rows == 1) {
    routine.access(1, 0);
  } else if (walk.repeatsInRow) {
    routine.spread(walk.rows);
    if (walk.bytes() <= kBlockBytes)
      return;
  }
  // A copy has a count of lanes for each of its repeats, so one takes rows of any length.
  routine.issue(1, walk.rows * ceilDiv(walk.bytes(), kRepeatBytes),
                withConflicts(1, instruction, routine.costs));
}

void addElementwise(Routine& routine, const Instruction& instruction, Walk walk,
                    std::string_view name, Costs::VectorOp op) {
  // These have no form that takes a scalar, so it is first written to a block.
  bool needsBlocks = name == "vsub" || name == "vdiv" || name == "vsel";
  int64_t blocks = needsBlocks * std::ranges::count_if(instruction.inputs(), [](const Operand& in) {
                     return in.space == Space::Immediate;
                   });
  // Of a single row, the scalar unit reads the element that is repeated.
  bool readsElement = walk.repeatsInRow && walk.rows == 1;
  if (readsElement) {
    routine.access(1, 0);
    blocks += needsBlocks;
  }
  if (blocks > 0)
    routine.issue(blocks, blocks);
  if (name == "vsel") {
    // The address of the mask goes through UB.
    routine.access(0, 1);
    routine.issue(1, 1);
  }
  if (walk.repeatsInRow && !readsElement)
    routine.spread(walk.rows);
  bool hasBlock = blocks > 0 || (walk.repeatsInRow && !readsElement);
  double perRepeat =
      withConflicts(op.perRepeat(walk.elementBytes()), instruction, routine.costs, hasBlock);
  for (int step = 0; step < op.steps; ++step)
    routine.walkRows(walk.rows, walk.bytes(), perRepeat / op.steps);
}

/// Returns false if the op is none whose routine is known.
bool addRoutine(Routine& routine, const Instruction& instruction, Walk walk, Costs::VectorOp op) {
  std::string_view name = instruction.site->operation->name;
  const Operand& out = instruction.out();
  const int64_t* parameters = instruction.parameters;
  auto compressing = [&] { return routine.costs.vectorOp("compress").wide; };
  if (out.rank == 0)
    return false;
  if (name.starts_with("vreduce")) {
    addReduction(routine, instruction, name);
  } else if (name.starts_with("vcum")) {
    routine.scan({out, static_cast<int>(parameters[0])});
  } else if (name == "vsort") {
    routine.sort({out, static_cast<int>(parameters[0])}, op.perRepeat(width(out.type)),
                 compressing());
  } else if (name == "varange") {
    routine.count(walk.rows, walk.bytes(), walk.elementBytes());
  } else if (name == "vgather") {
    routine.gather({out, static_cast<int>(parameters[0])}, op.perRepeat(width(out.type)));
  } else if (name == "vflip") {
    routine.access(out.count(), out.count());
  } else if (name == "vinterleave") {
    routine.interleave(out.count(), width(out.type), compressing());
  } else if (name == "vcast" && width(out.type) == 1 &&
             static_cast<Rounding>(parameters[0]) == Rounding::TruncateAndWrap) {
    routine.truncate(out.count(), width(instruction.in().type), compressing());
  } else if (name == "vtranspose" && addTransposition(routine, instruction.in(), out)) {
    return true;
  } else if (walk.isStrided || walk.reducesRow) {
    return false;
  } else if (name == "vbrc") {
    addBroadcast(routine, instruction, walk);
  } else {
    addElementwise(routine, instruction, walk, name, op);
  }
  return true;
}

} // namespace

void priceVectorOp(Step& step, const Instruction& instruction, const Costs& costs,
                   Costs::VectorOp op) {
  Walk walk = walkOf(instruction);
  Routine routine(costs);
  bool isKnown = costs.hasRoutines && addRoutine(routine, instruction, walk, op);
  step.cycles = isKnown ? routine.cycles() : estimateOp(instruction, walk, costs, op);
  step.holdsScalar = routine.heldFor();
  step.latency = costs.vectorLatency;
  step.operations = walk.elements();
}

void priceVectorInstruction(Step& step, const Instruction& instruction, const Costs& costs,
                            Costs::VectorOp op) {
  std::string_view name = instruction.site->operation->name;
  int64_t bytes = std::max(width(instruction.in().type), width(instruction.out().type));
  if (name == "vgather")
    bytes = width(instruction.out().type);
  double perRepeat = name == "fold_repeats" ? costs.rowReduction : op.perRepeat(bytes);
  // The repeats of a transposition count its conflicts already.
  if (name != "vtranspose")
    perRepeat = withConflicts(perRepeat, instruction, costs);
  step.cycles = instruction.repeats * perRepeat + costs.vectorStartUp;
  step.latency = costs.vectorLatency;
  step.operations = instruction.repeats * (kRepeatBytes / bytes);
}

} // namespace tilenpu
