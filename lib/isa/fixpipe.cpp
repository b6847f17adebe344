// The way out of L0C, which holds a matrix as strips of 16 columns.
#include "data/dense.h"
#include "data/rounding.h"
#include "isa/copies.h"
#include "ops/elementwise.h"

namespace tilenpu::isa {
namespace {

using enum Role;

constexpr int64_t kLanes = kFractalRows;

struct Quantizer {
  int64_t word;

  /// The scale has ten bits of mantissa.
  float scale() const { return std::bit_cast<float>(static_cast<uint32_t>(word) & ~0x1fffu); }
  int shift() const { return word >> 36 & 1 ? (word >> 32 & 15) + 1 : 0; }
  double offset() const { return word << 18 >> 55; }
  bool isSigned() const { return word >> 46 & 1; }

  double operator()(double sum, Type from, Type to) const {
    if (shift() > 0 && !isFloat(from))
      sum = std::clamp(std::floor(std::ldexp(sum, -shift())), -32768.0, 32767.0);
    double scaled = static_cast<float>(sum) * scale();
    if (isFloat(to))
      return std::clamp(scaled, -formatOf(to).largest, formatOf(to).largest);
    double rounded = scaled == scaled ? std::rint(std::clamp(scaled, -256.0, 255.0)) + offset() : 0;
    return isSigned() ? std::clamp(rounded, -128.0, 127.0) : std::clamp(rounded, 0.0, 255.0);
  }
};

/// Inputs: the sums, and a word for each. Parameters: whether to apply ReLU, whether to quantise,
/// and the Operation that combines the results into GM, if any does.
void drainLanes(Core& core, const Instruction& instruction) {
  const Operand &in = instruction.in(), &out = instruction.out();
  const double* sums = read<double>(in);
  const int64_t* words = read<int64_t>(instruction.in(1));
  int64_t count = out.count();
  auto* results = scratch<double>(count);
  for (int64_t i = 0; i < count; ++i) {
    double sum = instruction.parameters[0] && !(sums[i] > 0) ? 0 : sums[i];
    results[i] = instruction.parameters[1] ? Quantizer{words[i]}(sum, in.type, out.type) : sum;
  }
  auto writeTo = [&](const View& view) {
    if (isFloat(view.type))
      return write(view, results);
    write(view, read<int64_t>(View::dense(results, Type::F64, view)));
  };
  const auto* combine = reinterpret_cast<const Operation*>(instruction.parameters[2]);
  if (!combine)
    return writeTo(out);
  Instruction store = instruction;
  static_cast<View&>(store.in()) =
      View::dense(scratchBytes(count * width(out.type)), out.type, out);
  writeTo(store.in());
  combine->execute(core, store);
}

/// Columns that have the same layout: `count` times, `parts` times `lanes` of them.
struct Columns {
  int64_t first, count, parts, lanes;
  int64_t toOffset, toRow, toNext, toPart; ///< Where they go, in elements.
};

/// The columns that fill their strips, and then the rest.
std::array<Columns, 2> columnsOf(const Drain& drain, Type toType) {
  int64_t strip = drain.toStride * kBlock / width(toType), all = drain.columns;
  if (drain.toRowMajor)
    return {{{0, all / kLanes, 1, kLanes, 0, drain.toStride, kLanes, 0},
             {all & -kLanes, 1, 1, all % kLanes, all & -kLanes, drain.toStride, 0, 0}}};
  if (drain.splitsChannels)
    return {
        {{0, all / kLanes, 2, 8, 0, 8, 2 * strip, strip},
         {all & -kLanes, 1, ceilDiv(all % kLanes, 8), 8, all / kLanes * 2 * strip, 8, 0, strip}}};
  int64_t strips = ceilDiv(all, kLanes);
  if (width(toType) > 1)
    return {{{0, strips, 1, kLanes, 0, kLanes, strip, 0}, {}}};
  return {{{0, strips / 2, 2, kLanes, 0, 2 * kLanes, strip, kLanes},
           {(strips & -2) * kLanes, strips % 2, 1, kLanes, strips / 2 * strip, kLanes, 0, 0}}};
}

} // namespace

void fixpipe(Type toType, Type fromType, Pointer to, int64_t from, const Drain& drain) {
  constexpr Operation general{"fixpipe", drainLanes, nullptr, propagateByLane};
  static const Form plain(findOperation("fixpipe"), Pipe::FIX, {Read, Write});
  static const Form writing(general, Pipe::FIX, {Read, Read, Write});
  static const Form combining(general, Pipe::FIX, {Read, Read, Atomic});
  Emitter e(to.space == Space::GM ? "copy_matrix_cc_to_gm" : "copy_matrix_cc_to_cbuf");
  e.requireType(fromType, kTypes<Type::F32, Type::I32>);
  e.requireRange("a number of columns", drain.columns, 0, 4095);
  e.requireRange("a number of rows", drain.rows, 0, drain.toRowMajor ? 8192 : 65535);
  e.requireRange("a stride in L0C", drain.fromStride, 0, 65535);
  e.requireRange("a stride of results", drain.toStride, drain.rows > 1, UINT32_MAX);
  Pointer sums{Space::L0C, from};
  e.requireAligned(sums, 64);
  e.requireAligned(to, to.space == Space::GM ? 1 : kBlock);
  std::optional<Type> atomic = to.space == Space::GM ? atomicType(e) : std::nullopt;
  if (atomic && *atomic != toType)
    e.refuse("an atomic operation on another type than that of its results");
  bool quantizes = drain.quantizing != Drain::Quantizing::No;
  int64_t pitch = drain.fromStride * kLanes;
  if (drain.toRowMajor && !quantizes && !atomic)
    return e.emit(plain,
                  {operandAt(sums, fromType, {{1, pitch}, {1, 0}, {1, kLanes}, {kLanes, 1}}),
                   operandAt(to, toType, {{drain.rows, drain.toStride}, {drain.columns, 1}})},
                  {drain.relu, 0});
  auto combine = reinterpret_cast<int64_t>(atomic ? &atomicOn(e, Pipe::FIX).operation : nullptr);
  for (Columns c : columnsOf(drain, toType)) {
    auto shaped = [&](Pointer start, Type type, int64_t row, int64_t next, int64_t part,
                      int64_t offset) {
      return operandAt(start, type,
                       {{drain.rows, row}, {c.count, next}, {c.parts, part}, {c.lanes, 1}}, offset);
    };
    int64_t breadth = c.parts * c.lanes;
    e.emit(atomic ? combining : writing,
           {shaped(sums, fromType, kLanes, breadth / kLanes * pitch,
                   c.lanes == kLanes ? pitch : c.lanes, c.first / kLanes * pitch),
            drain.quantizing == Drain::Quantizing::ByColumn
                ? shaped(drain.words, Type::I64, 0, breadth, c.lanes, c.first)
                : immediate({drain.word}, Type::I64),
            shaped(to, toType, c.toRow, c.toNext, c.toPart, c.toOffset)},
           {drain.relu, quantizes, combine});
  }
}

void loadFixpipeBuffer(int64_t to, int64_t from, Bursts bursts) {
  constexpr int64_t kUnit = 128;
  Emitter e("copy_cbuf_to_fbuf");
  e.requireAligned({Space::Registers, to}, kUnit);
  e.requireAligned(inL1(from));
  Axis bytes{bursts.length * kUnit, 1};
  e.emit(copyOn(Pipe::FIX),
         {operandAt(inL1(from), Type::U8,
                    {{bursts.count, bytes.size + bursts.fromGap * kBlock}, bytes}),
          operandAt(kFixpipeBuffer + to, Type::U8,
                    {{bursts.count, bytes.size + bursts.toGap * kUnit}, bytes})});
}

} // namespace tilenpu::isa
