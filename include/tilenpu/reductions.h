// Sums, maxima and minima: of pairs, of blocks, of repeats, and of whole tensors.
#pragma once

#include "tilenpu/lanes.h"

namespace AscendC {

enum class ReduceType : uint8_t { SUM, MAX, MIN };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

namespace Internal {

template <bool Sets, typename T>
void fold(ReduceType op, Fold kind, const LocalTensor<T>& dst, const LocalTensor<T>& src, Mask mask,
          Repeats repeats, int64_t dstStride, int64_t blockStride, int64_t repeatStride) {
  if (begins<Sets>(mask))
    chip->reduce(Reduction(op), kind, typeOf<T>(), addressOf(dst), dstStride,
                 strided(src, blockStride, repeatStride), repeats);
}

template <typename T>
T readRegister(Pointer which) {
  return valueOf<T>(chip->load(typeOf<T>(), which));
}

/// Of a whole tensor. `repeats` is 1 in count mode.
template <typename T>
void reduceAll(ReduceType op, const LocalTensor<T>& dst, const LocalTensor<T>& src,
               const LocalTensor<T>& work, Repeats repeats, int64_t repeatStride, bool wantsIndex) {
  bool isSum = op == ReduceType::SUM;
  int64_t pitch = repeatStride * kPerBlock<T>, index = 0;
  float result = 0;
  for (int64_t first = 0; first < repeats; first += MAX_REPEAT_TIMES) {
    int64_t results = isSum ? 0 : addressOf(work);
    chip->reduce(Reduction(op), isSum ? Fold::Register : Fold::Value, typeOf<T>(), results, 1,
                 strided(src[first * pitch], 1, repeatStride),
                 min(repeats - first, MAX_REPEAT_TIMES));
    order(PIPE_V, PIPE_S);
    float part = readRegister<T>(isSum ? kSum : kExtreme);
    bool wins = op == ReduceType::MAX ? part > result : part < result;
    if (isSum && first > 0) {
      result += part;
    } else if (first == 0 || wins || (part != part && result == result)) {
      result = part;
      int64_t lane = wantsIndex ? readRegister<int32_t>(kExtreme + 4) : 0;
      index = (first + lane / kLanes<T>)*pitch + lane % kLanes<T>;
    }
  }
  if (repeats <= 0)
    return;
  dst.SetValue(0, result);
  if (wantsIndex)
    dst.SetValue(1, valueOf<T>(index));
  landStores();
}

} // namespace Internal

#define TILENPU_FOLD(Name, kind)                                                                   \
  template <ReduceType Op, typename T, typename U, bool isSetMask = true>                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, Internal::Mask mask,             \
            Internal::Repeats repeats, int32_t dstStride, int32_t blockStride,                     \
            int32_t repeatStride, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {            \
    using Internal::Fold;                                                                          \
    Internal::fold<isSetMask>(Op, kind, dst, src, mask, repeats, dstStride, blockStride,           \
                              repeatStride);                                                       \
  }

TILENPU_FOLD(ReducePairElem, Fold::Pairs)
TILENPU_FOLD(ReduceDataBlock, Fold::Blocks)
TILENPU_FOLD(ReduceRepeat, Op == ReduceType::SUM ? Fold::Value : Fold(order))

// Their older names. Those of pairs and blocks take the repeats before the mask.

#define TILENPU_OLD_PARTIAL(Name, New, Op)                                                         \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Internal::Repeats repeats,       \
            Internal::Mask mask, int32_t dstStride, int32_t blockStride, int32_t repeatStride) {   \
    New<ReduceType::Op, T, T, isSetMask>(dst, src, mask, repeats, dstStride, blockStride,          \
                                         repeatStride);                                            \
  }
#define TILENPU_OLD_WHOLE(Name, Op)                                                                \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Internal::Mask mask,             \
            Internal::Repeats repeats, int32_t dstStride, int32_t blockStride,                     \
            int32_t repeatStride, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {            \
    ReduceRepeat<ReduceType::Op, T, T, isSetMask>(dst, src, mask, repeats, dstStride, blockStride, \
                                                  repeatStride, order);                            \
  }

TILENPU_OLD_PARTIAL(PairReduceSum, ReducePairElem, SUM)
TILENPU_OLD_PARTIAL(BlockReduceSum, ReduceDataBlock, SUM)
TILENPU_OLD_PARTIAL(BlockReduceMax, ReduceDataBlock, MAX)
TILENPU_OLD_PARTIAL(BlockReduceMin, ReduceDataBlock, MIN)
TILENPU_OLD_WHOLE(WholeReduceSum, SUM)
TILENPU_OLD_WHOLE(WholeReduceMax, MAX)
TILENPU_OLD_WHOLE(WholeReduceMin, MIN)

template <typename T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                     Internal::Repeats repeats, int32_t mask, int32_t, int32_t blockStride,
                     int32_t dstStride, int32_t repeatStride) {
  WholeReduceSum<T, isSetMask>(dst, src, mask, repeats, dstStride, blockStride, repeatStride);
}

#define TILENPU_EXTREME(Name, Op)                                                                  \
  template <typename T>                                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,      \
            Internal::Mask mask, int32_t repeats, int32_t repeatStride, bool wantsIndex = false) { \
    if (Internal::begins<true>(mask))                                                              \
      Internal::reduceAll(ReduceType::Op, dst, src, work, repeats, repeatStride, wantsIndex);      \
  }                                                                                                \
  template <typename T>                                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,      \
            int32_t count, bool wantsIndex = false) {                                              \
    Internal::Counted counted(count);                                                              \
    if ASCEND_IS_AIV                                                                               \
      Internal::reduceAll(ReduceType::Op, dst, src, work, count > 0, 8, wantsIndex);               \
  }

TILENPU_EXTREME(ReduceMax, MAX)
TILENPU_EXTREME(ReduceMin, MIN)

template <typename T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               Internal::Mask mask, int32_t repeats, int32_t repeatStride) {
  if (Internal::begins<true>(mask))
    Internal::reduceAll(ReduceType::SUM, dst, src, work, repeats, repeatStride, false);
}

template <typename T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               int32_t count) {
  Internal::Counted<isSetMask> counted(count);
  if ASCEND_IS_AIV
    Internal::reduceAll(ReduceType::SUM, dst, src, work, count > 0, 8, false);
}

template <typename T>
T GetAccVal() {
  return ASCEND_IS_AIV ? Internal::readRegister<T>(Internal::kSum) : T{};
}
template <typename T>
T GetReduceRepeatSumSpr() {
  return GetAccVal<T>();
}

template <typename T>
void GetReduceMaxMinCount(T& value, T& index) {
  if ASCEND_IS_AIC
    return;
  value = Internal::readRegister<T>(Internal::kExtreme);
  index = Internal::readRegister<T>(Internal::kExtreme + 4);
}
template <typename T>
void GetReduceRepeatMaxMinSpr(T& value, T& index) {
  GetReduceMaxMinCount(value, index);
}

} // namespace AscendC
