// The cube's data path: GM to L1 (nd2nz), L1 to L0A and L0B, the multiplication into L0C, and L0C
// to GM or UB (fixpipe).
//
// L1 and L0C hold a matrix as a 4-D array of fractals: [columns / c][rows / 16][16][c], where c is
// 32 bytes of elements in L1 and 16 elements in L0C. Each column of fractals is thus a row-major
// strip. Every `shape` here turns such an operand into the 3-D view [row][strip][c].
#include "ops/cube.h"

#include "data/dense.h"
#include "data/float8.h"
#include "data/geometry.h"
#include "machine/core.h"
#include "ops/combiners.h"
#include "ops/elementwise.h"

#include <cstring>

namespace tilenpu {
namespace {

enum Cblas { kRowMajor = 101, kNoTranspose = 111, kTranspose = 112 };
void (*sgemm)(int order, int transposeA, int transposeB, int m, int n, int k, float alpha,
              const float* a, int pitchA, const float* b, int pitchB, float beta, float* c,
              int pitchC);

int64_t rowsOf(const View& fractals) { return fractals.axes[1].size * fractals.axes[2].size; }
int64_t columnsOf(const View& fractals) { return fractals.axes[0].size * fractals.axes[3].size; }

/// Narrows a 4-D operand to the strips that hold `rows` by `columns` elements.
void toStrips(const Instruction& instruction, Operand& fractals, int64_t rows, int64_t columns) {
  requireShapes(instruction, fractals.rank == 4 && rows > 0 && columns > 0);
  Axis strip = fractals.axes[0], row = fractals.axes[2], lane = fractals.axes[3];
  fractals.setAxes({{rows, row.stride}, {ceilDiv(columns, lane.size), strip.stride}, lane});
}

int64_t pitchOf(const View& strips) { return strips.axes[1].size * strips.axes[2].size; }

/// Calls `visit(part of strips, part of matrix)` for the whole strips, then for a ragged last one.
template <typename Visit>
void pairUp(const View& strips, const View& matrix, Visit visit) {
  int64_t lanes = strips.last().size;
  Axis row = matrix.axes[0], column = matrix.axes[1];
  int64_t whole = column.size / lanes;
  View split = matrix;
  split.setAxes({row, {whole + 1, lanes * column.stride}, {lanes, column.stride}});
  visit(strips.slice(1, 0, whole), split.slice(1, 0, whole));
  if (int64_t rest = column.size % lanes)
    visit(strips.slice(1, whole, 1).slice(2, 0, rest), split.slice(1, whole, 1).slice(2, 0, rest));
}

void shapeNd2Nz(Instruction& instruction) {
  const View& matrix = instruction.in();
  requireShapes(instruction, matrix.rank == 2);
  toStrips(instruction, instruction.out(), matrix.axes[0].size, matrix.axes[1].size);
}

/// The rest of a ragged last strip becomes zero.
void nd2nz(Core&, const Instruction& instruction) {
  const View &matrix = instruction.in(), &strips = instruction.out();
  if (pitchOf(strips) != matrix.last().size)
    fill(strips.slice(1, strips.axes[1].size - 1, 1), 0);
  pairUp(strips, matrix, [](const View& to, const View& from) { copy(to, from); });
}

/// The parameters that all the steps of a multiplication share: the real m, k and n, the rows of
/// the accumulator, four switches, a word that is zero if any operand is empty, and for each of
/// A and B its Float8 format, or -1.
struct Product {
  int64_t m, k, n;
  bool transposeA, transposeB, initialize, hasBias;

  explicit Product(const Instruction& instruction) {
    const int64_t* words = instruction.parameters;
    // As on the chip, the real m only says whether there is work: all rows of L0C are computed,
    // and whole fractals of columns.
    bool hasWork = words[0] > 0 && words[1] > 0 && words[2] > 0 && words[8] != 0;
    auto bounded = [](int64_t size) { return std::min<int64_t>(size, 1 << 20); };
    m = hasWork ? bounded(words[3]) : 0;
    k = bounded(words[1]);
    n = roundUp(bounded(words[2]), kFractalRows);
    transposeA = words[4];
    transposeB = words[5];
    initialize = words[6];
    hasBias = words[7];
  }
};

enum Factor { A, B, Bias };

/// Whether the rows of a factor, as it is stored, run along k.
template <Factor F>
bool rowsAlongK(const Product& product) {
  return F == A ? product.transposeA : F == Bias || !product.transposeB;
}

template <Factor F>
void shapeStage(Instruction& instruction) {
  Product product(instruction);
  Operand& in = instruction.in();
  if (product.m == 0)
    return in.setAxes({{0, 0}});
  if (F == Bias)
    return in.setAxes({{1, 0}, {1, 0}, {std::min(product.n, in.count()), 1}});
  requireShapes(instruction, in.rank == 4);
  bool alongK = rowsAlongK<F>(product);
  int64_t other = std::min(F == A ? product.m : product.n, alongK ? columnsOf(in) : rowsOf(in));
  toStrips(instruction, in, alongK ? product.k : other, alongK ? other : product.k);
}

template <Factor F>
void stage(Core& core, const Instruction& instruction) {
  const View& strips = instruction.in();
  StagedMatrix& staged = core.staged[F].receive();
  staged.pitch = pitchOf(strips);
  staged.extent = rowsAlongK<F>(Product(instruction)) ? staged.pitch : strips.axes[0].size;
  int64_t count = strips.count(), format = F == Bias ? -1 : instruction.parameters[9 + F];
  float* values = staged.makeRoom(count);
  if (F == Bias && !isFloat(strips.type))
    std::memcpy(values, read<int32_t>(strips), count * sizeof(int32_t));
  else if (format >= 0)
    widenF8(values, static_cast<const uint8_t*>(gather(strips)), count,
            static_cast<Float8>(format));
  else if (isHalf(strips.type))
    widenHalves(strips.type, values, static_cast<const uint16_t*>(gather(strips)), count);
  else if (strips.type == Type::F32)
    copy(View::dense(values, Type::F32, strips), strips);
  else
    std::copy_n(read<float>(strips), count, values);
}

/// Runs before `stage`, and so marks the matrix that is about to be received.
template <Factor F>
void propagateStage(Core& core, const Instruction& values, const Instruction& shadow) {
  Product product(values);
  const View& strips = shadow.in();
  int64_t rows = strips.axes[0].size, pitch = pitchOf(strips);
  bool alongK = rowsAlongK<F>(product);
  const int32_t* lanes = undefinedLanes(strips);
  std::vector<int32_t>& undefined = core.staged[F].nextUndefined;
  undefined.assign(alongK ? pitch : rows, 0);
  for (int64_t row = 0; row < rows; ++row, lanes += pitch) {
    if (alongK)
      binaryLoop<BitOr>(undefined.data(), undefined.data(), lanes, pitch);
    else
      undefined[row] = *std::min_element(lanes, lanes + product.k);
  }
}

void shapeMultiply(Instruction& instruction) {
  Product product(instruction);
  Operand& accumulator = instruction.out();
  if (product.m == 0)
    return accumulator.setAxes({{0, 0}});
  requireShapes(instruction, accumulator.rank == 4);
  toStrips(instruction, accumulator, product.m, std::min(product.n, columnsOf(accumulator)));
  accumulator.role = product.initialize ? Role::Write : Role::Update;
}

/// What the products are added to, as a row-major matrix.
template <typename T>
T* startingSums(Core& core, const Product& product, const View& strips) {
  T* sums = scratch<T>(strips.count());
  if (!product.initialize) {
    copy(View::dense(sums, strips.type, strips), strips);
    return sums;
  }
  std::fill_n(sums, strips.count(), 0);
  if (product.hasBias) {
    const StagedMatrix& bias = core.staged[Bias].front();
    int64_t pitch = pitchOf(strips);
    Axis rows{product.m, pitch}, columns{std::min(pitch, bias.extent), 1};
    copy(View::of(sums, strips.type, {rows, columns}),
         View::of(bias.values(), strips.type, {{rows.size, 0}, columns}));
  }
  return sums;
}

void multiply(Core& core, const Instruction& instruction) {
  Product product(instruction);
  const View& strips = instruction.out();
  int64_t pitch = pitchOf(strips);
  requireShapes(instruction, width(strips.type) == 4);
  const StagedMatrix &a = core.staged[A].front(), &b = core.staged[B].front();
  Factors factors{a.values(),
                  a.pitch,
                  product.transposeA,
                  b.values(),
                  b.pitch,
                  product.transposeB,
                  std::min(product.m, a.extent),
                  std::min(pitch, b.extent),
                  product.k};
  auto addTo = [&](auto* sums) {
    addProduct(factors, sums, pitch);
    scatter(strips, sums);
  };
  if (isFloat(strips.type))
    addTo(startingSums<float>(core, product, strips));
  else
    addTo(startingSums<int32_t>(core, product, strips));
  for (int factor = A; factor <= (product.hasBias ? Bias : B); ++factor)
    core.staged[factor].pop();
}

/// A result is uninitialised if its row of A, its column of B or what it is added to is.
void propagateMultiply(Core& core, const Instruction& values, const Instruction& shadow) {
  Product product(values);
  const View& strips = shadow.out();
  if (product.initialize)
    fill(strips, 0);
  int64_t pitch = pitchOf(strips), lanes = strips.last().size;
  for (int factor = A; factor <= (product.hasBias && product.initialize ? Bias : B); ++factor) {
    const std::vector<int32_t>& undefined = core.staged[factor].front().undefined;
    for (int64_t i = 0; i < std::min(std::ssize(undefined), factor == A ? product.m : pitch); ++i) {
      if (undefined[i])
        fill(factor == A ? strips.slice(0, i, 1)
                         : strips.slice(1, i / lanes, 1).slice(2, i % lanes, 1),
             ~uint64_t{0});
    }
  }
}

/// Parameters: whether to apply ReLU, and the axis along which two outputs divide the matrix.
void shapeFixpipe(Instruction& instruction) {
  View matrix = instruction.out();
  requireShapes(instruction, matrix.rank == 2);
  bool byColumns = instruction.parameters[1];
  matrix.axes[byColumns].size *= instruction.site->outputs;
  toStrips(instruction, instruction.in(), matrix.axes[0].size, matrix.axes[1].size);
  if (byColumns)
    requireShapes(instruction, instruction.out().last().size % kFractalRows == 0);
}

/// As `pairUp`, for each output and its share of the input.
template <typename Visit>
void pairUpOutputs(const Instruction& instruction, Visit visit) {
  int axis = static_cast<int>(instruction.parameters[1]);
  int64_t share = instruction.in().axes[axis].size / instruction.site->outputs;
  for (int i = 0; i < instruction.site->outputs; ++i)
    pairUp(instruction.in().slice(axis, i * share, share), instruction.out(i), visit);
}

/// ReLU turns NaN into zero. Narrower integers saturate.
void fixpipe(Core&, const Instruction& instruction) {
  pairUpOutputs(instruction, [&](const View& from, const View& to) {
    bool relu = instruction.parameters[0];
    bool saturates = !isFloat(to.type) && width(to.type) < width(from.type);
    if (!relu && from.type == to.type)
      return copy(to, from);
    withComputeType(from.type, [&]<typename T>() {
      const T* values = read<T>(from);
      if (!relu && !saturates)
        return write(to, values);
      T limit = saturates ? 1 << (8 * width(to.type) - 1) : 0;
      T* results = scratch<T>(from.count());
      std::transform(values, values + from.count(), results, [&](T value) {
        value = relu && !(value > T{0}) ? T{0} : value;
        return saturates ? std::clamp<T>(value, -limit, limit - 1) : value;
      });
      write(to, results);
    });
  });
}

void propagateFixpipe(Core&, const Instruction&, const Instruction& shadow) {
  pairUpOutputs(shadow, [](const View& from, const View& to) { write(to, undefinedLanes(from)); });
}

const Register operations{
    {"nd2nz", nd2nz, shapeNd2Nz, moveShadows},
    {"load_l0a", stage<A>, shapeStage<A>, propagateStage<A>},
    {"load_l0b", stage<B>, shapeStage<B>, propagateStage<B>},
    {"load_bias", stage<Bias>, shapeStage<Bias>, propagateStage<Bias>},
    {.name = "mmad",
     .execute = multiply,
     .shape = shapeMultiply,
     .propagate = propagateMultiply,
     .alwaysPropagates = true},
    {"fixpipe", fixpipe, shapeFixpipe, propagateFixpipe},
};

} // namespace

void useSgemm(uintptr_t address) { sgemm = reinterpret_cast<decltype(sgemm)>(address); }

void addProduct(const Factors& factors, float* sums, int64_t pitch) {
  sgemm(kRowMajor, factors.transposeA ? kTranspose : kNoTranspose,
        factors.transposeB ? kTranspose : kNoTranspose, factors.m, factors.n, factors.k, 1,
        factors.a, factors.pitchA, factors.b, factors.pitchB, 1, sums, pitch);
}

void addProduct(const Factors& factors, int32_t* sums, int64_t pitch) {
  // A sum of this many products of 8-bit integers is exact in a float.
  constexpr int64_t kExactDepth = 256;
  int64_t count = factors.m * pitch;
  auto* partial = scratch<float>(count);
  for (int64_t first = 0; first < factors.k; first += kExactDepth) {
    Factors part = factors;
    part.a += first * (factors.transposeA ? factors.pitchA : 1);
    part.b += first * (factors.transposeB ? 1 : factors.pitchB);
    part.k = std::min(kExactDepth, factors.k - first);
    std::fill_n(partial, count, 0);
    addProduct(part, partial, pitch);
    for (int64_t i = 0; i < count; ++i)
      sums[i] += static_cast<int32_t>(partial[i]);
  }
}

} // namespace tilenpu
