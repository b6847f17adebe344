// Comparisons, which write a bit for each lane, and the selections that read them.
#pragma once

#include "tilenpu/arithmetic.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

namespace Internal {

inline Comparison comparisonOf(CMPMODE mode) {
  constexpr Comparison all[] = {Comparison::Lt, Comparison::Gt, Comparison::Eq,
                                Comparison::Le, Comparison::Ge, Comparison::Ne};
  return all[int(mode)];
}

/// Calls `issue(first element, repeats)`. As on the chip, only whole repeats are compared.
template <typename T, typename Issue>
void inWholeRepeats(uint32_t count, Issue issue) {
  // The bits of so many fill whole blocks.
  constexpr int64_t kMost = 252;
  if (count % kLanes<T> != 0 && core().isChecked && !core().isCube)
    fail(Failure::Misaligned,
         "%%s leaves out the last %ld of %ld elements: it takes multiples of %ld",
         count % kLanes<T>, count, kLanes<T>);
  for (int64_t done = 0, all = count / kLanes<T>; done < all; done += kMost)
    issue(done * kLanes<T>, min(all - done, kMost));
}

/// A comparison takes whole repeats, so what it reads past the end of a tensor is of no account.
template <typename T>
int64_t lanesIn(const LocalTensor<T>& tensor) {
  return (tensor.end_ - tensor.address_) / int64_t{sizeof(T)};
}

/// Puts a value in the compare mask, by way of UB. The mask and its mode stay as they are.
template <typename T>
void holdInCompareMask(T value) {
  State before;
  chip->getState(&before);
  SetMaskNorm();
  SetVectorMask<T>(kPerBlock<T>);
  chip->duplicate(typeOf<T>(), {kReservedUB}, scalarOf(value), 1);
  PipeBarrier<PIPE_V>();
  chip->setCompareMask(kReservedUB);
  PipeBarrier<PIPE_V>();
  chip->setControl(State::kCountMode, before.control);
  chip->setMask(before.mask[1], before.mask[0]);
}

} // namespace Internal

template <typename T, typename U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, Internal::Mask, Internal::Repeats repeats,
             const BinaryRepeatParams& params) {
  using namespace Internal;
  if ASCEND_IS_AIV
    chip->compare(comparisonOf(mode), typeOf<T>(), addressOf(dst), TILENPU_SRC(src0, params),
                  TILENPU_SRC(src1, params), repeats, min(lanesIn(src0), lanesIn(src1)));
}

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, uint32_t count) {
  Internal::inWholeRepeats<T>(count, [&](int64_t first, int64_t repeats) {
    Compare(dst[first / Internal::kBits<U>], src0[first], src1[first], mode, MASK_PLACEHOLDER,
            repeats, {});
  });
}

template <typename T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             Internal::Mask mask, const BinaryRepeatParams& params) {
  using namespace Internal;
  if (begins<isSetMask>(mask))
    chip->compareToMask(comparisonOf(mode), typeOf<T>(), TILENPU_SRC(src0, params),
                        TILENPU_SRC(src1, params));
}

#define TILENPU_COMPARE_SCALAR(Name)                                                               \
  template <typename T, typename U, bool isSetMask = true>                                         \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode,          \
            Internal::Mask, Internal::Repeats repeats, const UnaryRepeatParams& params) {          \
    using namespace Internal;                                                                      \
    if ASCEND_IS_AIV                                                                               \
      chip->compareScalar(comparisonOf(mode), typeOf<T>(), addressOf(dst),                         \
                          TILENPU_SRC(src, params), scalarOf(scalar), repeats, lanesIn(src));      \
  }                                                                                                \
  template <typename T, typename U>                                                                \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode,          \
            uint32_t count) {                                                                      \
    Internal::inWholeRepeats<T>(count, [&](int64_t first, int64_t repeats) {                       \
      Name(dst[first / Internal::kBits<U>], src[first], scalar, mode, MASK_PLACEHOLDER, repeats,   \
           {});                                                                                    \
    });                                                                                            \
  }

TILENPU_COMPARE_SCALAR(CompareScalar)
TILENPU_COMPARE_SCALAR(Compares)

template <typename T>
void GetCmpMask(const LocalTensor<T>& dst) {
  if ASCEND_IS_AIV
    Internal::chip->getCompareMask(Internal::addressOf(dst));
}

template <typename T>
void SetCmpMask(const LocalTensor<T>& src) {
  if ASCEND_IS_AIV
    Internal::chip->setCompareMask(Internal::addressOf(src));
}

// In these two, the program has set the compare mask.

template <typename T, SELMODE Mode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
            Internal::Repeats repeats, const BinaryRepeatParams& params) {
  using namespace Internal;
  if ASCEND_IS_AIV
    chip->select(Selection(Mode), typeOf<T>(), TILENPU_DST(params), TILENPU_SRC(src0, params),
                 TILENPU_SRC(src1, params), repeats);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            Internal::Repeats repeats, const BinaryRepeatParams& params) {
  Select<T, SELMODE::VSEL_TENSOR_SCALAR_MODE>(dst, src0, bits.template ReinterpretCast<T>(),
                                              repeats, params);
}

template <typename T, typename U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, Internal::Mask mask,
            Internal::Repeats repeats, const BinaryRepeatParams& params) {
  if (!Internal::begins<isSetMask>(mask))
    return;
  if (mode == SELMODE::VSEL_TENSOR_SCALAR_MODE)
    Internal::fail(Internal::Failure::Assertion,
                   "%%s is given a tensor in VSEL_TENSOR_SCALAR_MODE");
  if (mode == SELMODE::VSEL_CMPMASK_SPR) {
    // It takes a whole register, however few bits a repeat has.
    Internal::chip->setCompareMask(bits.GetPhyAddr());
    PipeBarrier<PIPE_V>();
    return Select<T, SELMODE::VSEL_CMPMASK_SPR>(dst, src0, src1, repeats, params);
  }
  Internal::holdInCompareMask<uint32_t>(bits.GetPhyAddr());
  Select<T, SELMODE::VSEL_TENSOR_TENSOR_MODE>(dst, src0, src1, repeats, params);
}

template <typename T, typename U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            T scalar, SELMODE mode, Internal::Mask mask, Internal::Repeats repeats,
            const BinaryRepeatParams& params) {
  if (!Internal::begins<isSetMask>(mask))
    return;
  if (mode != SELMODE::VSEL_TENSOR_SCALAR_MODE)
    Internal::fail(Internal::Failure::Assertion,
                   "%%s takes a scalar only in VSEL_TENSOR_SCALAR_MODE");
  Internal::holdInCompareMask(scalar);
  Select(dst, bits, src0, repeats, params);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, uint32_t count) {
  Internal::Counted counted(count);
  Select<T, U, false>(dst, bits, src0, src1, mode, MASK_PLACEHOLDER, 1, {});
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            T scalar, SELMODE mode, uint32_t count) {
  Internal::Counted counted(count);
  Select<T, U, false>(dst, bits, src0, scalar, mode, MASK_PLACEHOLDER, 1, {});
}

} // namespace AscendC
