// Vector instructions that work lane by lane. The built-in ops do their arithmetic.
#include "data/dense.h"
#include "isa/lanes.h"
#include "ops/library.h"

#include <cstring>

namespace tilenpu::isa {
namespace {

using enum Role;

constexpr uint32_t kSigned = kTypes<Type::I16, Type::I32>;
constexpr uint32_t kIntegers = kSigned | kTypes<Type::U16, Type::U32>;
constexpr uint32_t kBitwise = kTypes<Type::I16, Type::U16>;

struct Entry {
  const char* mnemonic;
  uint32_t types;
  Form form;
};

/// Packed masks go through these, so a shadow must be exact to the bit. An initialised bit that is
/// `Decisive` settles the result.
template <bool Decisive>
void propagateBits(Core&, const Instruction& values, const Instruction& shadow) {
  const int32_t *left = read<int32_t>(values.in(0)), *right = read<int32_t>(values.in(1));
  const int32_t *leftUnknown = read<int32_t>(shadow.in(0)),
                *rightUnknown = read<int32_t>(shadow.in(1));
  int64_t count = shadow.out().count();
  auto* unknown = scratch<int32_t>(count);
  auto isOpen = [](int32_t bits, int32_t unknown) { return unknown | (Decisive ? ~bits : bits); };
  for (int64_t i = 0; i < count; ++i)
    unknown[i] = (leftUnknown[i] | rightUnknown[i]) & isOpen(left[i], leftUnknown[i]) &
                 isOpen(right[i], rightUnknown[i]);
  write(shadow.out(), unknown);
}

void keepShadows(Core&, const Instruction&, const Instruction& shadow) {
  copy(shadow.out(), shadow.in());
}

Entry entry(const char* mnemonic, const char* operation, uint32_t types, int inputs,
            decltype(Operation::propagate) propagate = nullptr) {
  Form form = inputs == 1 ? Form(operation, Pipe::V, {Read, Write})
                          : Form(operation, Pipe::V, {Read, Read, Write});
  if (propagate)
    form.operation.propagate = propagate;
  return {mnemonic, types, form};
}

const Entry& entryOf(Unary op) {
  static const Entry entries[] = {
      entry("vabs", "vabs", kFloats, 1),
      entry("vrelu", "vrelu", kFloats | kTypes<Type::I32>, 1),
      entry("vexp", "vexp", kFloats, 1),
      entry("vln", "vln", kFloats, 1),
      entry("vsqrt", "vsqrt", kFloats, 1),
      entry("vrsqrt", "vrsqrt", kFloats, 1),
      entry("vrec", "vrec", kFloats, 1),
      entry("vnot", "vnot", kBitwise, 1, keepShadows),
      entry("vcopy", "vbrc", kOf16Bits | kOf32Bits, 1),
  };
  return entries[static_cast<int>(op)];
}

const Entry& entryOf(Binary op) {
  static const Entry entries[] = {
      entry("vadd", "vadd", kFloats | kSigned, 2),
      entry("vsub", "vsub", kFloats | kSigned, 2),
      entry("vmul", "vmul", kFloats | kSigned, 2),
      entry("vdiv", "vdiv", kFloats, 2),
      entry("vmax", "vmax", kFloats | kSigned, 2),
      entry("vmin", "vmin", kFloats | kSigned, 2),
      entry("vand", "vand", kBitwise, 2, propagateBits<false>),
      entry("vor", "vor", kBitwise, 2, propagateBits<true>),
      entry("vshl", "vshl", kIntegers, 2),
      entry("vshr", "vshr", kIntegers, 2),
  };
  return entries[static_cast<int>(op)];
}

const Entry& entryOf(Comparison op) {
  static const Entry entries[] = {
      entry("vcmpv_eq", "vcmp_eq", kFloats | kTypes<Type::I32>, 2),
      entry("vcmpv_ne", "vcmp_ne", kFloats, 2),
      entry("vcmpv_lt", "vcmp_lt", kFloats, 2),
      entry("vcmpv_le", "vcmp_le", kFloats, 2),
      entry("vcmpv_gt", "vcmp_gt", kFloats, 2),
      entry("vcmpv_ge", "vcmp_ge", kFloats, 2),
  };
  return entries[static_cast<int>(op)];
}

Emitter emitterFor(const Entry& entry, Type type) {
  Emitter emitter(entry.mnemonic);
  emitter.requireType(type, entry.types);
  return emitter;
}

void emitComparison(Emitter& emitter, const Form& form, int64_t to, const Stream& left,
                    const Stream& right, int64_t repeats) {
  int64_t lanes = kRepeat / width(left.start.type);
  emitter.requireAligned(inUB(to));
  auto active = activeRepeats(emitter, lanes, repeats);
  if (!emitter.core.isa.counts())
    active[0] = {0, repeats, firstLanes(lanes)};
  Stream bits = Stream::packed(inUB(to), Type::I1, lanes);
  emitLanes(emitter, form, {left, right, bits}, lanes, active);
  // A repeat writes all of its bits.
  Repeats rest{active[1].first, active[1].count, firstLanes(lanes) & ~active[1].mask};
  emitLanes(emitter, entryOf(Unary::Copy).form, {Stream::uniform(immediate({0}, Type::I1)), bits},
            lanes, {{{0, 0, 0}, rest}});
}

void copyRows(Emitter& e, const Stream& to, const Stream& from, int64_t repeats) {
  auto count = static_cast<int64_t>(e.core.isa.mask[0]);
  e.requireRange("a count", count, 0, UINT32_MAX);
  e.requireRange("a number of repeats", repeats, 0, kMaxRepeats);
  e.repeats = repeats * ceilDiv(count, 8 * to.perBlock);
  auto emit = [&](int64_t first, int64_t blocks, int64_t lanes) {
    Operand both[] = {from.start, to.start};
    for (const Stream* stream : {&from, &to}) {
      Operand& operand = both[stream == &to];
      operand.offset += stream->offsetOf(first);
      operand.setAxes({{repeats, stream->repeatStride}, {blocks, stream->blockStride}, {lanes, 1}});
    }
    joinAxes(both);
    e.emit(entryOf(Unary::Copy).form, both);
  };
  int64_t rest = count % to.perBlock;
  emit(0, count / to.perBlock, to.perBlock);
  emit(count - rest, 1, rest);
}

/// The compare mask is written on pipe V, so the address in it is known only now.
void findSelectionBits(Instruction& instruction) {
  const Buffer& registers = Core::current().buffers[static_cast<int>(Space::Registers)];
  uint32_t address = 0;
  if (registers.size() > 0)
    std::memcpy(&address, registers.data() + kCompareMask.address, sizeof address);
  instruction.in().address = address & -kBlock;
  instruction.in().offset += address % kBlock * 8;
}

bool canConvert(Type to, Type from) {
  using enum Type;
  constexpr std::pair<Type, uint32_t> targets[] = {
      {F32, kTypes<F32, F16, BF16, I16, I32, I64>},
      {F16, kTypes<F32, I8, U8, I16, I32>},
      {BF16, kTypes<F32, I32>},
      {I8, kTypes<F16>},
      {U8, kTypes<F16>},
      {I16, kTypes<F16, F32>},
      {I32, kTypes<F32, I16, I64>},
      {I64, kTypes<F32, I32>},
  };
  return std::ranges::any_of(targets, [&](auto row) {
    return row.first == from && row.second >> static_cast<int>(to) & 1;
  });
}

} // namespace

void unary(Unary op, Type type, Strided to, Strided from, int64_t repeats) {
  Emitter e = emitterFor(entryOf(op), type);
  if (op == Unary::Copy && e.core.isa.counts())
    return copyRows(e, Stream::of(e, to, type, kWide), Stream::of(e, from, type, kWide), repeats);
  emitMasked(e, entryOf(op).form, type,
             {Stream::of(e, from, type, kWide), Stream::of(e, to, type, kWide)}, repeats);
}

void binary(Binary op, Type type, Strided to, Strided left, Strided right, int64_t repeats) {
  Emitter e = emitterFor(entryOf(op), type);
  if (op >= Binary::ShiftLeft)
    e.refuse("a second operand that is not a scalar");
  type = op >= Binary::And ? bitsOf(type) : type;
  emitMasked(e, entryOf(op).form, type,
             {Stream::of(e, left, type, kNarrow), Stream::of(e, right, type, kNarrow),
              Stream::of(e, to, type, kNarrow)},
             repeats);
}

void binaryScalar(Binary op, Type type, Strided to, Strided left, Scalar right, int64_t repeats) {
  Emitter e = emitterFor(entryOf(op), type);
  if (op == Binary::Sub || op == Binary::Div || op == Binary::And || op == Binary::Or)
    e.refuse("a scalar operand");
  type = op == Binary::ShiftLeft ? bitsOf(type) : type;
  emitMasked(e, entryOf(op).form, type,
             {Stream::of(e, left, type, kWide), Stream::uniform(immediate(right, type)),
              Stream::of(e, to, type, kWide)},
             repeats);
}

void duplicate(Type type, Strided to, Scalar value, int64_t repeats) {
  Emitter e("vector_dup");
  e.requireType(type, kOf16Bits | kOf32Bits);
  emitMasked(e, entryOf(Unary::Copy).form, type,
             {Stream::uniform(immediate(value, type)), Stream::of(e, to, type, kWide)}, repeats);
}

void convert(Type toType, Type fromType, Rounding mode, Strided to, Strided from, int64_t repeats) {
  static const Form form("vcast", Pipe::V, {Read, Write});
  Emitter e("vconv");
  if (!canConvert(toType, fromType))
    e.refuse("a pair of types that it does not convert");
  if (e.core.isa.control & State::kCastsWrap && !isFloat(toType) && !isFloat(fromType))
    mode = Rounding::TruncateAndWrap;
  emitMasked(e, form, width(toType) > width(fromType) ? toType : fromType,
             {Stream::of(e, from, fromType, kWide), Stream::of(e, to, toType, kWide)}, repeats,
             static_cast<int64_t>(mode));
}

void compare(Comparison op, Type type, int64_t to, Strided left, Strided right, int64_t repeats,
             int64_t wanted) {
  Emitter e = emitterFor(entryOf(op), type);
  e.wanted = wanted;
  emitComparison(e, entryOf(op).form, to, Stream::of(e, left, type, kNarrow),
                 Stream::of(e, right, type, kNarrow), repeats);
}

void compareScalar(Comparison op, Type type, int64_t to, Strided left, Scalar right,
                   int64_t repeats, int64_t wanted) {
  Emitter e = emitterFor(entryOf(op), type);
  e.wanted = wanted;
  emitComparison(e, entryOf(op).form, to, Stream::of(e, left, type, kWide),
                 Stream::uniform(immediate(right, type)), repeats);
}

void compareToMask(Comparison op, Type type, Strided left, Strided right) {
  Emitter e = emitterFor(entryOf(op), type);
  int64_t lanes = kRepeat / width(type);
  Operand rest = operandAt(kCompareMask + lanes / 8, Type::U8, {{16 - lanes / 8, 1}});
  emitLanes(e, entryOf(op).form,
            {Stream::of(e, left, type, kNarrow), Stream::of(e, right, type, kNarrow),
             Stream::packed(kCompareMask, Type::I1, lanes)},
            lanes, {{{0, 1, firstLanes(lanes)}, {0, 0, 0}}});
  e.emit(entryOf(Unary::Copy).form, {immediate({0}, Type::U8), rest});
}

void getCompareMask(int64_t to) {
  Emitter e("get_cmpmask");
  e.requireAligned(inUB(to));
  e.emit(entryOf(Unary::Copy).form,
         {operandAt(kCompareMask, Type::U8, {{16, 1}}), operandAt(inUB(to), Type::U8, {{16, 1}})});
}

void setCompareMask(int64_t from) {
  Emitter e("set_cmpmask");
  e.requireAligned(inUB(from));
  e.emit(entryOf(Unary::Copy).form, {operandAt(inUB(from), Type::U8, {{16, 1}}),
                                     operandAt(kCompareMask, Type::U8, {{16, 1}})});
}

void select(Selection mode, Type type, Strided to, Strided yes, Strided no, int64_t repeats) {
  static const Form direct("vsel", Pipe::V, {Read, Read, Read, Write});
  static const Form indirect = [] {
    Operation operation = findOperation("vsel");
    operation.shape = findSelectionBits;
    return Form(operation, Pipe::V, {Read, Read, Read, Write});
  }();
  Emitter e("vsel");
  e.requireType(type, kFloats);
  type = bitsOf(type);
  int64_t lanes = kRepeat / width(type);
  Stream second = Stream::of(e, no, type, kNarrow);
  Stream bits =
      Stream::packed(inUB(mode == Selection::AgainstScalar ? no.address : 0), Type::I1, lanes);
  if (mode == Selection::ByRegister)
    bits = Stream::packed(kCompareMask, Type::I1, 0);
  if (mode == Selection::AgainstScalar)
    second = Stream::uniform(operandAt(kCompareMask, type, {}));
  emitMasked(e, mode == Selection::ByAddress ? indirect : direct, type,
             {bits, Stream::of(e, yes, type, kNarrow), second, Stream::of(e, to, type, kNarrow)},
             repeats);
}

} // namespace tilenpu::isa
