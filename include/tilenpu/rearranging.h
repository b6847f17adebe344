// The vector API that moves elements between lanes: copies, gathers, transpositions and sorts.
#pragma once

#include "tilenpu/arithmetic.h"

namespace AscendC {

enum class TransposeType : uint8_t {
  TRANSPOSE_ND2ND_B16,
  TRANSPOSE_NCHW2NHWC,
  TRANSPOSE_NHWC2NCHW
};

namespace Internal {

struct CopyFields {
  uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;
};
struct ResultStrides {
  uint16_t dstBlkStride = 1, dstRepStride = 8;
};
struct GatherMaskFields {
  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0, src0RepeatStride = 8;
  uint8_t src1RepeatStride = 8;
};
struct TransDataFields {
  bool dstHighHalf = false, srcHighHalf = false;
  uint8_t repeatTimes = 1;
  uint16_t dstRepStride = 0, srcRepStride = 0;
};
struct TransposeFields {
  uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
  TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};

template <typename T>
void keepLanes(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t pattern, int64_t bits,
               bool counts, uint32_t count, const GatherMaskFields& params, uint64_t& kept) {
  if ASCEND_IS_AIC
    return;
  counts ? SetMaskCount() : SetMaskNorm();
  chip->setMask(0, count);
  chip->compress(typeOf<T>(), addressOf(dst),
                 strided(src, params.src0BlockStride, params.src0RepeatStride), pattern,
                 {bits, 1, params.src1RepeatStride}, params.repeatTimes);
  SetMaskNorm();
  // The chip holds the scalar unit until the count is there.
  order(PIPE_V, PIPE_S);
  kept = chip->load(Type::I64, kKeptCount);
}

/// Of a matrix whose sides are multiples of 16.
template <typename T>
void transposeMatrix(int64_t to, int64_t from, int64_t rows, int64_t columns) {
  constexpr int64_t size = sizeof(T), lanes = kPerBlock<T>, wide = size == 4;
  for (int64_t row = 0; row < rows; row += 16) {
    for (int64_t column = 0; column < columns; column += lanes * MAX_REPEAT_TIMES) {
      int64_t repeats = min((columns - column) / lanes, MAX_REPEAT_TIMES);
      BlockList source{{}, repeats > 1}, result{{}, repeats > 1 ? rows : 0};
      for (int64_t i = 0; i < 16; ++i) {
        source.addresses[i] = from + ((row + i) * columns + column) * size;
        result.addresses[i] = to + ((column + (i >> wide)) * rows + row + (i & wide) * 8) * size;
      }
      chip->transposeBlocks(typeOf<T>(), result, source, repeats);
    }
  }
}

} // namespace Internal

TILENPU_PARAMS(CopyRepeatParams, Internal::CopyFields, 4);
TILENPU_PARAMS(BrcbRepeatParams, Internal::ResultStrides, 2);
TILENPU_PARAMS(GatherRepeatParams, Internal::ResultStrides, 2);
TILENPU_PARAMS(GatherMaskParams, Internal::GatherMaskFields, 4);
TILENPU_PARAMS(TransDataTo5HDParams, Internal::TransDataFields, 5);
TILENPU_PARAMS(TransposeParamsExt, Internal::TransposeFields, 5);

template <typename T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, Internal::Mask mask,
          Internal::Repeats repeats, const CopyRepeatParams& params) {
  using namespace Internal;
  if (begins<isSetMask>(mask))
    chip->unary(Unary::Copy, typeOf<T>(), strided(dst, params.dstStride, params.dstRepeatSize),
                strided(src, params.srcStride, params.srcRepeatSize), repeats);
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, Internal::Repeats repeats,
          const BrcbRepeatParams& params) {
  using namespace Internal;
  if ASCEND_IS_AIC
    return;
  ResetMask();
  chip->broadcastBlocks(typeOf<T>(), TILENPU_DST(params), addressOf(src), repeats);
}

template <typename T, bool isSetMask = true>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, Internal::Mask mask,
            Internal::Repeats repeats, uint16_t repeatStride) {
  using namespace Internal;
  if (begins<isSetMask>(mask))
    chip->gather(typeOf<T>(), strided(dst, 1, repeatStride), addressOf(offsets),
                 addressOf(src) + base, repeats);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, uint32_t count) {
  Internal::Counted counted(count);
  Gather<T, false>(dst, src, offsets, base, MASK_PLACEHOLDER, 1, 8);
}

template <typename T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint32_t>& offsets, Internal::Repeats repeats,
             const GatherRepeatParams& params) {
  using namespace Internal;
  if ASCEND_IS_AIV
    chip->gatherBlocks(TILENPU_DST(params), addressOf(offsets), addressOf(src), repeats);
}

template <typename T, typename U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& bits,
                bool counts, uint32_t count, const GatherMaskParams& params, uint64_t& kept) {
  Internal::keepLanes(dst, src, 0, bits.GetPhyAddr(), counts, count, params, kept);
}

template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts,
                uint32_t count, const GatherMaskParams& params, uint64_t& kept) {
  Internal::keepLanes(dst, src, pattern, 0, counts, count, params, kept);
}

constexpr int NCHW_CONV_ADDR_LIST_SIZE = 16;

template <typename T>
void TransDataTo5HD(const uint64_t* dst, const uint64_t* src, const TransDataTo5HDParams& params) {
  using namespace Internal;
  BlockList to{{}, params.dstRepStride, params.dstHighHalf},
      from{{}, params.srcRepStride, params.srcHighHalf};
  for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i)
    to.addresses[i] = dst[i], from.addresses[i] = src[i];
  if ASCEND_IS_AIV
    chip->transposeBlocks(typeOf<T>(), to, from, params.repeatTimes);
}

template <typename T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[16], const LocalTensor<T> (&src)[16],
                    const TransDataTo5HDParams& params) {
  uint64_t to[16], from[16];
  for (int i = 0; i < 16; ++i)
    to[i] = dst[i].GetPhyAddr(), from[i] = src[i].GetPhyAddr();
  TransDataTo5HD<T>(to, from, params);
}

/// Of 16 by 16 elements.
template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src) {
  static_assert(sizeof(T) == 2, "it takes elements of 16 bits");
  if ASCEND_IS_AIV
    Internal::transposeMatrix<T>(Internal::addressOf(dst), Internal::addressOf(src), 16, 16);
}

/// Sides that are no multiples of 16 are gathered, with offsets in the API's part of UB.
template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               const LocalTensor<uint8_t>& room, const TransposeParamsExt& params) {
  using namespace Internal;
  static_assert(sizeof(T) == 2 || sizeof(T) == 4, "only elements of 16 and 32 bits are simulated");
  if (params.transposeType == TransposeType::TRANSPOSE_ND2ND_B16)
    return Transpose(dst.template ReinterpretCast<half>(), src.template ReinterpretCast<half>());
  if ASCEND_IS_AIC
    return;
  int64_t area = params.hSize * params.wSize, size = area * params.cSize, all = params.nSize * size;
  int64_t rows = params.transposeType == TransposeType::TRANSPOSE_NCHW2NHWC ? params.cSize : area;
  int64_t columns = rows ? size / rows : 0;
  if (rows % 16 == 0 && columns % 16 == 0) {
    for (int64_t first = 0; first < all; first += size)
      transposeMatrix<T>(addressOf(dst[first]), addressOf(src[first]), rows, columns);
    return;
  }
  LocalTensor<uint32_t> offsets = temporaries<uint32_t>(room);
  int64_t most = offsets.GetSize() / kPerBlock<T> * kPerBlock<T>;
  for (int64_t first = 0; first < all; first += most) {
    order(PIPE_V, PIPE_S);
    for (int64_t i = first; i < min(first + most, all); ++i)
      offsets.SetValue(i - first,
                       (i / size * size + i % rows * columns + i % size / rows) * sizeof(T));
    landStores();
    Gather(dst[first], src, offsets, 0, min(most, all - first));
  }
  PipeBarrier<PIPE_V>();
}

// Sorts, of records of 8 bytes: a score and its index.

struct MrgSort4Info {
  MrgSort4Info() = default;
  MrgSort4Info(const uint16_t* lengths, bool stopsEarly, uint16_t validBit, uint16_t repeatTimes)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(stopsEarly), validBit(validBit), repeatTimes(repeatTimes) {}

  uint16_t elementLengths[4] = {};
  bool ifExhaustedSuspension = false;
  uint16_t validBit = 0;
  uint8_t repeatTimes = 1;
};

template <typename T>
struct MrgSortSrcList {
  MrgSortSrcList() = default;
  MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c,
                 const LocalTensor<T>& d)
      : src1(a), src2(b), src3(c), src4(d) {}

  LocalTensor<T> src1, src2, src3, src4;
};

template <typename T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores,
            const LocalTensor<uint32_t>& indices, Internal::Repeats repeats) {
  using namespace Internal;
  if ASCEND_IS_AIV
    chip->sort32(typeOf<T>(), addressOf(dst), addressOf(scores), addressOf(indices), repeats);
}

template <typename T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params) {
  using namespace Internal;
  if ASCEND_IS_AIC
    return;
  if (params.ifExhaustedSuspension)
    refuse("that stops at the end of a list");
  const LocalTensor<T>* given[] = {&src.src1, &src.src2, &src.src3, &src.src4};
  SortedList lists[4];
  int count = 0;
  for (int i = 0; i < 4; ++i) {
    if (params.validBit >> i & 1)
      lists[count++] = {addressOf(*given[i]), params.elementLengths[i]};
  }
  chip->mergeSorted(typeOf<T>(), addressOf(dst), lists, count, params.repeatTimes);
}

template <typename T>
uint32_t GetSortLen(uint32_t count) {
  return count * 8 / sizeof(T);
}
template <typename T>
uint32_t GetSortOffset(uint32_t offset) {
  return GetSortLen<T>(offset);
}

/// Takes the records of `repeats` times 32 apart.
template <typename T>
void Extract(const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
             const LocalTensor<T>& sorted, int32_t repeats) {
  uint64_t kept;
  GatherMaskParams params{1, repeats, 8, 0};
  GatherMask(scores, sorted, sizeof(T) == 4 ? 1 : 3, false, 0, params, kept);
  GatherMask(indices, sorted.template ReinterpretCast<uint32_t>(), 2, false, 0, params, kept);
  ResetMask();
}

} // namespace AscendC
