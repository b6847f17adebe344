// Vector instructions that read UB at offsets, which are known only when they run.
#include "data/dense.h"
#include "isa/lanes.h"
#include "ops/library.h"

namespace tilenpu::isa {
namespace {

using enum Role;

// The inputs of a record are an offset for each lane, and the source. Its parameter is their base.
// `Run` neighbouring lanes have the same offset, and read neighbouring elements.

/// Narrows the source to the part of UB that the offsets reach.
template <int64_t Run>
void findGathered(Instruction& instruction) {
  Operand &offsets = instruction.in(0), &source = instruction.in(1);
  Core::current().bind(offsets, *instruction.site);
  const int64_t* first = read<int64_t>(offsets);
  auto [lowest, highest] = std::minmax_element(first, first + offsets.count());
  int64_t size = width(source.type);
  source.offset = (instruction.parameters[0] + *lowest) / size;
  source.setAxes({{(instruction.parameters[0] + *highest) / size - source.offset + Run, 1}});
}

template <int64_t Run>
int32_t* gatherBits(const Instruction& values, const View& source) {
  const int64_t* offsets = read<int64_t>(values.in(0));
  int64_t count = values.out().count(), size = width(source.type);
  auto* gathered = scratch<int32_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    const std::byte* element =
        source.base + ((values.parameters[0] + offsets[i]) / size + i % Run) * size;
    gathered[i] = size == 2 ? *reinterpret_cast<const int16_t*>(element)
                            : *reinterpret_cast<const int32_t*>(element);
  }
  return gathered;
}

template <int64_t Run>
void gatherLanes(Core&, const Instruction& instruction) {
  write(instruction.out(), gatherBits<Run>(instruction, instruction.in(1)));
}

template <int64_t Run>
void propagateGather(Core&, const Instruction& values, const Instruction& shadow) {
  int32_t *lanes = gatherBits<Run>(values, shadow.in(1)), *offsets = undefinedLanes(shadow.in(0));
  for (int64_t i = 0, count = shadow.out().count(); i < count; ++i)
    lanes[i] |= offsets[i];
  write(shadow.out(), lanes);
}

template <int64_t Run>
Form gathering(const char* name) {
  return {{name, gatherLanes<Run>, findGathered<Run>, propagateGather<Run>},
          Pipe::V,
          {Read, Read, Write}};
}

} // namespace

void gather(Type type, Strided to, int64_t offsets, int64_t base, int64_t repeats) {
  static const Form form = gathering<1>("vgather");
  Emitter e("vgather");
  e.requireType(type, kOf16Bits | kOf32Bits);
  e.requireAligned(inUB(offsets));
  e.requireRange("a base address", base, 0, UINT32_MAX);
  type = bitsOf(type);
  Stream source = Stream::uniform(operandAt(inUB(0), type, {}));
  emitMasked(e, form, type,
             {Stream::packed(inUB(offsets), Type::U32, kRepeat / width(type)), source,
              Stream::of(e, to, type, kWide)},
             repeats, base);
}

void gatherBlocks(Strided to, int64_t offsets, int64_t base, int64_t repeats) {
  constexpr int64_t kWords = kBlock / 4;
  static const Form form = gathering<kWords>("vbrc");
  Emitter e("vgatherb");
  e.requireAligned(inUB(offsets));
  e.requireRange("a number of repeats", e.repeats = repeats, 0, kMaxRepeats);
  Stream out = Stream::of(e, to, Type::I32, kWide);
  e.emit(form,
         {operandAt(inUB(offsets), Type::U32, {{repeats, 8}, {8, 1}, {kWords, 0}}),
          operandAt(inUB(0), Type::I32, {}),
          operandAt(inUB(to.address), Type::I32,
                    {{repeats, out.repeatStride}, {8, out.blockStride}, {kWords, 1}})},
         {base});
}

} // namespace tilenpu::isa
