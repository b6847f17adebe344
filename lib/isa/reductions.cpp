// Vector instructions that fold lanes. Neighbours are combined first, as in the chip's tree.
#include "data/dense.h"
#include "data/float16.h"
#include "isa/lanes.h"
#include "ops/library.h"

#include <cstring>

namespace tilenpu::isa {
namespace {

using enum Role;

/// The parameters of a record. Its input is [repeat][block][lane]. Its outputs are the results as
/// [repeat][group][word], unless it folds into a register, and then the register, if it has one.
struct Folding {
  Reduction op;
  Fold fold;
  LaneMask mask;
  int64_t firstRepeat;
  Type type;
  int64_t repeats, lanes, group; ///< `lanes` of each repeat are in the input.

  explicit Folding(const Instruction& instruction) {
    const int64_t* words = instruction.parameters;
    const Operand& in = instruction.in();
    op = static_cast<Reduction>(words[0]);
    fold = static_cast<Fold>(words[1]);
    mask = LaneMask{uint64_t(words[3])} << 64 | uint64_t(words[2]);
    firstRepeat = words[4];
    type = in.type;
    repeats = in.axes[0].size;
    lanes = in.count() / repeats;
    group = fold == Fold::Pairs ? 2 : fold == Fold::Blocks ? kBlock / width(type) : lanes;
  }

  bool isActive(int64_t lane) const { return mask >> lane & 1; }
  int64_t groups() const { return ceilDiv(laneLimit(mask), group); }
  bool hasRegister() const {
    return fold == Fold::Register || (fold < Fold::Register && op != Reduction::Sum);
  }
  float round(float value) const { return type == Type::F16 ? fromF16(toF16(value)) : value; }
  int32_t bitsOf(float value) const {
    return type == Type::F16 ? toF16(value) : std::bit_cast<int32_t>(value);
  }
  float valueOf(int32_t bits) const {
    return type == Type::F16 ? fromF16(bits) : std::bit_cast<float>(bits);
  }
  /// The first NaN wins, and the first of equals.
  bool beats(float value, float best) const {
    return best == best && (value != value || (op == Reduction::Max ? value > best : value < best));
  }
};

struct Result {
  float value;
  int32_t index;
};

Result foldGroup(const Folding& folding, const float* repeat, int64_t first) {
  if (folding.op != Reduction::Sum) {
    Result best{folding.op == Reduction::Max ? -INFINITY : INFINITY, -1};
    for (int32_t lane = first; lane < first + folding.group; ++lane) {
      if (folding.isActive(lane) && (best.index < 0 || folding.beats(repeat[lane], best.value)))
        best = {repeat[lane], lane};
    }
    return best;
  }
  float sums[kRepeat / 2];
  int64_t count = std::bit_ceil<uint64_t>(folding.group);
  for (int64_t i = 0; i < count; ++i)
    sums[i] = i < folding.group && folding.isActive(first + i) ? repeat[first + i] : -0.0f;
  while ((count /= 2) > 0) {
    for (int64_t i = 0; i < count; ++i)
      sums[i] = folding.round(sums[2 * i] + sums[2 * i + 1]);
  }
  return {sums[0], 0};
}

void foldLanes(Core&, const Instruction& instruction) {
  Folding folding(instruction);
  const float* values = read<float>(instruction.in());
  int32_t *words = scratch<int32_t>(2 * folding.repeats * folding.groups()), *word = words;
  auto* held = reinterpret_cast<int32_t*>(instruction.outputs().back().first());
  Result total{};
  if (folding.hasRegister() && folding.firstRepeat > 0)
    total = {folding.valueOf(held[0]), held[1]};
  for (int64_t repeat = 0; repeat < folding.repeats; ++repeat) {
    for (int64_t group = 0; group < folding.groups(); ++group) {
      Result result = foldGroup(folding, values + repeat * folding.lanes, group * folding.group);
      if (folding.fold == Fold::IndexAndValue || folding.fold == Fold::Index)
        *word++ = result.index;
      if (folding.fold != Fold::Index)
        *word++ = folding.bitsOf(result.value);
      if (folding.fold == Fold::ValueAndIndex)
        *word++ = result.index;
      int64_t position = folding.firstRepeat + repeat;
      result.index += position * (kRepeat / width(folding.type));
      if (folding.op == Reduction::Sum && position > 0)
        total.value += result.value;
      else if (position == 0 || folding.beats(result.value, total.value))
        total = result;
    }
  }
  if (folding.fold != Fold::Register)
    write(instruction.out(), words);
  if (folding.hasRegister())
    held[0] = folding.bitsOf(total.value), held[1] = total.index;
}

void propagateFold(Core&, const Instruction& values, const Instruction& shadow) {
  Folding folding(values);
  const int32_t* lanes = undefinedLanes(shadow.in());
  int64_t wordsEach = folding.fold < Fold::Value ? 2 : 1, groups = folding.groups();
  int32_t *words = scratch<int32_t>(wordsEach * folding.repeats * groups), *word = words, all = 0;
  for (int64_t repeat = 0; repeat < folding.repeats; ++repeat, lanes += folding.lanes) {
    for (int64_t first = 0; first < groups * folding.group; first += folding.group) {
      int32_t any = 0;
      for (int64_t lane = first; lane < first + folding.group; ++lane)
        any |= folding.isActive(lane) ? lanes[lane] : 0;
      word = std::fill_n(word, wordsEach, any);
      all |= any;
    }
  }
  if (folding.fold != Fold::Register)
    write(shadow.out(), words);
  if (folding.hasRegister() && (all || folding.firstRepeat == 0))
    fill(shadow.outputs().back(), all);
}

Operation folding(const char* name) { return {name, foldLanes, nullptr, propagateFold}; }

} // namespace

void reduce(Reduction op, Fold fold, Type type, int64_t to, int64_t toStride, Strided from,
            int64_t repeats) {
  static const Form inBlocks(folding("fold_blocks"), Pipe::V, {Read, Write});
  static const Form inPairs(folding("fold_pairs"), Pipe::V, {Read, Write});
  static const Form sums(folding("fold_repeats"), Pipe::V, {Read, Write});
  static const Form firstExtremes(folding("fold_repeats"), Pipe::V, {Read, Write, Write});
  static const Form moreExtremes(folding("fold_repeats"), Pipe::V, {Read, Write, Update});
  static const Form moreSums(folding("fold_repeats"), Pipe::V, {Read, Update});
  constexpr const char* mnemonics[][3] = {
      {"vcadd", "vcmax", "vcmin"}, {"vcgadd", "vcgmax", "vcgmin"}, {"vcpadd", "vcpmax", "vcpmin"}};
  int kind = fold == Fold::Pairs ? 2 : fold == Fold::Blocks;
  Emitter e(mnemonics[kind][static_cast<int>(op)]);
  e.requireType(type, kFloats);
  bool isSum = op == Reduction::Sum;
  if (isSum ? fold < Fold::Value || fold == Fold::Index
            : fold == Fold::Register || fold == Fold::Pairs)
    e.refuse("a kind of result that it does not have");
  int64_t lanes = kRepeat / width(type), perBlock = kBlock / width(type);
  int64_t group = fold == Fold::Pairs ? 2 : fold == Fold::Blocks ? perBlock : lanes;
  int64_t words = fold < Fold::Value ? 2 : 1, pitch = toStride * lanes / group * words;
  Type word = fold == Fold::Index ? Type::I32 : bitsOf(type);
  e.requireRange("a stride of results", toStride, 0, 65535);
  if (fold != Fold::Register)
    e.requireAligned(inUB(to), std::min(kBlock, lanes / group * words * width(word)));
  Stream source = Stream::of(e, from, type, 16);
  for (Repeats part : activeRepeats(e, lanes, repeats)) {
    int64_t limit = laneLimit(part.mask);
    Operand in = operandAt(inUB(from.address), type,
                           {{part.count, source.repeatStride},
                            {ceilDiv(limit, perBlock), source.blockStride},
                            {perBlock, 1}},
                           part.first * source.repeatStride);
    Operand out =
        operandAt(inUB(to), word, {{part.count, pitch}, {ceilDiv(limit, group) * words, 1}},
                  part.first * pitch);
    Operand held = operandAt(isSum ? kSum : kExtreme, Type::I32, {{2, 1}});
    std::initializer_list<int64_t> parameters = {int64_t(op), int64_t(fold), int64_t(part.mask),
                                                 int64_t(part.mask >> 64), part.first};
    if (fold == Fold::Register)
      e.emit(part.first ? moreSums : sums, {in, held}, parameters);
    else if (kind == 0 && !isSum)
      e.emit(part.first ? moreExtremes : firstExtremes, {in, out, held}, parameters);
    else
      e.emit(kind == 0 ? sums : kind == 1 ? inBlocks : inPairs, {in, out}, parameters);
  }
}

} // namespace tilenpu::isa
