// Packing the elements that a mask selects. Inputs: the source and the mask. Outputs: the packed
// elements and their number. Those after the packed ones keep their values.
#include "data/dense.h"
#include "ops/library.h"

namespace tilenpu {
namespace {

void shapeCompress(Instruction& instruction) {
  int64_t count = instruction.in(0).count();
  requireShapes(instruction, instruction.in(1).count() == count &&
                                 instruction.out(0).count() >= count &&
                                 instruction.out(1).count() == 1);
}

/// Packs the source of `instruction` by `mask`, and returns how many elements it wrote.
int64_t pack(const Instruction& instruction, const View& mask) {
  View source = instruction.in(0), target = instruction.out(0);
  source.type = target.type = bitsOf(source.type);
  const int32_t *values = read<int32_t>(source), *selected = read<int32_t>(mask);
  auto* packed = scratch<int32_t>(source.count());
  int64_t count = 0;
  for (int64_t i = 0; i < source.count(); ++i) {
    if (selected[i])
      packed[count++] = values[i];
  }
  if (count > 0)
    write(target.slice(0, 0, count), packed);
  return count;
}

void compress(Core&, const Instruction& instruction) {
  int64_t count = pack(instruction, instruction.in(1));
  write(instruction.out(1), &count);
}

void propagateCompress(Core&, const Instruction& values, const Instruction& shadow) {
  bool isMaskUndefined = anyBitSet(shadow.in(1));
  pack(shadow, values.in(1));
  if (isMaskUndefined)
    fill(shadow.out(0), ~uint64_t{0});
  fill(shadow.out(1), isMaskUndefined ? ~uint64_t{0} : 0);
}

const Register operations{{.name = "vgathermask",
                           .execute = compress,
                           .shape = shapeCompress,
                           .propagate = propagateCompress,
                           .alwaysPropagates = true}};

} // namespace
} // namespace tilenpu
