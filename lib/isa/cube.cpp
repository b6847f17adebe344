// The cube's instructions. A fractal is 16 rows of one block. L0A holds a matrix as rows of
// fractals, each row-major. L0B holds it as rows of fractals that are each column-major, and L0C as
// strips of 16 columns.
#include "ops/cube.h"
#include "data/dense.h"
#include "isa/copies.h"
#include "isa/lanes.h"
#include "ops/library.h"

namespace tilenpu::isa {
namespace {

using enum Role;

Emitter loadOf(const char* mnemonic, Pointer to, int64_t from) {
  Emitter e(mnemonic);
  if (to.space != Space::L0A && to.space != Space::L0B)
    e.refuse(text("no path from L1 to ", nameOf(to.space)));
  e.requireAligned(to, kFractal);
  e.requireAligned(inL1(from));
  return e;
}

void requireFractals(const Emitter& e, Fractals fractals) {
  e.requireRange("a number of repeats", fractals.repeats, 0, kMaxRepeats);
  for (int64_t number : {fractals.first, fractals.fromStride, fractals.toGap})
    e.requireRange("an index, a stride or a gap", number, 0, 65535);
}

void emitLoad(Emitter& e, const Operand& from, const Operand& to) {
  Operand both[] = {from, to};
  joinAxes(both);
  e.emit(copyOn(from.space == Space::GM ? Pipe::MTE2 : Pipe::MTE1), both);
}

// A record of a product has A and the transpose of B as [fractal][row][fractal][lane], perhaps the
// bias, and the sums as [row][strip][lane]. Its parameter is k.

/// The sums before the product is added, in row-major order.
template <typename T>
T* startingSums(const Instruction& instruction) {
  const Operand& out = instruction.out();
  T* sums = scratch<T>(out.count());
  View dense = View::dense(sums, out.type, out);
  if (out.role == Update)
    copy(dense, out);
  else if (instruction.site->inputs > 2)
    copy(dense, instruction.in(2));
  else
    std::fill_n(sums, out.count(), 0);
  return sums;
}

int64_t pitchOf(const View& factor) { return factor.axes[2].size * factor.axes[3].size; }

void multiplyFractals(Core&, const Instruction& instruction) {
  const Operand &a = instruction.in(0), &b = instruction.in(1), &out = instruction.out();
  int64_t m = out.axes[0].size, n = out.count() / m, k = instruction.parameters[0];
  Factors factors{read<float>(a), pitchOf(a), false, read<float>(b), pitchOf(b), true, m, n, k};
  if (isFloat(out.type)) {
    auto* sums = startingSums<float>(instruction);
    addProduct(factors, sums, n);
    scatter(out, sums);
  } else {
    auto* sums = startingSums<int32_t>(instruction);
    addProduct(factors, sums, n);
    scatter(out, sums);
  }
}

/// A sum is uninitialised if its row of A, its column of B or what it is added to is.
void propagateProduct(Core&, const Instruction&, const Instruction& shadow) {
  int64_t m = shadow.out().axes[0].size, n = shadow.out().count() / m, k = shadow.parameters[0];
  auto linesOf = [&](const View& factor, int64_t count) {
    int32_t* lanes = undefinedLanes(factor);
    for (int64_t i = 0, pitch = pitchOf(factor); i < count; ++i)
      lanes[i] = *std::min_element(lanes + i * pitch, lanes + i * pitch + k);
    return lanes;
  };
  const int32_t *rows = linesOf(shadow.in(0), m), *columns = linesOf(shadow.in(1), n);
  auto* sums = startingSums<int32_t>(shadow);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j)
      sums[i * n + j] |= rows[i] | columns[j];
  }
  scatter(shadow.out(), sums);
}

} // namespace

void loadFractals(Type type, Pointer to, Pointer from, Fractals fractals, bool transpose) {
  const char* mnemonic = "a load of fractals";
  Emitter e = from.space == Space::GM ? Emitter(mnemonic) : loadOf(mnemonic, to, from.address);
  if (from.space == Space::GM && transpose)
    e.refuse("a transposition from GM");
  e.requireAligned(to);
  e.requireType(type, transpose ? kOf16Bits : kOf8Bits | kOf16Bits | kOf32Bits);
  requireFractals(e, fractals);
  int64_t size = kFractal / width(type), lanes = size / kFractalRows;
  emitLoad(
      e,
      operandAt(from, type,
                {{fractals.repeats, fractals.fromStride * size},
                 {kFractalRows, transpose ? 1 : lanes},
                 {lanes, transpose ? lanes : 1}},
                fractals.first * size),
      operandAt(
          to, type,
          {{fractals.repeats, (1 + fractals.toGap) * size}, {kFractalRows, lanes}, {lanes, 1}}));
}

void loadSquares(Type type, Pointer to, int64_t from, Fractals fractals, int64_t halfGap) {
  Emitter e = loadOf("a transposing load of fractals", to, from);
  e.requireType(type, kOf8Bits | kOf32Bits);
  requireFractals(e, fractals);
  e.requireRange("a gap", halfGap, 0, 65535);
  int64_t size = kFractal / width(type), lanes = size / kFractalRows;
  Axis squares{fractals.repeats, fractals.fromStride * 2 * size};
  Axis results{fractals.repeats, (1 + fractals.toGap) * size}, halves{2, (1 + halfGap) * size};
  Pointer first = inL1(from + fractals.first * 2 * kFractal);
  // The two fractals of bytes are one above the other, and those of 32 bits side by side.
  if (width(type) == 1)
    emitLoad(
        e, operandAt(first, type, {squares, {2, kFractalRows}, {kFractalRows, 1}, {lanes, lanes}}),
        operandAt(to, type, {results, halves, {kFractalRows, lanes}, {lanes, 1}}));
  else
    emitLoad(
        e,
        operandAt(first, type,
                  {squares, {2, lanes * lanes}, {2, size}, {lanes, 1}, {lanes, lanes}}),
        operandAt(to, type, {results, halves, {2, lanes * lanes}, {lanes, lanes}, {lanes, 1}}));
}

void loadWindow(Type type, Pointer to, int64_t from, const Window& window) {
  Emitter e = loadOf("img2colv2", to, from);
  bool keepsRows = to.space == Space::L0A && !window.transpose;
  e.requireType(type, kOf16Bits | kOf32Bits | (keepsRows ? kOf8Bits : 0));
  int64_t size = kFractal / width(type), lanes = size / kFractalRows;
  e.requireRange("a number of positions", window.positions, 0, 32767);
  e.requireRange("a first row", window.firstRow, 0, 65535);
  e.requireRange("a number of rows", window.rows, 0, 65535);
  e.requireRange("a number of channels", window.channels, 0, 65535);
  e.requireRange("a first column", window.firstColumn, 0, window.channels);
  e.requireRange("a number of columns", window.columns, 0, window.channels - window.firstColumn);
  if (window.firstColumn % lanes != 0)
    e.refuse("a first column inside a block", FaultKind::Misaligned);
  int64_t rows = roundUp(window.rows, kFractalRows), strips = ceilDiv(window.columns, lanes);
  // What lies past the last position is padding, which no result may depend on.
  int64_t present =
      std::clamp<int64_t>(roundUp(window.positions - window.firstRow, kFractalRows), 0, rows);
  int64_t strip = window.positions * lanes;
  e.repeats = rows / kFractalRows * strips;
  Pointer first =
      inL1(from + (window.firstColumn / lanes * window.positions + window.firstRow) * kBlock);
  if (keepsRows)
    return emitLoad(
        e, operandAt(first, type, {{present / kFractalRows, size}, {strips, strip}, {size, 1}}),
        operandAt(to, type, {{present / kFractalRows, strips * size}, {strips, size}, {size, 1}}));
  // The rows of the source run along k.
  int64_t depth = rows / lanes, breadth = ceilDiv(window.columns, kFractalRows),
          parts = kFractalRows / lanes;
  int64_t alongK = to.space == Space::L0A ? size : breadth * size;
  int64_t across = to.space == Space::L0A ? depth * size : size;
  for (int64_t part = 0; part < parts; ++part) {
    int64_t count = ceilDiv(strips - part, parts), blocks = present / lanes;
    emitLoad(
        e,
        operandAt(first, type,
                  {{count, parts * strip}, {blocks, lanes * lanes}, {lanes, 1}, {lanes, lanes}},
                  part * strip),
        operandAt(to, type, {{count, across}, {blocks, alongK}, {lanes, lanes}, {lanes, 1}},
                  part * lanes * lanes));
  }
}

void loadBias(int64_t to, int64_t from, Bursts bursts, bool widensHalves) {
  static const Form widening("vcast", Pipe::MTE1, {Read, Write});
  Emitter e("copy_cbuf_to_bt");
  constexpr int64_t kUnit = 64;
  Pointer table{Space::BiasTable, to};
  e.requireAligned(table, kUnit);
  e.requireAligned(inL1(from));
  e.requireRange("a number of bursts", bursts.count, 0, 4095);
  for (int64_t number : {bursts.length, bursts.fromGap, bursts.toGap})
    e.requireRange("a length or a gap", number, 0, 65535);
  Type type = widensHalves ? Type::F16 : Type::F32;
  int64_t count = bursts.length * kUnit / width(type);
  e.emit(
      widensHalves ? widening : copyOn(Pipe::MTE1),
      {operandAt(inL1(from), type,
                 {{bursts.count, count + bursts.fromGap * kBlock / width(type)}, {count, 1}}),
       operandAt(table, Type::F32, {{bursts.count, count + bursts.toGap * kUnit / 4}, {count, 1}})},
      {static_cast<int64_t>(Rounding::NearestEven)});
}

void multiply(Type type, int64_t l0c, int64_t l0a, int64_t l0b, const Product& product) {
  constexpr Operation mad{"mad", multiplyFractals, nullptr, propagateProduct};
  static const Form forms[] = {{mad, Pipe::M, {Read, Read, Update}},
                               {mad, Pipe::M, {Read, Read, Write}},
                               {mad, Pipe::M, {Read, Read, Read, Write}}};
  Emitter e("mad");
  e.requireType(type, kFloats | kTypes<Type::BF16, Type::I8>);
  for (int64_t extent : {product.m, product.k, product.n})
    e.requireRange("an m, k or n", extent, 0, 4095);
  Pointer a{Space::L0A, l0a}, b{Space::L0B, l0b}, c{Space::L0C, l0c};
  Pointer bias{Space::BiasTable, product.bias};
  e.requireAligned(a, kFractal);
  e.requireAligned(b, kFractal);
  e.requireAligned(c, kFractal);
  e.requireAligned(bias, 64);
  Type sum = isFloat(type) ? Type::F32 : Type::I32;
  int64_t size = kFractal / width(type), lanes = size / kFractalRows,
          depth = ceilDiv(product.k, lanes);
  int64_t stored = product.alignsK ? ceilDiv(roundUp(product.k, kFractalRows), lanes) : depth;
  int64_t tall = ceilDiv(product.m, kFractalRows), strips = ceilDiv(product.n, kFractalRows);
  Axis row{kFractalRows, lanes}, lane{lanes, 1};
  // A single row is a plain vector.
  Operand operands[] = {
      product.m == 1 ? operandAt(a, type, {{1, 0}, {1, 0}, {depth, lanes}, lane})
                     : operandAt(a, type, {{tall, stored * size}, row, {depth, size}, lane}),
      operandAt(b, type, {{strips, size}, row, {depth, strips * size}, lane}),
      operandAt(bias, sum, {{product.m, 0}, {strips, kFractalRows}, {kFractalRows, 1}}),
      operandAt(c, sum,
                {{product.m, kFractalRows},
                 {strips, tall * kFractalRows * kFractalRows},
                 {kFractalRows, 1}})};
  const Form& form = forms[static_cast<int>(product.start)];
  operands[form.roles.size() - 1] = operands[3];
  e.emit(form, {operands, form.roles.size()}, {product.k});
}

} // namespace tilenpu::isa
