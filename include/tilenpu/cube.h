// Loads into L0A and L0B, and the multiplication.
#pragma once

#include "tilenpu/flags.h"

namespace AscendC {
namespace Internal {

struct Load2DFields {
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0;
  uint8_t sid = 0;
  uint16_t dstGap = 0;
  bool ifTranspose = false;
  uint8_t addrMode = 0;
};
struct LoadSquaresFields {
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0;
  uint8_t addrMode = 0;
};
struct MmadFields {
  uint16_t m = 0, n = 0, k = 0;
  uint8_t unitFlag = 0;
  bool cmatrixSource = false, cmatrixInitVal = true, kDirectionAlign = false, isBias = false;
};
template <typename T>
struct Load3DFields {
  uint16_t l1H = 0, l1W = 0, channelSize = 0;
  uint16_t kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
  uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1;
  uint8_t dilationFilterW = 1, dilationFilterH = 1;
  bool enTranspose = false, enSmallK = false;
  T padValue = 0;
  bool filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
};

template <typename T>
constexpr Type cubeType() {
  static_assert(kBits<T> >= 8, "matrices of int4b_t are not simulated");
  return typeOf<T>();
}

template <typename T>
int64_t addressIn(Space space, const LocalTensor<T>& tensor) {
  if (tensor.space() != space)
    fail(Failure::OutOfBounds, "%%s is given a tensor in %s where it takes one in %s",
         nameOf(tensor.space()), nameOf(space));
  return tensor.operand().address;
}

template <typename Fields>
Fractals fractalsOf(const Fields& params) {
  if (params.addrMode != 0)
    refuse("towards lower addresses");
  return {params.startIndex, params.repeatTimes, params.srcStride, params.dstGap};
}

/// On the chip, a unit flag orders each fractal of L0C by itself. Here whole instructions wait.
inline void awaitDrain(int64_t address, int64_t rows, int64_t columns) {
  Extent& draining = registers().draining;
  if (address < draining.end &&
      draining.begin < address + roundUp(rows, 16) * roundUp(columns, 16) * 4) {
    order(PIPE_FIX, PIPE_M);
    draining = {};
  }
}

} // namespace Internal

TILENPU_PARAMS(LoadData2DParams, Internal::Load2DFields, 7);
using LoadData2dParams = LoadData2DParams;
TILENPU_PARAMS(LoadData2dTransposeParams, Internal::LoadSquaresFields, 5, 6);
TILENPU_PARAMS(MmadParams, Internal::MmadFields, 6);

template <typename T>
struct LoadData3DParamsV2 : Internal::Load3DFields<T> {
  LoadData3DParamsV2() = default;
  template <typename... Values>
  LoadData3DParamsV2(const uint8_t* pads, Values... values)
      : Internal::Load3DFields<T>{values...}, padList{pads[0], pads[1], pads[2], pads[3]} {}

  uint8_t padList[4] = {};
};

template <typename T>
struct InitConstValueParams {
  InitConstValueParams() = default;
  InitConstValueParams(uint16_t repeatTimes, uint16_t blockNum, uint16_t dstGap, T initValue)
      : repeatTimes(repeatTimes), blockNum(blockNum), dstGap(dstGap), initValue(initValue) {}

  uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
  T initValue = 0;
};

struct IsResetLoad3dConfig {
  bool isSetFMatrix = true, isSetPadding = true;
};
constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG;
enum class FmatrixMode : uint8_t { FMATRIX_LEFT, FMATRIX_RIGHT };

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src,
              const LoadData2DParams& params) {
  using namespace Internal;
  if ASCEND_IS_AIC
    chip->loadFractals(cubeType<T>(), dst.operand(), {Space::L1, addressIn(Space::L1, src)},
                       fractalsOf(params), params.ifTranspose);
}

template <typename T>
void LoadData(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
              const LoadData2DParams& params) {
  using namespace Internal;
  if ASCEND_IS_AIC
    chip->loadFractals(cubeType<T>(), dst.operand(), src.operand(), fractalsOf(params),
                       params.ifTranspose);
}

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& params) {
  using namespace Internal;
  if ASCEND_IS_AIV
    return;
  Pointer from{Space::L1, addressIn(Space::L1, src)};
  // A square of 16 bits is one fractal.
  if (sizeof(T) == 2)
    chip->loadFractals(cubeType<T>(), dst.operand(), from, fractalsOf(params), true);
  else
    chip->loadSquares(cubeType<T>(), dst.operand(), from.address, fractalsOf(params),
                      params.dstFracGap);
}

inline void SetFmatrix(uint16_t height, uint16_t width, const uint8_t* pads, FmatrixMode mode) {
  Internal::registers().featureMaps[int(mode)] = {height * width,
                                                  pads[0] || pads[1] || pads[2] || pads[3]};
}

template <typename T, const IsResetLoad3dConfig& Config = IS_RESER_LOAD3D_DEFAULT_CONFIG,
          typename U>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src,
              const LoadData3DParamsV2<U>& params) {
  using namespace Internal;
  if ASCEND_IS_AIV
    return;
  if (Config.isSetFMatrix)
    SetFmatrix(params.l1H, params.l1W, params.padList, FmatrixMode::FMATRIX_LEFT);
  Registers::FeatureMap map = registers().featureMaps[params.fMatrixCtrl];
  if (map.isPadded || params.filterW != 1 || params.filterH != 1 || params.strideW != 1 ||
      params.strideH != 1 || params.filterSizeW || params.filterSizeH)
    refuse("for a convolution");
  chip->loadWindow(cubeType<T>(), dst.operand(), addressIn(Space::L1, src),
                   {params.mStartPt, params.mExtension, params.kStartPt, params.kExtension,
                    map.positions, params.channelSize, params.enTranspose});
}

template <typename T>
void Fill(const LocalTensor<T>& dst, const InitConstValueParams<T>& params) {
  using namespace Internal;
  if ASCEND_IS_AIC
    chip->fillMatrix(typeOf<T>(), dst.operand(), {bitsIn(params.initValue)},
                     {params.repeatTimes, params.blockNum, 0, params.dstGap});
}

template <typename T>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<T>& params) {
  Fill(dst, params);
}

namespace Internal {

template <typename T, typename U>
void multiplyInto(const LocalTensor<T>& dst, const LocalTensor<U>& a, const LocalTensor<U>& b,
                  const MmadParams& params, int64_t bias, bool hasBias) {
  static_assert(sizeof(T) == 4 && isFloat(typeOf<T>()) == isFloat(typeOf<U>()),
                "the sums are float, or int32_t for integers");
  if ASCEND_IS_AIV
    return;
  int64_t sums = addressIn(Space::L0C, dst);
  if (params.unitFlag)
    awaitDrain(sums, params.m, params.n);
  using Start = Product::Start;
  Start start = params.cmatrixInitVal && !params.isBias ? Start::Zero
                : hasBias                               ? Start::Bias
                                                        : Start::Accumulator;
  chip->multiply(cubeType<U>(), sums, addressIn(Space::L0A, a), addressIn(Space::L0B, b),
                 {params.m, params.k, params.n, start, params.kDirectionAlign, bias});
}

} // namespace Internal

template <typename T, typename U, typename S>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& a, const LocalTensor<S>& b,
          const MmadParams& params) {
  Internal::multiplyInto(dst, a, b, params, 0, params.cmatrixSource);
}

template <typename T, typename U, typename S, typename V>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& a, const LocalTensor<S>& b,
          const LocalTensor<V>& bias, const MmadParams& params) {
  bool isInTable = bias.space() == tilenpu::Space::BiasTable;
  if (!isInTable && bias.GetPhyAddr() != dst.GetPhyAddr())
    Internal::refuse("with a bias in another part of L0C");
  Internal::multiplyInto(dst, a, b, params, isInTable ? bias.GetPhyAddr() : 0, isInTable);
}

// The order of the cube's work changes no value.
inline void SetMMLayoutTransform(bool) {}
inline void SetMMRowMajor() {}
inline void SetMMColumnMajor() {}

inline void SetHF32Mode(bool isOn) {
  if (isOn)
    Internal::refuse("with HF32 on");
}

} // namespace AscendC
