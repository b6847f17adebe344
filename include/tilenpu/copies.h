// DataCopy and DataCopyPad. Copies out of L0C are in fixpipe.h.
#pragma once

#include "tilenpu/arithmetic.h"

namespace AscendC {
namespace Internal {

struct CopyBlocksFields {
  uint16_t blockCount = 1, blockLen = 0;
  union {
    uint16_t srcStride = 0, srcGap;
  };
  union {
    uint16_t dstStride = 0, dstGap;
  };
};
struct CopyBytesFields {
  uint16_t blockCount = 1;
  uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
};
template <typename T>
struct PaddingFields {
  bool isPad = false;
  uint8_t leftPadding = 0, rightPadding = 0;
  T paddingValue = 0;
};
struct Nd2NzFields {
  uint16_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
  uint16_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};
struct Nz2NdFields {
  uint16_t ndNum = 1, nValue = 0, dValue = 0, srcNdMatrixStride = 1, srcNStride = 0;
  uint16_t dstDStride = 0, dstNdMatrixStride = 1;
};
struct SliceFields {
  uint32_t startIndex = 0, endIndex = 31, stride = 0, burstLen = 32, shapeValue = 0;
};

template <typename Fields>
Bursts burstsOf(const Fields& params) {
  return {params.blockCount, params.blockLen, params.srcStride, params.dstStride};
}

/// Whether this core has the memory of the tensor.
template <typename T>
bool owns(const LocalTensor<T>& tensor) {
  return (tensor.space() == Space::UB) != core().isCube;
}

/// DMA has elements of up to 32 bits.
template <typename T>
constexpr Type kMoved = sizeof(T) == 8 ? Type::U32 : typeOf<T>();

/// Calls `copy(offset in dst, offset in src)` for each row of two slices.
template <typename Slice, typename Copy>
void forEachRow(const Slice* dst, const Slice* src, uint32_t rank, Copy copy) {
  if (src[0].shapeValue == 0)
    refuse("of slices without their shapeValue");
  auto sizeOf = [](const Slice& axis) {
    return (axis.endIndex - axis.startIndex) / (axis.stride + 1) + 1;
  };
  auto offsetOf = [&](const Slice* slice, int64_t row) {
    int64_t offset = slice[0].startIndex, pitch = 1;
    for (uint32_t axis = 1; axis < rank; row /= sizeOf(slice[axis++])) {
      pitch *= slice[axis - 1].shapeValue;
      offset +=
          (slice[axis].startIndex + row % sizeOf(slice[axis]) * (slice[axis].stride + 1)) * pitch;
    }
    return offset;
  };
  int64_t rows = 1;
  for (uint32_t axis = 1; axis < rank; ++axis)
    rows *= sizeOf(src[axis]);
  for (int64_t row = 0; row < rows; ++row)
    copy(offsetOf(dst, row), offsetOf(src, row));
}

template <typename T, typename Slice>
int64_t burstsInRow(const Slice& row) {
  return (row.endIndex - row.startIndex + 1 + row.stride) /
         (row.burstLen * kPerBlock<T> + row.stride);
}

} // namespace Internal

TILENPU_PARAMS(DataCopyParams, Internal::CopyBlocksFields, 4);
TILENPU_PARAMS(DataCopyExtParams, Internal::CopyBytesFields, 5);
TILENPU_PARAMS(DataCopyPadParams, Internal::PaddingFields<uint64_t>, 4);
template <typename T>
TILENPU_PARAMS(DataCopyPadExtParams, Internal::PaddingFields<T>, 4);
TILENPU_PARAMS(Nd2NzParams, Internal::Nd2NzFields, 8);
TILENPU_PARAMS(Nz2NdParamsFull, Internal::Nz2NdFields, 7);
TILENPU_PARAMS(SliceInfo, Internal::SliceFields, 4, 5);

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params) {
  using namespace Internal;
  if (owns(dst))
    chip->copyBlocks(typeOf<T>(), dst.operand(), src.operand(), burstsOf(params));
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params) {
  using namespace Internal;
  if (owns(src))
    chip->copyBlocks(typeOf<T>(), dst.operand(), src.operand(), burstsOf(params));
}

template <typename T, typename U>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& params) {
  using namespace Internal;
  constexpr bool widens = std::is_same_v<T, float> && std::is_same_v<U, half>;
  static_assert(std::is_same_v<T, U> || widens, "only a bias of half is converted, to float");
  if (!owns(src))
    return;
  if (dst.space() == Space::BiasTable)
    chip->loadBias(dst.operand().address, src.operand().address, burstsOf(params), widens);
  else if (dst.space() == Space::Registers)
    chip->loadFixpipeBuffer(dst.operand().address, src.operand().address, burstsOf(params));
  else if (dst.space() == Space::L1 || widens)
    refuse("between these two tensors");
  else
    chip->copyBlocks(typeOf<T>(), dst.operand(), src.operand(), burstsOf(params));
}

// As on the chip, these leave out what does not fill a block.

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, uint32_t count) {
  DataCopy(dst, src, DataCopyParams(1, count / Internal::kPerBlock<T>, 0, 0));
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count) {
  DataCopy(dst, src, DataCopyParams(1, count / Internal::kPerBlock<T>, 0, 0));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count) {
  using tilenpu::Space;
  int blocks = dst.space() == Space::BiasTable ? 2 : dst.space() == Space::Registers ? 4 : 1;
  DataCopy(dst, src, DataCopyParams(1, count / Internal::kPerBlock<T> / blocks, 0, 0));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params) {
  using namespace Internal;
  static_assert(kBits<T> >= 8, "matrices of int4b_t are not simulated");
  if (!owns(dst))
    return;
  if (dst.space() != Space::L1)
    refuse("with Nd2NzParams into UB");
  chip->loadNd2Nz(typeOf<T>(), dst.operand().address, src.operand(),
                  {params.ndNum, params.nValue, params.dValue, params.srcNdMatrixStride,
                   params.srcDValue, params.dstNzC0Stride, params.dstNzNStride,
                   params.dstNzMatrixStride});
}

template <typename T>
void SetPadValue(T value) {
  Internal::chip->setPadding(Internal::bitsIn(value));
}

namespace Internal {

template <typename T, typename U>
void loadBytes(const LocalTensor<T>& dst, const GlobalTensor<T>& src, Bursts bursts,
               const PaddingFields<U>& padding) {
  constexpr int kParts = sizeof(T) == 8 ? 2 : 1;
  if ASCEND_IS_AIC
    return;
  if (padding.isPad)
    SetPadValue(padding.paddingValue);
  chip->loadPadded(kMoved<T>, addressOf(dst), src.operand(), bursts, padding.leftPadding * kParts,
                   padding.rightPadding * kParts);
}

template <typename T>
void storeBytes(const GlobalTensor<T>& dst, const LocalTensor<T>& src, Bursts bursts) {
  if ASCEND_IS_AIV
    chip->storeUnpadded(kMoved<T>, dst.operand(), addressOf(src), bursts);
}

} // namespace Internal

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                 const DataCopyParams& params, const DataCopyPadParams& padding) {
  Internal::loadBytes(dst, src, Internal::burstsOf(params), padding);
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                 const DataCopyExtParams& params, const DataCopyPadExtParams<T>& padding) {
  Internal::loadBytes(dst, src, Internal::burstsOf(params), padding);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
                 const DataCopyParams& params) {
  Internal::storeBytes(dst, src, Internal::burstsOf(params));
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
                 const DataCopyExtParams& params) {
  Internal::storeBytes(dst, src, Internal::burstsOf(params));
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
              const Nz2NdParamsFull& params) {
  for (int64_t matrix = 0; matrix < params.ndNum; ++matrix) {
    for (int64_t column = 0; column < params.dValue; column += BLOCK_CUBE) {
      int64_t width = min(params.dValue - column, BLOCK_CUBE), size = sizeof(T);
      int64_t gap = BLOCK_CUBE * size / ONE_BLK_SIZE - DivCeil(width * size, ONE_BLK_SIZE);
      Internal::storeBytes(
          dst[matrix * params.dstNdMatrixStride + column],
          src[matrix * params.srcNdMatrixStride * 256 + column * params.srcNStride],
          {params.nValue, width * size, gap, (params.dstDStride - width) * size});
    }
  }
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const SliceInfo to[],
              const SliceInfo from[], uint32_t rank = 1) {
  using namespace Internal;
  Bursts bursts{burstsInRow<T>(*from), from->burstLen * kBlock, bytesOf<T>(from->stride),
                to->stride / kPerBlock<T>};
  forEachRow(to, from, rank, [&](int64_t inDst, int64_t inSrc) {
    loadBytes(dst[inDst], src[inSrc], bursts, PaddingFields<T>{});
  });
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const SliceInfo to[],
              const SliceInfo from[], uint32_t rank = 1) {
  using namespace Internal;
  Bursts bursts{burstsInRow<T>(*from), from->burstLen * kBlock, from->stride / kPerBlock<T>,
                bytesOf<T>(to->stride)};
  forEachRow(to, from, rank,
             [&](int64_t inDst, int64_t inSrc) { storeBytes(dst[inDst], src[inSrc], bursts); });
}

/// Fills GM, by way of the API's part of UB.
template <typename T>
void InitOutput(const GlobalTensor<T>& dst, uint32_t count, T value = 0) {
  using namespace Internal;
  static_assert(sizeof(T) == 2 || sizeof(T) == 4, "it takes elements of 16 and 32 bits");
  if ASCEND_IS_AIC
    return;
  LocalTensor<T> filled = temporaries<T>();
  int64_t most = filled.GetSize();
  PipeBarrier<PIPE_V>();
  Duplicate(filled, value, min(count, most));
  order(PIPE_V, PIPE_MTE3);
  for (int64_t done = 0; done < count; done += most)
    storeBytes(dst[done], filled, {1, bytesOf<T>(min(count - done, most))});
  order(PIPE_MTE3, PIPE_V);
}

template <typename T>
void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, T value) {
  InitOutput(dst, count, value);
  PipeBarrier<PIPE_MTE3>();
}

/// Its newer name.
template <typename T>
void Fill(const GlobalTensor<T>& dst, uint64_t count, T value) {
  InitGlobalMemory(dst, count, value);
}

} // namespace AscendC
