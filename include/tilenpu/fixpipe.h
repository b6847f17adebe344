// The copies out of L0C.
#pragma once

#include "tilenpu/cube.h"

enum QuantMode_t {
  NoQuant,
  F322F16,
  F322BF16,
  DEQF16,
  QF322B8_PRE,
  REQ8,
  VDEQF16,
  VQF322B8_PRE,
  VREQ8
};

namespace AscendC {

using ::QuantMode_t;

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR };

struct FixpipeConfig {
  CO2Layout format;
  bool isToUB = false; ///< For the 950.
};
constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};

namespace Internal {

struct FixpipeFields {
  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  bool reluEn = false;
  QuantMode_t quantPre = NoQuant;
  uint64_t deqScalar = 0;
  uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
  uint8_t unitFlag = 0;
  bool isChannelSplit = false;
};

struct CopySumsFields {
  uint16_t nSize = 0, mSize = 0;
  uint32_t dstStride = 0;
  uint16_t srcStride = 0;
  QuantMode_t quantPre = NoQuant;
  uint8_t reluPre = 0;
  bool channelSplit = false, nz2ndEn = false;
  uint8_t sid = 0, unitFlag = 0;
};

template <typename T, typename U>
bool converts(QuantMode_t mode) {
  constexpr Type to = typeOf<T>(), from = typeOf<U>();
  switch (mode) {
  case NoQuant:
    return to == from;
  case F322F16:
  case F322BF16:
    return from == Type::F32 && to == (mode == F322F16 ? Type::F16 : Type::BF16);
  case DEQF16:
  case VDEQF16:
    return from == Type::I32 && to == Type::F16;
  default:
    return width(to) == 1 && from == (mode == REQ8 || mode == VREQ8 ? Type::I32 : Type::F32);
  }
}

template <typename T, typename U>
void drain(Pointer to, const LocalTensor<U>& src, const FixpipeFields& params, bool toRowMajor,
           Pointer words) {
  using Quantizing = Drain::Quantizing;
  if ASCEND_IS_AIV
    return;
  if (!converts<T, U>(params.quantPre))
    fail(Failure::Assertion, "%%s has a quantPre that does not convert between its tensors' types");
  Quantizing quantizing = params.quantPre >= VDEQF16  ? Quantizing::ByColumn
                          : params.quantPre >= DEQF16 ? Quantizing::ByWord
                                                      : Quantizing::No;
  int64_t from = addressIn(Space::L0C, src), matrices = toRowMajor ? params.ndNum : 1;
  constexpr int64_t kFractalOfSums = 1024;
  if (params.unitFlag) {
    order(PIPE_M, PIPE_FIX);
    Extent& draining = registers().draining;
    int64_t end = from + (matrices - 1) * params.srcNdStride * kFractalOfSums +
                  ((ceilDiv(params.nSize, 16) - 1) * params.srcStride + params.mSize) * 64;
    draining = {draining.end ? min(draining.begin, from) : from, max(draining.end, end)};
  }
  for (int64_t matrix = 0; matrix < matrices; ++matrix)
    chip->fixpipe(typeOf<T>(), typeOf<U>(), to + bytesOf<T>(matrix * params.dstNdStride),
                  from + matrix * params.srcNdStride * kFractalOfSums,
                  {params.mSize, params.nSize, params.srcStride, params.dstStride, toRowMajor,
                   params.reluEn, params.isChannelSplit, quantizing, int64_t(params.deqScalar),
                   words});
}

/// The API orders each Fixpipe after the last.
template <typename T, typename U>
void drainInOrder(Pointer to, const LocalTensor<U>& src, const FixpipeFields& params,
                  FixpipeConfig config, Pointer words = {Space::Immediate, 0}) {
  if (params.quantPre >= VDEQF16 && words.space != Space::L1)
    fail(Failure::Assertion, "%%s needs a tensor in L1 with a word for each column");
  PipeBarrier<PIPE_FIX>();
  drain<T>(to, src, params, config.format == CO2Layout::ROW_MAJOR, words);
}

template <typename T, typename U>
void drainByRegisters(Pointer to, const LocalTensor<U>& src, const CopySumsFields& params) {
  const Registers& set = registers();
  drain<T>(to, src,
           {params.nSize, params.mSize, params.srcStride, params.dstStride, params.reluPre != 0,
            params.quantPre, uint64_t(set.quantWord), set.matrices, set.fromMatrixStride,
            set.toMatrixStride, params.unitFlag, params.channelSplit},
           params.nz2ndEn, kFixpipeBuffer + set.quantWords);
}

} // namespace Internal

TILENPU_PARAMS(FixpipeParamsV220, Internal::FixpipeFields, 5, 11, 12);
TILENPU_PARAMS(DataCopyCO12DstParams, Internal::CopySumsFields, 8);

#define TILENPU_OUT_OF_L0C(Tensor)                                                                 \
  template <typename T, typename U, const FixpipeConfig& Config = CFG_ROW_MAJOR>                   \
  void Fixpipe(const Tensor<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& params) { \
    Internal::drainInOrder<T>(dst.operand(), src, params, Config);                                 \
  }                                                                                                \
  template <typename T, typename U, const FixpipeConfig& Config = CFG_ROW_MAJOR>                   \
  void Fixpipe(const Tensor<T>& dst, const LocalTensor<U>& src,                                    \
               const LocalTensor<uint64_t>& words, const FixpipeParamsV220& params) {              \
    Internal::drainInOrder<T>(dst.operand(), src, params, Config, words.operand());                \
  }                                                                                                \
  template <typename T, typename U>                                                                \
  void DataCopy(const Tensor<T>& dst, const LocalTensor<U>& src,                                   \
                const DataCopyCO12DstParams& params) {                                             \
    Internal::drainByRegisters<T>(dst.operand(), src, params);                                     \
  }

TILENPU_OUT_OF_L0C(GlobalTensor)
TILENPU_OUT_OF_L0C(LocalTensor)

inline void SetFixpipeNz2ndFlag(uint16_t matrices, uint16_t srcStride, uint16_t dstStride) {
  Internal::Registers& set = Internal::registers();
  set.matrices = matrices, set.fromMatrixStride = srcStride, set.toMatrixStride = dstStride;
}

inline void SetFixpipePreQuantFlag(uint64_t word) { Internal::registers().quantWord = word; }

template <typename T, bool IsForRelu = false>
void SetFixPipeConfig(const LocalTensor<T>& words, bool = false) {
  static_assert(!IsForRelu, "a ReLU with a slope for each column is not simulated");
  Internal::registers().quantWords = words.GetPhyAddr();
}

} // namespace AscendC
