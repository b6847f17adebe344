// The host's side of Matmul. The division is our own, and may differ from the vendor's.
#pragma once

#include "kernel_tiling/kernel_tiling.h"
#include "tiling/platform/platform_ascendc.h"

#include <algorithm>
#include <cstring>
#include <iostream>
#include <tuple>

namespace optiling {

/// The host's older form of the same struct.
struct TCubeTiling : AscendC::tiling::TCubeTiling {
#define TILENPU_ACCESSORS(name)                                                                    \
  int32_t get_##name() const { return name; }                                                      \
  void set_##name(int32_t value) { name = value; }
  TILENPU_CUBE_TILING(TILENPU_ACCESSORS)
#undef TILENPU_ACCESSORS

  size_t GetDataSize() const { return sizeof *this; }
  void SaveToBuffer(void* buffer, size_t room) const {
    std::memcpy(buffer, this, std::min(room, sizeof *this));
  }
};

} // namespace optiling

namespace matmul_tiling {

enum class TPosition { GM, VECIN, VECOUT, VECCALC, LCM = VECCALC };
enum class CubeFormat { ND, ND_ALIGN };
enum class DataType { DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_BF16, DT_BFLOAT16 = DT_BF16 };
enum class MatrixTraverse { NOSET, FIRSTM, FIRSTN };

/// For one core. Each setter returns 0.
class MatmulApiTiling {
public:
  MatmulApiTiling() = default;
  explicit MatmulApiTiling(const platform_ascendc::PlatformAscendC&) {}

  int32_t SetAType(TPosition, CubeFormat, DataType type, bool = false) {
    return size = type == DataType::DT_FLOAT ? 4 : type == DataType::DT_INT8 ? 1 : 2, 0;
  }
  int32_t SetBType(TPosition, CubeFormat, DataType, bool = false) { return 0; }
  int32_t SetCType(TPosition, CubeFormat, DataType) { return 0; }
  int32_t SetBiasType(TPosition, CubeFormat, DataType) { return 0; }
  int32_t SetBufferSpace(int32_t = -1, int32_t = -1, int32_t = -1, int32_t = -1) { return 0; }

  int32_t SetShape(int32_t m, int32_t n, int32_t k) { return shape = {m, n, k}, 0; }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t k) { return SetOrgShape(m, n, k, k); }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t ka, int32_t kb) {
    return whole = {m, n, ka}, wholeKb = kb, 0;
  }
  int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    return base = {m, n, k}, 0;
  }
  int32_t EnableBias(bool isOn = false) { return hasBias = isOn, 0; }
  int32_t SetBias(bool isOn = false) { return EnableBias(isOn); }
  int32_t SetTraverse(MatrixTraverse given) { return traverse = given, 0; }

  /// Returns -1 if the shapes are missing, or the fixed tile does not fit the cube's buffers.
  int64_t GetTiling(TCubeTiling& tiling) const {
    Sizes all = shape.m > 0 ? shape : whole;
    if (all.m <= 0 || all.n <= 0 || all.k <= 0)
      return -1;
    Sizes part = single.m > 0 && single.n > 0 ? single : divide(all);
    Sizes tile{base.m > 0 ? base.m : std::min(roundUp(part.m, 16), 128),
               base.n > 0 ? base.n : std::min(roundUp(part.n, 16), 256),
               base.k > 0 ? base.k : std::min(roundUp(all.k, 32), 128 / size)};
    if (base.m <= 0)
      tile.m = std::min(tile.m, kSums / tile.n / 16 * 16);
    if (base.n <= 0)
      tile.n = std::min(tile.n, kSums / std::max(tile.m, 1) / 16 * 16);
    if (tile.m * tile.n > kSums || tile.m * tile.n == 0 ||
        std::max(tile.m, tile.n) * tile.k * size > kFactorBytes)
      return -1;
    Sizes outer = whole.m > 0 ? whole : all;
    tiling = {ceilDiv(all.m, part.m) * ceilDiv(all.n, part.n),
              outer.m,
              outer.n,
              outer.k,
              wholeKb > 0 ? wholeKb : outer.k,
              part.m,
              part.n,
              all.k,
              tile.m,
              tile.n,
              tile.k,
              1,
              1,
              1,
              1,
              hasBias,
              0,
              traverse == MatrixTraverse::FIRSTN};
    return 0;
  }

protected:
  struct Sizes {
    int32_t m = 0, n = 0, k = 0;
  };

  int32_t cores = 1;
  Sizes single;

private:
  static constexpr int32_t kSums = 32 << 10, kFactorBytes = 64 << 10;

  static int32_t ceilDiv(int32_t value, int32_t unit) { return (value + unit - 1) / unit; }
  static int32_t roundUp(int32_t value, int32_t unit) { return ceilDiv(value, unit) * unit; }

  /// The part with the least work, and of those the one that loads least. Rows are divided first.
  Sizes divide(Sizes all) const {
    auto share = [](int32_t extent, int32_t parts, int32_t unit) {
      return std::min(extent, roundUp(ceilDiv(extent, parts), unit > 0 ? unit : 16));
    };
    auto cost = [](Sizes part) { return std::tuple(int64_t{part.m} * part.n, part.m + part.n); };
    Sizes best = all;
    for (int32_t down = cores; down > 0; --down) {
      Sizes part{share(all.m, down, base.m), share(all.n, cores / down, base.n), all.k};
      if (cost(part) < cost(best))
        best = part;
    }
    return best;
  }

  Sizes shape, whole, base;
  int32_t wholeKb = 0, size = 2;
  bool hasBias = false;
  MatrixTraverse traverse = MatrixTraverse::NOSET;
};

struct MultiCoreMatmulTiling : MatmulApiTiling {
  using MatmulApiTiling::MatmulApiTiling;

  int32_t SetDim(int32_t count) { return cores = count, 0; }
  int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    return single = {m, n, k}, 0;
  }
};

} // namespace matmul_tiling
