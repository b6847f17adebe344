// The basic Matmul object: factors and a bias in GM, and a result in GM or UB, all row-major.
#pragma once

#include "kernel_operator.h"
#include "kernel_tiling/kernel_tiling.h"
#include "tilenpu/product.h"

enum class CubeFormat { ND, ND_ALIGN };

/// They choose between the vendor's ways of loading, and change no value.
struct MatmulConfig {};
constexpr MatmulConfig CFG_NORM, CFG_MDL;

namespace AscendC {

using ::CubeFormat;

template <TPosition Position, CubeFormat Format, typename Element, bool IsTransposed = false>
struct MatmulType {
  static constexpr TPosition pos = Position;
  static constexpr CubeFormat format = Format;
  static constexpr bool isTrans = IsTransposed;
  using T = Element;
};

template <typename A, typename B, typename C, typename Bias = C, const auto& = CFG_NORM>
class Matmul {
  using Factor = typename A::T;
  using Result = typename C::T;
  static_assert(A::pos == TPosition::GM && B::pos == TPosition::GM,
                "only factors in GM are simulated");
  static_assert(std::is_same_v<Factor, typename B::T>, "the factors have one type");
  static_assert(tilenpu::isFloat(Internal::typeOf<Factor>())
                    ? tilenpu::isFloat(Internal::typeOf<Result>())
                    : std::is_same_v<Result, int32_t>,
                "a quantised result is not simulated");

public:
  void Init(const TCubeTiling* given, TPipe* = nullptr) {
    tiling = *given;
    if (min(min(tiling.baseM, tiling.baseN), tiling.baseK) <= 0)
      Internal::fail(Internal::Failure::Assertion,
                     "%%s is given a tiling without baseM, baseN or baseK");
    pitchOfC = tiling.N;
    isReady = true;
  }
  void SetSubBlockIdx(uint8_t) {}
  // It has its own room for tiles.
  template <typename... Room>
  void SetWorkspace(const Room&...) {}
  void SetLocalWorkspace(const LocalTensor<uint8_t>&) {}
  void SetHF32(bool isOn = false, int32_t = 0) { SetHF32Mode(isOn); }

  void SetOrgShape(int m, int n, int k) { SetOrgShape(m, n, k, k); }
  void SetOrgShape(int m, int n, int ka, int kb, int kc = 0) {
    tiling.M = m, tiling.N = n, tiling.Ka = ka, tiling.Kb = kb, pitchOfC = kc ? kc : n;
  }
  void SetSingleShape(int m, int n, int k) { SetTail(m, n, k); }
  void SetTail(int m = -1, int n = -1, int k = -1) {
    tiling.singleCoreM = m < 0 ? tiling.singleCoreM : m;
    tiling.singleCoreN = n < 0 ? tiling.singleCoreN : n;
    tiling.singleCoreK = k < 0 ? tiling.singleCoreK : k;
    End();
  }

  void SetTensorA(const GlobalTensor<Factor>& tensor, bool isTransposed = false) {
    a = tensor, transposesA = isTransposed, End();
  }
  void SetTensorB(const GlobalTensor<Factor>& tensor, bool isTransposed = false) {
    b = tensor, transposesB = isTransposed, End();
  }
  void SetBias(const GlobalTensor<typename Bias::T>& tensor) { bias = tensor, hasBias = true; }
  void DisableBias() { hasBias = false; }
  void ClearBias() { hasBias = false; }

  /// Moves on to the next tile of baseM by baseN, which GetTensorC then computes.
  template <bool = true>
  bool Iterate(bool addsToLast = false) {
    requireReady();
    if (addsToLast)
      Internal::refuse("with partial sums");
    if (++tile < tilesDown() * tilesAcross())
      return true;
    return End(), false;
  }

  template <bool = true, typename Tensor>
  void GetTensorC(const Tensor& c, uint8_t atomic = 0, bool isSequential = false) {
    if (tile < 0)
      Internal::fail(Internal::Failure::Assertion, "%%s comes before Iterate");
    bool goesDown = tiling.iterateOrder == 0;
    int64_t row = (goesDown ? tile % tilesDown() : tile / tilesAcross()) * tiling.baseM;
    int64_t column = (goesDown ? tile / tilesDown() : tile % tilesAcross()) * tiling.baseN;
    int64_t m = min(tiling.singleCoreM - row, tiling.baseM),
            n = min(tiling.singleCoreN - column, tiling.baseN);
    int64_t pitch = isSequential ? n : pitchOf(c);
    compute(c[isSequential ? 0 : row * pitch + column], pitch, row, column, m, n, atomic);
  }

  template <bool = true>
  void IterateAll(const GlobalTensor<Result>& c, uint8_t atomic = 0, bool isSequential = false,
                  bool = false) {
    requireReady();
    if (isSequential)
      Internal::refuse("with sequential writes");
    compute(c, pitchOfC, 0, 0, tiling.singleCoreM, tiling.singleCoreN, atomic);
  }
  template <bool = true>
  void IterateAll(const LocalTensor<Result>& c, uint8_t = 0) {
    for (End(); Iterate();)
      GetTensorC(c);
  }
  void WaitIterateAll() {}

  void End() { tile = -1; }

  // For REGIST_MATMUL_OBJ.
  bool asksCube = false;

private:
  void requireReady() const {
    if (!isReady)
      Internal::fail(Internal::Failure::Assertion, "%%s comes before the Matmul has its tiling");
  }

  int64_t tilesDown() const { return tilenpu::ceilDiv(tiling.singleCoreM, tiling.baseM); }
  int64_t tilesAcross() const { return tilenpu::ceilDiv(tiling.singleCoreN, tiling.baseN); }
  int64_t pitchOf(const GlobalTensor<Result>&) const { return pitchOfC; }
  int64_t pitchOf(const LocalTensor<Result>&) const { return padded(tiling.singleCoreN); }
  static int64_t padded(int64_t n) { return tilenpu::roundUp(n, Internal::kPerBlock<Result>); }

  void multiply(Internal::Pointer c, int64_t pitch, int64_t row, int64_t column, int64_t m,
                int64_t n, uint8_t atomic) const {
    using namespace Internal;
    uint64_t control = chip->setControl(0, 0);
    if (atomic)
      setAtomic<Result>(atomic - 1);
    else
      SetAtomicNone();
    Matrix left{a.operand(), typeOf<Factor>(), transposesA ? tiling.M : tiling.Ka, transposesA};
    Matrix right{b.operand(), typeOf<Factor>(), transposesB ? tiling.Kb : tiling.N, transposesB};
    Job job{left.at(row, 0),
            right.at(0, column),
            {c, typeOf<Result>(), pitch, false},
            {bias[column].operand(), typeOf<typename Bias::T>(), 0, false},
            hasBias && tiling.isBias,
            m,
            n,
            tiling.singleCoreK,
            tiling.baseM,
            tiling.baseN,
            tiling.baseK,
            chip->setControl(0, 0)};
    chip->setControl(~uint64_t{0}, control);
    if (asksCube)
      askCube(job);
    else if ASCEND_IS_AIC
      Multiplier(job).run();
    else if (!core().isMixed)
      fail(Failure::Assertion, "%%s needs a cube core, which this kernel has not asked for");
  }

  void compute(const GlobalTensor<Result>& c, int64_t pitch, int64_t row, int64_t column, int64_t m,
               int64_t n, uint8_t atomic) const {
    if (C::format == CubeFormat::ND_ALIGN && (padded(n) != n || padded(pitch) != pitch))
      Internal::refuse("that pads rows in GM for ND_ALIGN");
    multiply(c.operand(), pitch, row, column, m, n, atomic);
  }

  /// The 910B has no path from L0C to UB, so the tile passes through GM.
  void compute(const LocalTensor<Result>& c, int64_t pitch, int64_t row, int64_t column, int64_t m,
               int64_t n, uint8_t) const {
    using namespace Internal;
    if (!asksCube)
      refuse("into UB outside a mixed kernel");
    if (C::format == CubeFormat::ND && padded(n) != n)
      fail(Failure::Misaligned, "%%s puts rows of %ld bytes in UB, which takes ND_ALIGN",
           bytesOf<Result>(n));
    multiply(core().scratch, n, row, column, m, n, 0);
    int64_t bytes = bytesOf<Result>(n),
            gap = ceilDiv(bytesOf<Result>(pitch), kBlock) - ceilDiv(bytes, kBlock);
    bool isDense = pitch == n && bytes % kBlock == 0;
    if (padded(n) != n)
      SetPadValue(0);
    chip->loadPadded(typeOf<Result>(), addressOf(c), core().scratch,
                     isDense ? Bursts{1, m * bytes} : Bursts{m, bytes, 0, gap}, 0, padded(n) - n);
    order(PIPE_MTE2, PIPE_V);
  }

  TCubeTiling tiling = {};
  GlobalTensor<Factor> a, b;
  GlobalTensor<typename Bias::T> bias;
  int64_t pitchOfC = 0, tile = -1;
  bool transposesA = false, transposesB = false, hasBias = false, isReady = false;
};

template <typename A, typename B, typename C, typename Bias = C, const auto& Config = CFG_NORM>
using MatmulImpl = Matmul<A, B, C, Bias, Config>;

namespace Internal {

/// Takes objects, each followed by its tiling. The last may have none.
template <bool AsksCube>
void prepareAll() {}

template <bool AsksCube, typename Object, typename... Rest>
void prepareAll(Object& object, const TCubeTiling* tiling, Rest&&... rest) {
  object.asksCube = AsksCube;
  if (tiling)
    object.Init(tiling);
  prepareAll<AsksCube>(rest...);
}

template <bool AsksCube, typename Object>
void prepareAll(Object& object) {
  object.asksCube = AsksCube;
}

} // namespace Internal
} // namespace AscendC

namespace matmul = AscendC;

#ifdef ASCENDC_CUBE_ONLY
#define REGIST_MATMUL_OBJ(pipe, workspace, ...) ::AscendC::Internal::prepareAll<false>(__VA_ARGS__)
#else
#define REGIST_MATMUL_OBJ(pipe, workspace, ...)                                                    \
  if (::AscendC::Internal::core().isMixed) {                                                       \
    if ASCEND_IS_AIC                                                                               \
      return ::AscendC::Internal::serveJobs();                                                     \
    ::AscendC::Internal::prepareAll<true>(__VA_ARGS__);                                            \
  } else                                                                                           \
    ::AscendC::Internal::prepareAll<false>(__VA_ARGS__)
#endif
