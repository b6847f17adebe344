// How a product is divided: between cores, and into the tiles that each multiplies at once.
#pragma once

#include <cstdint>

namespace AscendC::tiling {

/// It has the vendor's size and order, as programs copy it to GM. Matmul reads those with a
/// comment.
struct TCubeTiling {
  int32_t usedCoreNum;
  int32_t M, N, Ka, Kb;                          ///< Of the whole matrices.
  int32_t singleCoreM, singleCoreN, singleCoreK; ///< Of one core's part.
  int32_t baseM, baseN, baseK;                   ///< Of one multiplication.
  int32_t depthA1, depthB1, stepM, stepN;
  int32_t isBias; ///< Whether SetBias has an effect.
  int32_t transLength;
  int32_t iterateOrder; ///< Zero if Iterate goes down the rows first.
  int32_t shareMode, shareL1Size, shareL0CSize, shareUbSize;
  int32_t batchM, batchN, singleBatchM, singleBatchN, stepKa, stepKb;
  int32_t depthAL1CacheUB, depthBL1CacheUB, dbL0A, dbL0B, dbL0C;
  int32_t ALayoutInfoB, ALayoutInfoS, ALayoutInfoN, ALayoutInfoG, ALayoutInfoD;
  int32_t BLayoutInfoB, BLayoutInfoS, BLayoutInfoN, BLayoutInfoG, BLayoutInfoD;
  int32_t CLayoutInfoB, CLayoutInfoS1, CLayoutInfoN, CLayoutInfoG, CLayoutInfoS2;
  int32_t BatchNum, mxTypePara;
};

} // namespace AscendC::tiling

using AscendC::tiling::TCubeTiling;
