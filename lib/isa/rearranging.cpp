// Vector instructions that move elements between lanes.
#include "data/dense.h"
#include "isa/copies.h"
#include "isa/lanes.h"
#include "ops/library.h"

#include <algorithm>
#include <cstring>

namespace tilenpu::isa {
namespace {

using enum Role;

/// Inputs: the source and a bit for each of its elements. Outputs: those kept, and their number.
void countKept(Instruction& instruction) {
  Operand& bits = instruction.in(1);
  Core::current().bind(bits, *instruction.site);
  const int32_t* kept = read<int32_t>(bits);
  int64_t count = instruction.parameters[0] = std::count(kept, kept + bits.count(), 1);
  // An empty operand would cancel the record, but the number must still be written.
  instruction.out() = count ? instruction.out() : instruction.out(1);
  instruction.out().axes[0].size = std::max<int64_t>(count, 1);
}

void keepLanes(const Instruction& values, const Instruction& data, int64_t number) {
  const int32_t *kept = read<int32_t>(values.in(1)), *elements = read<int32_t>(data.in(0));
  int32_t *packed = scratch<int32_t>(values.parameters[0]), *next = packed;
  for (int64_t i = 0, count = values.in(1).count(); i < count; ++i) {
    if (kept[i])
      *next++ = elements[i];
  }
  if (next != packed)
    write(data.out(0), packed);
  fill(data.out(1), number);
}

void compressLanes(Core&, const Instruction& instruction) {
  keepLanes(instruction, instruction, instruction.parameters[0]);
}

void propagateCompress(Core&, const Instruction& values, const Instruction& shadow) {
  keepLanes(values, shadow, anyBitSet(shadow.in(1)) ? -1 : 0);
}

/// What the sorting instructions work on.
struct Scored {
  uint32_t score;
  uint32_t index;
};

/// Highest first. Scores compare as a sign and a magnitude, so a NaN is beyond the infinity of its
/// sign. The parameter of the record is their type.
auto orderOf(const Instruction& instruction) {
  uint32_t sign = 1u << (8 * width(static_cast<Type>(instruction.parameters[0])) - 1);
  auto rank = [=](Scored record) {
    int64_t magnitude = record.score & (sign - 1);
    return record.score & sign ? -magnitude : magnitude;
  };
  return [=](Scored a, Scored b) { return rank(a) > rank(b); };
}

constexpr int64_t kSortLanes = 32;

void sortRepeats(Core&, const Instruction& instruction) {
  const int64_t *scores = read<int64_t>(instruction.in(0)),
                *indices = read<int64_t>(instruction.in(1));
  int64_t count = instruction.in().count();
  auto* records = scratch<Scored>(count);
  for (int64_t i = 0; i < count; ++i)
    records[i] = {uint32_t(scores[i]), uint32_t(indices[i])};
  for (int64_t first = 0; first < count; first += kSortLanes)
    std::stable_sort(records + first, records + first + kSortLanes, orderOf(instruction));
  scatter(instruction.out(), records);
}

void mergeLists(Core&, const Instruction& instruction) {
  auto precedes = orderOf(instruction);
  std::span<const Scored> lists[4];
  for (int i = 0; i < instruction.site->inputs; ++i)
    lists[i] = {static_cast<const Scored*>(tilenpu::gather(instruction.in(i))),
                size_t(instruction.in(i).count())};
  int64_t count = instruction.out().count();
  auto* merged = scratch<Scored>(count);
  for (int64_t i = 0; i < count; ++i) {
    std::span<const Scored>* best = nullptr;
    for (auto& list : lists) {
      if (!list.empty() && (!best || precedes(list.front(), best->front())))
        best = &list;
    }
    merged[i] = best->front();
    *best = best->subspan(1);
  }
  scatter(instruction.out(), merged);
}

/// Whether each bit of a block's number adds a fixed amount to its address.
bool isRegular(const BlockList& list) {
  const auto& at = list.addresses;
  for (unsigned i = 1; i < at.size(); ++i) {
    if (at[i] - at[i & (i - 1)] != at[i & -i] - at[0])
      return false;
  }
  return true;
}

int mostInAGroup(const BlockList& list) {
  int uses[kBankGroups] = {};
  for (int64_t address : list.addresses)
    ++uses[address / kBlock & (kBankGroups - 1)];
  return std::ranges::max(uses);
}

} // namespace

void broadcastBlocks(Type type, Strided to, int64_t from, int64_t repeats) {
  Emitter e("vbrcb");
  e.requireType(type, kOf16Bits | kOf32Bits);
  e.requireRange("a number of repeats", e.repeats = repeats, 0, kMaxRepeats);
  e.requireAligned(inUB(from));
  Stream out = Stream::of(e, to, type, 12);
  e.emit(moveInUB(),
         {operandAt(inUB(from), type, {{repeats, 8}, {8, 1}, {out.perBlock, 0}}),
          operandAt(inUB(to.address), type,
                    {{repeats, out.repeatStride}, {8, out.blockStride}, {out.perBlock, 1}})});
}

void compress(Type type, int64_t to, Strided from, int64_t pattern, Strided bits, int64_t repeats) {
  static const Form byBits({.name = "compress",
                            .execute = compressLanes,
                            .shape = countKept,
                            .propagate = propagateCompress,
                            .readsBeforeWriting = true},
                           Pipe::V, {Read, Read, Write, Write});
  static const Form byPattern(moveInUB(), "compress");
  Emitter e("vreducev2");
  e.requireType(type, kOf16Bits | kOf32Bits);
  e.requireRange("a pattern", pattern, 0, 7);
  e.requireRange("a number of repeats", repeats, 0, 65535);
  e.requireAligned(inUB(to));
  type = bitsOf(type);
  Stream source = Stream::of(e, from, type, 16);
  int64_t lanes = e.core.isa.counts() ? e.core.isa.mask[0] : kRepeat / width(type);
  e.requireRange("a count", lanes, 0, UINT32_MAX);
  e.repeats = std::min<int64_t>(repeats * ceilDiv(lanes * width(type), kRepeat), INT32_MAX);
  int64_t row = source.isLinear() ? lanes : std::min(lanes, source.perBlock);
  if (lanes > row && lanes % row != 0)
    e.refuse("a block stride and a count that ends inside a block, which is not simulated");
  Axis outer{repeats, source.repeatStride}, blocks{row ? lanes / row : 0, source.blockStride};
  Operand number = operandAt(kKeptCount, Type::I64, {{1, 1}});
  if (pattern == 0) {
    e.requireAligned(inUB(bits.address));
    Axis bitsOuter{repeats, bits.repeatStride * kBlock * 8};
    return e.emit(byBits, {operandAt(inUB(from.address), type, {outer, blocks, {row, 1}}),
                           operandAt(inUB(bits.address), Type::I1, {bitsOuter, {lanes, 1}}),
                           operandAt(inUB(to), type, {{1, 1}}), number});
  }
  int64_t step = pattern == 7 ? 1 : pattern < 3 ? 2 : 4;
  int64_t first = pattern == 7 ? 0 : pattern - (pattern < 3 ? 1 : 3);
  Operand kept = operandAt(inUB(from.address), type,
                           {outer, blocks, {ceilDiv(row - first, step), step}}, first);
  e.emit(byPattern, {kept, operandAt(inUB(to), type, {{kept.count(), 1}})});
  e.emit(moveInUB(), {immediate({kept.count()}, Type::I64), number});
}

void transposeBlocks(Type type, const BlockList& to, const BlockList& from, int64_t repeats) {
  static const Form form(moveInUB(), "vtranspose");
  Emitter e("vnchwconv");
  e.requireType(type, kOf8Bits | kOf16Bits | kOf32Bits);
  e.requireRange("a number of repeats", repeats, 0, kMaxRepeats);
  for (const BlockList* list : {&to, &from}) {
    e.requireRange("a repeat stride", list->repeatStride, 0, 65535);
    for (int64_t address : list->addresses)
      e.requireAligned(inUB(address));
  }
  int64_t size = width(type), perBlock = kBlock / size;
  e.repeats = repeats * std::max({size == 1 ? 1 : 2, mostInAGroup(to), mostInAGroup(from)});
  auto start = [&](const BlockList& list, int block) {
    // A single repeat starts one stride on.
    return inUB(list.addresses[block] + (repeats == 1 ? list.repeatStride * kBlock : 0) +
                (size == 1 && list.highHalf ? kBlock / 2 : 0));
  };
  Axis fromRepeats{repeats, from.repeatStride * perBlock},
      toRepeats{repeats, to.repeatStride * perBlock};
  // Lane j of block i goes to lane i of block j. With 32 bits, a row of the result is two blocks.
  int wide = size == 4;
  if (!isRegular(to) || !isRegular(from)) {
    for (int i = 0; i < 16; ++i) {
      for (int j = 0; j < 16 >> wide; ++j)
        e.emit(form, {operandAt(start(from, i), type, {fromRepeats}, j),
                      operandAt(start(to, wide ? 2 * j + i / 8 : j), type, {toRepeats},
                                wide ? i % 8 : i)});
    }
    return;
  }
  auto strideOf = [&](const BlockList& list, int bit) {
    return (list.addresses[1 << bit] - list.addresses[0]) / size;
  };
  Operand both[] = {operandAt(start(from, 0), type, {fromRepeats}),
                    operandAt(start(to, 0), type, {toRepeats})};
  auto addBit = [&](int64_t fromStride, int64_t toStride) {
    both[0].axes[both[0].rank++] = {2, fromStride};
    both[1].axes[both[1].rank++] = {2, toStride};
  };
  for (int bit = 3 - wide; bit >= 0; --bit)
    addBit(1 << bit, strideOf(to, bit + wide));
  for (int bit = 3; bit >= 0; --bit)
    addBit(strideOf(from, bit), wide && bit == 3 ? strideOf(to, 0) : 1 << bit);
  joinAxes(both);
  e.emit(form, both);
}

void sort32(Type type, int64_t to, int64_t scores, int64_t indices, int64_t repeats) {
  static const Form form({.name = "vsort", .execute = sortRepeats, .readsBeforeWriting = true},
                         Pipe::V, {Read, Read, Write});
  Emitter e("vbitsort");
  e.requireType(type, kFloats);
  e.requireRange("a number of repeats", repeats, 0, kMaxRepeats);
  for (int64_t address : {to, scores, indices})
    e.requireAligned(inUB(address));
  Axis all{repeats * kSortLanes, 1};
  e.repeats = ceilDiv(all.size * width(type), kRepeat);
  e.emit(form,
         {operandAt(inUB(scores), type == Type::F16 ? Type::U16 : Type::U32, {all}),
          operandAt(inUB(indices), Type::U32, {all}), operandAt(inUB(to), Type::I64, {all})},
         {static_cast<int64_t>(type)});
}

void mergeSorted(Type type, int64_t to, const SortedList* first, int64_t count, int64_t repeats) {
  std::span lists(first, count);
  constexpr Operation merge{.name = "vsort", .execute = mergeLists};
  static const Form forms[] = {{merge, Pipe::V, {Read, Write}},
                               {merge, Pipe::V, {Read, Read, Write}},
                               {merge, Pipe::V, {Read, Read, Read, Write}},
                               {merge, Pipe::V, {Read, Read, Read, Read, Write}}};
  Emitter e("vmrgsort4");
  e.requireType(type, kFloats);
  e.requireRange("a number of lists", std::ssize(lists), 2, 4);
  e.requireRange("a number of repeats", repeats, 0, kMaxRepeats);
  e.requireAligned(inUB(to));
  int64_t total = 0;
  for (SortedList list : lists) {
    e.requireAligned(inUB(list.address), sizeof(Scored));
    e.requireRange("a length", list.length, 0, 65535);
    total += list.length;
  }
  e.repeats = ceilDiv(repeats * total * width(type), kRepeat);
  for (int64_t offset = 0; offset < repeats * total; offset += total) {
    Operand operands[5];
    size_t inputs = 0;
    for (SortedList list : lists) {
      if (list.length > 0)
        operands[inputs++] = operandAt(inUB(list.address), Type::I64, {{list.length, 1}}, offset);
    }
    operands[inputs] = operandAt(inUB(to), Type::I64, {{total, 1}}, offset);
    e.emit(forms[inputs - 1], {operands, inputs + 1}, {static_cast<int64_t>(type)});
  }
}

} // namespace tilenpu::isa
