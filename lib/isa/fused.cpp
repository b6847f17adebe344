// Vector instructions that do more than one step for each lane.
#include "data/dense.h"
#include "data/float16.h"
#include "data/rounding.h"
#include "isa/lanes.h"
#include "ops/cast.h"
#include "ops/elementwise.h"

namespace tilenpu::isa {
namespace {

using enum Role;

double relu(double value) { return value < 0 ? 0 : value; }

double compute(Fused op, double a, double b, double d) {
  switch (op) {
  case Fused::MulAddDst:
    return a * b + d;
  case Fused::MulDstAdd:
    return a * d + b;
  case Fused::MulDstAddRelu:
    return relu(a * d + b);
  case Fused::AddRelu:
    return relu(a + b);
  case Fused::SubRelu:
    return relu(a - b);
  case Fused::Mul:
    return a * b;
  default:
    return a < 0 ? a * b : a;
  }
}

/// Its last input is the old result, if it needs that. Parameter: the Fused.
void fuseLanes(Core&, const Instruction& instruction) {
  auto op = static_cast<Fused>(instruction.parameters[0]);
  const double *a = read<double>(instruction.in(0)), *b = read<double>(instruction.in(1));
  const double* d = instruction.site->inputs > 2 ? read<double>(instruction.in(2)) : a;
  const Operand& out = instruction.out();
  auto* results = scratch<double>(out.count());
  for (int64_t i = 0, count = out.count(); i < count; ++i)
    results[i] = compute(op, a[i], b[i], d[i]);
  cast(out, View::dense(results, Type::F64, out), Rounding::NearestEven);
}

Emitter emitterFor(Fused op, Type toType, Type fromType) {
  constexpr const char* mnemonics[] = {"vmla",     "vmadd",    "vmaddrelu", "vaddrelu",
                                       "vsubrelu", "vmulconv", "vlrelu"};
  Emitter e(mnemonics[static_cast<int>(op)]);
  bool isLinear = op == Fused::AddRelu || op == Fused::SubRelu;
  e.requireType(fromType, kFloats | (isLinear           ? kTypes<Type::I16>
                                     : op == Fused::Mul ? kTypes<Type::I32>
                                                        : 0));
  e.requireType(toType,
                kFloats | (isLinear || op == Fused::Mul ? kOf8Bits | kTypes<Type::I16> : 0));
  return e;
}

void emitFused(Emitter& e, Fused op, const Stream& to, const Stream& a, const Stream& b,
               int64_t repeats) {
  // They cost what a multiplication does.
  constexpr Operation fuse{"vmul_fused", fuseLanes, nullptr, propagateByLane};
  static const Form updating(fuse, Pipe::V, {Read, Read, Read, Write});
  static const Form writing(fuse, Pipe::V, {Read, Read, Write});
  Type widest = width(to.start.type) > width(a.start.type) ? to.start.type : a.start.type;
  if (op < Fused::AddRelu)
    emitMasked(e, updating, widest, {a, b, to, to}, repeats, static_cast<int64_t>(op));
  else
    emitMasked(e, writing, widest, {a, b, to}, repeats, static_cast<int64_t>(op));
}

// A lane of these two is a pair of elements: 32 bits of f16, or one byte.

void packNibbles(Core&, const Instruction& instruction) {
  auto mode = static_cast<Rounding>(instruction.parameters[0]);
  auto nibbleOf = [&](uint16_t half) {
    float value = toInteger(fromF16(half), mode);
    return value == value ? static_cast<int32_t>(std::clamp(value, -8.0f, 7.0f)) & 15 : 0;
  };
  const int32_t* pairs = read<int32_t>(instruction.in());
  int64_t count = instruction.out().count();
  auto* bytes = scratch<int32_t>(count);
  for (int64_t i = 0; i < count; ++i)
    bytes[i] = nibbleOf(pairs[i]) | nibbleOf(pairs[i] >> 16) << 4;
  write(instruction.out(), bytes);
}

void unpackNibbles(Core&, const Instruction& instruction) {
  const int32_t* bytes = read<int32_t>(instruction.in());
  int64_t count = instruction.out().count();
  auto* pairs = scratch<int32_t>(count);
  for (int64_t i = 0; i < count; ++i)
    pairs[i] = toF16(bytes[i] << 28 >> 28) | toF16(bytes[i] >> 4) << 16;
  write(instruction.out(), pairs);
}

LaneMask pairsOf(const Emitter& e, LaneMask lanes) {
  LaneMask pairs = 0;
  for (int pair = 0; lanes != 0; ++pair, lanes >>= 2) {
    if ((lanes ^ lanes >> 1) & 1)
      e.refuse("a mask that splits a byte", FaultKind::Misaligned);
    pairs |= (lanes & 1) << pair;
  }
  return pairs;
}

} // namespace

void fused(Fused op, Type toType, Type fromType, Strided to, Strided a, Strided b,
           int64_t repeats) {
  Emitter e = emitterFor(op, toType, fromType);
  emitFused(e, op, Stream::of(e, to, toType, kNarrow), Stream::of(e, a, fromType, kNarrow),
            Stream::of(e, b, fromType, kNarrow), repeats);
}

void fusedScalar(Fused op, Type toType, Type fromType, Strided to, Strided a, Scalar b,
                 int64_t repeats) {
  Emitter e = emitterFor(op, toType, fromType);
  emitFused(e, op, Stream::of(e, to, toType, kWide), Stream::of(e, a, fromType, kWide),
            Stream::uniform(immediate(b, Type::F32)), repeats);
}

void convertNibbles(bool toNibbles, Rounding mode, Strided to, Strided from, int64_t repeats) {
  static const Form packing({"vcast_pack", packNibbles, nullptr, propagateByLane}, Pipe::V,
                            {Read, Write});
  static const Form unpacking({"vcast_unpack", unpackNibbles, nullptr, propagateByLane}, Pipe::V,
                              {Read, Write});
  Emitter e("vconv");
  auto active = activeRepeats(e, kRepeat / 2, repeats);
  for (Repeats& part : active)
    part.mask = pairsOf(e, part.mask);
  emitLanes(e, toNibbles ? packing : unpacking,
            {Stream::of(e, from, toNibbles ? Type::I32 : Type::I8, kWide),
             Stream::of(e, to, toNibbles ? Type::I8 : Type::I32, kWide)},
            kRepeat / 4, active, static_cast<int64_t>(mode));
}

} // namespace tilenpu::isa
