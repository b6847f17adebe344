// The functions of the advanced API that work on rows. Each row starts a block. As in maths.h,
// their instructions are not the vendor's.
#pragma once

#include "tilenpu/arithmetic.h"
#include "tilenpu/reductions.h"

namespace AscendC {

/// `outter` rows of `inner` elements, of which the first `n` count.
struct SumParams {
  uint32_t outter = 1, inner, n;
};
using MeanParams = SumParams;

template <typename T, int32_t = -1, bool = false, bool = false>
void Sum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const SumParams& params) {
  for (uint32_t row = 0; row < params.outter; ++row)
    ReduceSum(dst[row], src[row * params.inner], dst, params.n);
}

template <typename T, typename = T, bool = false, bool = false, int32_t = -1>
void Mean(const LocalTensor<T>& dst, const LocalTensor<T>& src, const MeanParams& params) {
  Sum(dst, src, params);
  Muls(dst, dst, static_cast<T>(1.0f / params.n), params.outter);
}

/// Of one or two axes, along the one of them that has size 1 in `src`.
template <typename T, int32_t Rank, int32_t Axis, bool = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape,
               const uint32_t*) {
  using namespace Internal;
  static_assert(Rank >= 1 && Rank <= 2 && Axis >= 0 && Axis < Rank, "it takes one or two axes");
  static_assert(sizeof(T) == 2 || sizeof(T) == 4, "only elements of 16 and 32 bits are simulated");
  if ASCEND_IS_AIC
    return;
  int64_t rows = Rank == 2 ? dstShape[0] : 1, columns = dstShape[Rank - 1];
  bool repeatsElements = Axis == Rank - 1, isAligned = rows == 1 || columns % kPerBlock<T> == 0;
  order(PIPE_V, PIPE_S);
  for (int64_t row = 0; row < rows; ++row) {
    LocalTensor<T> to = dst[row * columns];
    if (isAligned && repeatsElements) {
      Duplicate(to, src.GetValue(row), columns);
    } else if (isAligned) {
      Counted counted(columns);
      chip->unary(Unary::Copy, typeOf<T>(), strided(to), strided(src), 1);
    } else {
      for (int64_t column = 0; column < columns; ++column)
        to.SetValue(column, src.GetValue(repeatsElements ? row : column));
    }
  }
  landStores();
}

// The same with room for temporaries, which these do not need.

template <typename T, int32_t = -1, bool = false, bool = false>
void Sum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&,
         const SumParams& params) {
  Sum(dst, src, params);
}

template <typename T, typename = T, bool = false, bool = false, int32_t = -1>
void Mean(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&,
          const MeanParams& params) {
  Mean(dst, src, params);
}

template <typename T, int32_t Rank, int32_t Axis, bool = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape,
               const uint32_t* srcShape, const LocalTensor<uint8_t>&) {
  Broadcast<T, Rank, Axis>(dst, src, dstShape, srcShape);
}

/// Its older name.
template <typename T, int32_t Rank, int32_t Axis, bool = false, typename... Arguments>
void BroadCast(const Arguments&... arguments) {
  Broadcast<T, Rank, Axis>(arguments...);
}

} // namespace AscendC
