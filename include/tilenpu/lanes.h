// What the vector API shares: masks, strides and counts.
#pragma once

#include "tilenpu/flags.h"

namespace AscendC {
namespace Internal {

struct UnaryFields {
  uint16_t dstBlkStride = 1, srcBlkStride = 1;
  uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryFields {
  uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
  uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

/// A number of lanes, or two words with a bit for each.
class Mask {
public:
  Mask(uint64_t lanes) : lanes(lanes) {}
  template <typename Word>
  Mask(const Word* bits) : bits(bits) {}

  void set() const {
    if (bits)
      SetVectorMask<void>(bits[1], bits[0]);
    else
      SetVectorMask<void>(min(lanes, uint64_t{128}));
  }

private:
  uint64_t lanes = 0;
  const uint64_t* bits = nullptr;
};

/// The API takes a byte. This is wider, so that more than the chip's 255 is reported and not cut.
using Repeats = int64_t;

/// Sets the mask if asked to. Returns whether this core has a vector unit.
template <bool Sets>
bool begins(Mask mask) {
  if (core().isCube)
    return false;
  if (Sets)
    mask.set();
  return true;
}

/// While it lives, instructions work on so many elements. Afterwards the mask is full.
template <bool Sets = true>
struct Counted {
  explicit Counted(int64_t count) {
    if (Sets)
      SetMaskCount(), chip->setMask(0, count);
  }
  ~Counted() {
    if (Sets)
      SetMaskNorm(), ResetMask();
  }
};

template <typename T>
int64_t addressOf(const LocalTensor<T>& tensor) {
  Pointer start = tensor.operand();
  if (start.space != Space::UB)
    fail(Failure::OutOfBounds, "%%s is given a tensor in %s, but works on UB", nameOf(start.space));
  return start.address;
}

template <typename T>
Strided strided(const LocalTensor<T>& tensor, int64_t blockStride = 1, int64_t repeatStride = 8) {
  return {addressOf(tensor), blockStride, repeatStride};
}

template <typename T>
Scalar scalarOf(T value) {
  return chip->operand(bitsIn(value));
}

template <typename T>
constexpr int64_t kLanes = kRepeat * 8 / kBits<T>;
template <typename T>
constexpr int64_t kPerBlock = kBlock * 8 / kBits<T>;

/// The blocks that a repeat has of T, if its other operands are of U.
template <typename T, typename U>
constexpr uint8_t kBlocksOf = kBits<T> >= kBits<U> ? 8 : 8 * kBits<T> / kBits<U>;

/// Whole blocks for the API's temporaries: its own part of UB, or else those that the program
/// offers.
template <typename T>
LocalTensor<T> temporaries(const LocalTensor<uint8_t>& offered = {}) {
  int64_t begin = max(kReservedUB, registers().takenUB), bytes = TOTAL_UB_SIZE - begin;
  if (begin > kReservedUB && offered.GetLength() > bytes)
    begin = offered.GetPhyAddr(), bytes = offered.GetLength() / kBlock * kBlock;
  if (bytes < kRepeat)
    fail(Failure::OutOfBounds, "%%s needs %ld bytes of UB for temporaries, but %ld are left",
         kRepeat, bytes);
  return {TPosition::VECCALC, uint32_t(begin), uint32_t(bytes / sizeof(T))};
}

/// After the API's own scalar stores to UB.
inline void landStores() { order(PIPE_S, PIPE_V), order(PIPE_S, PIPE_MTE3); }

} // namespace Internal

TILENPU_PARAMS(UnaryRepeatParams, Internal::UnaryFields, 4);
TILENPU_PARAMS(BinaryRepeatParams, Internal::BinaryFields, 6);

namespace Internal {

// A block stride and a repeat stride for each operand.
#define TILENPU_DST(params) Internal::strided(dst, params.dstBlkStride, params.dstRepStride)
#define TILENPU_SRC(name, params)                                                                  \
  Internal::strided(name, params.name##BlkStride, params.name##RepStride)

template <typename T, typename U>
constexpr UnaryRepeatParams kDenseUnary{1, 1, kBlocksOf<T, U>, kBlocksOf<U, T>};
template <typename T, typename U>
constexpr BinaryRepeatParams kDenseBinary{
    1, 1, 1, kBlocksOf<T, U>, kBlocksOf<U, T>, kBlocksOf<U, T>};

} // namespace Internal
} // namespace AscendC
