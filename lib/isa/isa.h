// The 910B's own instructions, as asc-devkit documents them.
//
// Each function issues one instruction on the core that is running, in the name of the Origin that
// was last entered. It may suspend the core. It throws a Fault if an argument is past its limits,
// so call it inside `Core::guarded`. Unless a comment says otherwise, a stride or a gap on the chip
// counts blocks of 32 bytes, and a gap is from the end of one burst to the start of the next.
//
// Users' Ascend C includes this file, so it is C++17 and includes little.
#pragma once

#include "data/geometry.h"
#include "isa/state.h"
#include "machine/pipes.h"

#include <array>

namespace tilenpu::isa {

// In bytes, as the instructions count them.
constexpr int64_t kBlock = kBlockBytes;
constexpr int64_t kRepeat = kRepeatBytes;
constexpr int64_t kFractal = kFractalRows * kBlockBytes;

struct Pointer {
  Space space;
  int64_t address;             ///< In bytes, from the start of the buffer or the region.
  int64_t region = kAnyRegion; ///< In GM: which argument.

  Pointer operator+(int64_t bytes) const { return {space, address + bytes, region}; }
};

struct Scalar {
  int64_t bits;
  bool undefined = false; ///< It came from uninitialised memory.
};

/// The registers that steer instructions. One takes their values when it is issued.
State& state();

// The scalar unit.

Scalar loadScalar(Type type, Pointer from);
void storeScalar(Type type, Pointer to, Scalar value);
/// For a dump. It is not timed, and only its bounds are checked.
int64_t peekScalar(Type type, Pointer from);
/// Where it is on the host. Only its bounds are checked.
void* findScalar(Type type, Pointer at);
/// Only checks and times a store, which the caller then makes.
void announceStore(Type type, Pointer to, bool isUndefined);

// These two reach GM itself, and not the cache. A core that has polled a value is ordered after
// all that had finished when it was published.
Scalar pollScalar(Type type, Pointer from);
/// With `wholeLine` it goes by way of the cache, which writes back all of the line.
void publishScalar(Type type, Pointer to, Scalar value, bool wholeLine);
void invalidateCache();
/// Is no instruction: it tells the checker how far the core has come with a ticket lock.
void noteTicket(int64_t stage);

/// The vector unit's registers, which lie in a memory of their own.
constexpr Pointer kCompareMask{Space::Registers, 0}; ///< 128 bits.
constexpr Pointer kSum{Space::Registers, 32};        ///< Of the last sum into `Fold::Register`.
constexpr Pointer kExtreme{Space::Registers, 64};   ///< The value, then its 32-bit index at byte 4.
constexpr Pointer kKeptCount{Space::Registers, 96}; ///< Of the last `compress`, in 64 bits.
constexpr Pointer kFixpipeBuffer{Space::Registers, 128}; ///< 2 KiB, on a cube core.

// Synchronisation.

void setFlag(Pipe from, Pipe to, int64_t id);
void waitFlag(Pipe from, Pipe to, int64_t id);
void barrier(Pipe pipe);
void setCrossCoreFlag(SyncMode mode, Pipe pipe, int64_t id);
/// Holds the scalar unit.
void waitCrossCoreFlag(SyncMode mode, int64_t id);

// The vector unit. An instruction runs `repeats` times over the lanes of the mask. In count mode
// it runs over that many lanes, whatever `repeats` says. Only in a copy does each repeat have that
// many lanes.

/// An operand in UB.
struct Strided {
  int64_t address;
  int64_t blockStride = 1;
  int64_t repeatStride = 8;
};

enum class Unary { Abs, Relu, Exp, Ln, Sqrt, Rsqrt, Reciprocal, Not, Copy };
enum class Binary { Add, Sub, Mul, Div, Max, Min, And, Or, ShiftLeft, ShiftRight };
enum class Comparison { Eq, Ne, Lt, Le, Gt, Ge };

void unary(Unary op, Type type, Strided to, Strided from, int64_t repeats);
void binary(Binary op, Type type, Strided to, Strided left, Strided right, int64_t repeats);
void binaryScalar(Binary op, Type type, Strided to, Strided left, Scalar right, int64_t repeats);
void duplicate(Type type, Strided to, Scalar value, int64_t repeats);
void convert(Type toType, Type fromType, Rounding mode, Strided to, Strided from, int64_t repeats);

/// Between f16 and signed integers of 4 bits, of which the first of a byte is its low half.
void convertNibbles(bool toNibbles, Rounding mode, Strided to, Strided from, int64_t repeats);

/// Instructions that do several steps, and round once. `d` is what the result held before.
enum class Fused {
  MulAddDst,     ///< a * b + d
  MulDstAdd,     ///< a * d + b
  MulDstAddRelu, ///< The same, or zero if that is negative.
  AddRelu,
  SubRelu,
  Mul,
  LeakyRelu ///< a, times b if it is negative.
};
void fused(Fused op, Type toType, Type fromType, Strided to, Strided a, Strided b, int64_t repeats);
/// `b` is an f32.
void fusedScalar(Fused op, Type toType, Type fromType, Strided to, Strided a, Scalar b,
                 int64_t repeats);

/// Writes a bit for each lane. Of the mask, only a count has effect, so it may read far past
/// the end of its operands. The checker lets others write what follows the first `wanted` lanes.
void compare(Comparison op, Type type, int64_t to, Strided left, Strided right, int64_t repeats,
             int64_t wanted = kAllLanes);
void compareScalar(Comparison op, Type type, int64_t to, Strided left, Scalar right,
                   int64_t repeats, int64_t wanted = kAllLanes);

/// Compares one repeat into the compare mask.
void compareToMask(Comparison op, Type type, Strided left, Strided right);
void setCompareMask(int64_t from);
void getCompareMask(int64_t to);

enum class Selection {
  ByRegister,    ///< The compare mask has the bits, for every repeat alike.
  AgainstScalar, ///< The compare mask has the second value, and `no` is the address of the bits.
  ByAddress,     ///< The compare mask has the address of the bits.
};
void select(Selection mode, Type type, Strided to, Strided yes, Strided no, int64_t repeats);

/// Each lane reads the byte of UB at `base` plus its 32-bit offset.
void gather(Type type, Strided to, int64_t offsets, int64_t base, int64_t repeats);

enum class Reduction { Sum, Max, Min };

/// What a reduction folds into one result, and what it writes of it.
enum class Fold {
  ValueAndIndex, ///< These four fold each repeat.
  IndexAndValue,
  Value,
  Index,
  Register, ///< All repeats, into kSum.
  Blocks,
  Pairs,
};

/// `toStride` counts the results of one repeat. A maximum or minimum of repeats sets kExtreme.
void reduce(Reduction op, Fold fold, Type type, int64_t to, int64_t toStride, Strided from,
            int64_t repeats);

// The mask has no effect on the rest of the vector instructions.

/// Each repeat spreads eight elements over a block each.
void broadcastBlocks(Type type, Strided to, int64_t from, int64_t repeats);

/// Each of a repeat's eight blocks is read from `base` plus its 32-bit offset.
void gatherBlocks(Strided to, int64_t offsets, int64_t base, int64_t repeats);

/// Packs the lanes that `pattern` keeps: 0 those set in `bits`, 1 and 2 one of each two, 3 to 6 one
/// of each four, and 7 all. In count mode, each of the repeats has that many lanes.
void compress(Type type, int64_t to, Strided from, int64_t pattern, Strided bits, int64_t repeats);

/// Sixteen blocks of UB.
struct BlockList {
  std::array<int64_t, 16> addresses;
  int64_t repeatStride;
  bool highHalf = false; ///< Bytes take half of each block.
};
void transposeBlocks(Type type, const BlockList& to, const BlockList& from, int64_t repeats);

/// Each repeat sorts 32 scores, highest first, into records of 8 bytes: the score and its index.
void sort32(Type type, int64_t to, int64_t scores, int64_t indices, int64_t repeats);

struct SortedList {
  int64_t address;
  int64_t length;
};
/// Merges two to four lists of such records.
void mergeSorted(Type type, int64_t to, const SortedList* first, int64_t count, int64_t repeats);

// Copies.

struct Bursts {
  int64_t count;
  int64_t length;
  int64_t fromGap = 0;
  int64_t toGap = 0;
};

/// Whole blocks: between GM and UB or L1, or within UB. `type` is for atomics and messages.
void copyBlocks(Type type, Pointer to, Pointer from, Bursts bursts);

// In these two, the length and the gap in GM count bytes, and each burst starts a block of UB.
void loadPadded(Type type, int64_t to, Pointer from, Bursts bursts, int64_t left, int64_t right);
void storeUnpadded(Type type, Pointer to, int64_t from, Bursts bursts);

/// From L1 to the fixpipe buffer. The length and the gap there count 128 bytes.
void loadFixpipeBuffer(int64_t to, int64_t from, Bursts bursts);

/// Fills bursts of L1, L0A or L0B with a pattern of 16 or 32 bits.
/// In L0A and L0B, lengths and gaps count fractals.
void fillMatrix(Type type, Pointer to, Scalar pattern, Bursts bursts);

struct Nd2Nz {
  int64_t matrices, rows, columns;
  int64_t fromMatrixStride, fromRowStride; ///< In elements.
  int64_t toStripStride, toRowStride;
  int64_t toMatrixStride; ///< In elements.
};
void loadNd2Nz(Type type, int64_t to, Pointer from, const Nd2Nz& shape);

// The cube.

/// From L1 or GM to L0A or L0B, or from GM to L1. All count fractals, or with `loadSquares` the
/// source counts squares.
struct Fractals {
  int64_t first, repeats, fromStride, toGap;
};
void loadFractals(Type type, Pointer to, Pointer from, Fractals fractals, bool transpose);
/// Transposes squares that are two fractals, of 8 or 32 bits, and puts `halfGap` between the two.
void loadSquares(Type type, Pointer to, int64_t from, Fractals fractals, int64_t halfGap);

/// A part of a feature map, whose positions are the rows. Only a filter of 1 x 1 is simulated.
struct Window {
  int64_t firstRow, rows, firstColumn, columns;
  int64_t positions, channels; ///< Of the whole map.
  bool transpose;              ///< What goes to L0B always is.
};
void loadWindow(Type type, Pointer to, int64_t from, const Window& window);

/// From L1 to the bias table. The length counts 64 bytes of the table.
void loadBias(int64_t to, int64_t from, Bursts bursts, bool widensHalves);

struct Product {
  enum class Start { Accumulator, Zero, Bias };

  int64_t m, k, n;
  Start start;
  bool alignsK = false; ///< Rows of 32-bit floats in L0A are padded to 16.
  int64_t bias = 0;     ///< Its address in the bias table.
};
void multiply(Type type, int64_t l0c, int64_t l0a, int64_t l0b, const Product& product);

struct Drain {
  int64_t rows, columns;
  int64_t fromStride; ///< Between strips, in rows.
  int64_t toStride;   ///< Between rows in elements if `toRowMajor`, else between strips.
  bool toRowMajor, relu;
  bool splitsChannels = false; ///< Strips of 32-bit results have 8 columns. Those of bytes have 32.

  /// A word of 64 bits has a scale, a shift, an offset and a sign.
  enum class Quantizing { No, ByWord, ByColumn } quantizing = Quantizing::No;
  int64_t word = 0;
  Pointer words = {}; ///< One for each column.
};
/// From L0C to GM or L1.
void fixpipe(Type toType, Type fromType, Pointer to, int64_t from, const Drain& drain);

} // namespace tilenpu::isa
