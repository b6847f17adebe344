// Copies between and within memories. As on the chip, the source says how much is copied.
#include "data/dense.h"
#include "data/geometry.h"
#include "machine/core.h"
#include "machine/launch.h"
#include "ops/combiners.h"
#include "ops/library.h"

#include <algorithm>

namespace tilenpu {
namespace {

void shapeCopy(Instruction& instruction) {
  Operand &from = instruction.in(), &to = instruction.out();
  requireShapes(instruction, from.rank == to.rank);
  for (int axis = 0; axis < from.rank; ++axis)
    to.axes[axis].size = from.axes[axis].size;
}

void move(Core&, const Instruction& instruction) { copy(instruction.out(), instruction.in()); }

/// Whether rows are written in whole blocks. If not, the vendor's library copies single elements.
bool hasBlockRows(const Operand& to) {
  auto startsBlock = [&](Axis axis) {
    return axis.size == 1 || axis.stride * width(to.type) % kBlockBytes == 0;
  };
  return to.type != Type::I1 && to.last().stride == 1 &&
         std::all_of(to.axes, to.axes + to.rank - 1, startsBlock);
}

/// A load has the pad value as its second input and the left padding as its parameter. This widens
/// its destination by the padding on both sides of each row.
void shapeLoad(Instruction& instruction) {
  shapeCopy(instruction);
  Operand& to = instruction.out();
  int64_t& left = instruction.parameters[0];
  if (to.rank == 0)
    return;
  left = std::clamp<int64_t>(left, 0, 1 << 28);
  to.offset -= left * to.last().stride;
  to.last().size += left;
  int64_t element = width(to.type);
  int64_t begin = to.address + to.offset * element;
  int64_t end = begin + to.last().size * element;
  if (end % kBlockBytes == 0 || !hasBlockRows(to))
    return;
  // What lies before the first block boundary is copied by single elements too.
  if (end > roundUp(begin, kBlockBytes))
    to.last().size += (roundUp(end, kBlockBytes) - end) / element;
}

void load(Core&, const Instruction& instruction) {
  const Operand &from = instruction.in(), &to = instruction.out();
  if (to.rank == 0 || to.last().size == from.last().size)
    return copy(to, from);
  int axis = to.rank - 1;
  int64_t left = instruction.parameters[0];
  int64_t end = left + from.last().size;
  auto padding = *reinterpret_cast<const uint64_t*>(instruction.in(1).base);
  fill(to.slice(axis, 0, left), padding);
  copy(to.slice(axis, left, from.last().size), from);
  fill(to.slice(axis, end, to.last().size - end), padding);
}

/// Whether no two elements of `view` can be at one address.
bool isOneToOne(const View& view) {
  View sorted = view.footprint();
  int64_t reach = 0;
  for (int axis = sorted.rank - 1; axis >= 0; --axis) {
    if (sorted.axes[axis].stride <= reach)
      return false;
    reach += (sorted.axes[axis].size - 1) * sorted.axes[axis].stride;
  }
  return sorted.count() == view.count();
}

template <typename Combine, typename T>
void combineInto(const View& to, const T* values) {
  const T* old = read<T>(to);
  T* combined = prepare<T>(to);
  std::transform(old, old + to.count(), values, combined, Combine{});
  write(to, combined);
}

template <typename Combine, bool OfFloats = true>
void storeAtomically(Core& core, const Instruction& instruction) {
  View from = instruction.in(), to = instruction.out();
  if (!OfFloats)
    from.type = to.type = bitsOf(to.type);
  std::lock_guard lock(core.launch->atomics);
  withComputeType(to.type, [&]<typename T>() {
    if constexpr (OfFloats || std::integral<T>) {
      const T* values = read<T>(from);
      if (isOneToOne(to))
        return combineInto<Combine>(to, values);
      forEachOffset(to.axes, to.rank, to.offset, [&](int64_t offset) {
        View element = View::of(to.base, to.type, {});
        element.offset = offset;
        combineInto<Combine>(element, values++);
      });
    }
  });
}

void propagateAtomic(Core& core, const Instruction&, const Instruction& shadow) {
  storeAtomically<BitOr, false>(core, shadow);
}

constexpr Operation dma(const char* name, decltype(Operation::execute) execute,
                        decltype(Operation::shape) shape = shapeCopy,
                        decltype(Operation::propagate) propagate = moveShadows) {
  return {.name = name,
          .execute = execute,
          .shape = shape,
          .propagate = propagate,
          .startsAnywhere = true};
}

constexpr Operation atomic(const char* name, decltype(Operation::execute) execute) {
  return dma(name, execute, shapeCopy, propagateAtomic);
}

const Register operations{
    dma("load", load, shapeLoad),
    dma("store", move),
    dma("copy", move),
    atomic("store_add", storeAtomically<Add>),
    atomic("store_max", storeAtomically<Maximum>),
    atomic("store_min", storeAtomically<Minimum>),
    atomic("store_and", storeAtomically<BitAnd, false>),
    atomic("store_or", storeAtomically<BitOr, false>),
    atomic("store_xor", storeAtomically<BitXor, false>),
};

} // namespace
} // namespace tilenpu
