// How a product is divided: between cores, and into the tiles that each multiplies at once.
#pragma once

#include <cstdint>

// In the vendor's order, as programs copy the struct to GM. Matmul reads the first three rows, and
// `isBias` and `iterateOrder`.
// clang-format off
#define TILENPU_CUBE_TILING(X) \
  X(usedCoreNum) X(M) X(N) X(Ka) X(Kb) \
  X(singleCoreM) X(singleCoreN) X(singleCoreK) \
  X(baseM) X(baseN) X(baseK) \
  X(depthA1) X(depthB1) X(stepM) X(stepN) X(isBias) X(transLength) X(iterateOrder) \
  X(shareMode) X(shareL1Size) X(shareL0CSize) X(shareUbSize) \
  X(batchM) X(batchN) X(singleBatchM) X(singleBatchN) X(stepKa) X(stepKb) \
  X(depthAL1CacheUB) X(depthBL1CacheUB) X(dbL0A) X(dbL0B) X(dbL0C) \
  X(ALayoutInfoB) X(ALayoutInfoS) X(ALayoutInfoN) X(ALayoutInfoG) X(ALayoutInfoD) \
  X(BLayoutInfoB) X(BLayoutInfoS) X(BLayoutInfoN) X(BLayoutInfoG) X(BLayoutInfoD) \
  X(CLayoutInfoB) X(CLayoutInfoS1) X(CLayoutInfoN) X(CLayoutInfoG) X(CLayoutInfoS2) \
  X(BatchNum) X(mxTypePara)
// clang-format on

namespace AscendC::tiling {

struct TCubeTiling {
#define TILENPU_FIELD(name) int32_t name;
  TILENPU_CUBE_TILING(TILENPU_FIELD)
#undef TILENPU_FIELD
};

} // namespace AscendC::tiling

using AscendC::tiling::TCubeTiling;
