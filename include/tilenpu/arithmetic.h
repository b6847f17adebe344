// The vector API that works lane by lane. Each function has a form with a count, and one with a
// mask, repeats and strides.
#pragma once

#include "tilenpu/lanes.h"

namespace AscendC {
namespace Internal {

/// The chip's logic has lanes of 16 bits, whatever the tensor's are.
template <typename T>
constexpr Type logicType() {
  static_assert(std::is_integral_v<T>, "logic takes integers");
  return Type::I16;
}

template <typename To, typename From>
Rounding roundingOf(RoundMode mode) {
  constexpr Rounding modes[] = {Rounding::NearestEven, Rounding::NearestEven, Rounding::Floor,
                                Rounding::Ceil,        Rounding::NearestAway, Rounding::Truncate,
                                Rounding::Odd};
  constexpr Type to = typeOf<To>(), from = typeOf<From>();
  constexpr bool isExact = isFloat(from) ? isFloat(to) && width(to) > width(from)
                                         : !isFloat(to) || width(to) > width(from);
  constexpr bool needsMode =
      isFloat(from) ? !isExact && to != Type::F16 && width(to) > 1 : from == Type::I64 && !isExact;
  bool isTaken = mode == RoundMode::CAST_ODD    ? from == Type::F32 && to == Type::F16
                 : mode == RoundMode::CAST_NONE ? !needsMode
                                                : !isExact;
  if (!isTaken)
    fail(Failure::Assertion, "%%s does not take that RoundMode for these types%s",
         isExact ? ": use CAST_NONE" : "");
  return modes[int(mode)];
}

} // namespace Internal

#define TILENPU_UNARY(Name, op, type)                                                              \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Internal::Mask mask,             \
            Internal::Repeats repeats, const UnaryRepeatParams& params) {                          \
    using namespace Internal;                                                                      \
    if (begins<isSetMask>(mask))                                                                   \
      chip->unary(Unary::op, type<T>(), TILENPU_DST(params), TILENPU_SRC(src, params), repeats);   \
  }                                                                                                \
  template <typename T>                                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) {                 \
    Internal::Counted counted(count);                                                              \
    Name<T, false>(dst, src, MASK_PLACEHOLDER, 1, {});                                             \
  }

TILENPU_UNARY(Abs, Abs, typeOf)
TILENPU_UNARY(Exp, Exp, typeOf)
TILENPU_UNARY(Ln, Ln, typeOf)
TILENPU_UNARY(Not, Not, logicType)
TILENPU_UNARY(Reciprocal, Reciprocal, typeOf)
TILENPU_UNARY(Relu, Relu, typeOf)
TILENPU_UNARY(Rsqrt, Rsqrt, typeOf)
TILENPU_UNARY(Sqrt, Sqrt, typeOf)

/// `Types` are its template's, `Source` is one of them, and the rest is the instruction's start.
#define TILENPU_TWO_TENSORS(Name, Types, Arguments, Source, instruction, ...)                      \
  template <Types, bool isSetMask = true>                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0,                            \
            const LocalTensor<Source>& src1, Internal::Mask mask, Internal::Repeats repeats,       \
            const BinaryRepeatParams& params) {                                                    \
    using namespace Internal;                                                                      \
    if (begins<isSetMask>(mask))                                                                   \
      chip->instruction(__VA_ARGS__, TILENPU_DST(params), TILENPU_SRC(src0, params),               \
                        TILENPU_SRC(src1, params), repeats);                                       \
  }                                                                                                \
  template <Types>                                                                                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0,                            \
            const LocalTensor<Source>& src1, int32_t count) {                                      \
    Internal::Counted counted(count);                                                              \
    Name<Arguments, false>(dst, src0, src1, MASK_PLACEHOLDER, 1,                                   \
                           Internal::kDenseBinary<T, Source>);                                     \
  }
#define TILENPU_BOTH(first, second) first, second
#define TILENPU_BINARY(Name, type)                                                                 \
  TILENPU_TWO_TENSORS(Name, typename T, T, T, binary, Binary::Name, type<T>())
#define TILENPU_FUSED(Name, op)                                                                    \
  TILENPU_TWO_TENSORS(Name, typename T, T, T, fused, Fused::op, typeOf<T>(), typeOf<T>())
#define TILENPU_CONVERTING(Name, op)                                                               \
  TILENPU_TWO_TENSORS(Name, TILENPU_BOTH(typename T, typename U), TILENPU_BOTH(T, U), U, fused,    \
                      Fused::op, typeOf<T>(), typeOf<U>())

TILENPU_BINARY(Add, typeOf)
TILENPU_BINARY(Sub, typeOf)
TILENPU_BINARY(Mul, typeOf)
TILENPU_BINARY(Div, typeOf)
TILENPU_BINARY(Max, typeOf)
TILENPU_BINARY(Min, typeOf)
TILENPU_BINARY(And, logicType)
TILENPU_BINARY(Or, logicType)
TILENPU_FUSED(AddRelu, AddRelu)
TILENPU_FUSED(SubRelu, SubRelu)
TILENPU_FUSED(FusedMulAdd, MulDstAdd)
TILENPU_FUSED(FusedMulAddRelu, MulDstAddRelu)
TILENPU_FUSED(MulAddRelu, MulDstAddRelu)
TILENPU_CONVERTING(MulAddDst, MulAddDst)
TILENPU_CONVERTING(MulCast, Mul)
TILENPU_CONVERTING(AddReluCast, AddRelu)
TILENPU_CONVERTING(SubReluCast, SubRelu)

#define TILENPU_OPERATOR(symbol, Name)                                                             \
  template <typename T>                                                                            \
  auto operator symbol(const LocalTensor<T>& a, const LocalTensor<T>& b) {                         \
    auto work = [=](const LocalTensor<T>& dst) { Name(dst, a, b, dst.GetSize()); };                \
    return Internal::Deferred<decltype(work)>{work};                                               \
  }

TILENPU_OPERATOR(+, Add)
TILENPU_OPERATOR(-, Sub)
TILENPU_OPERATOR(*, Mul)
TILENPU_OPERATOR(/, Div)
TILENPU_OPERATOR(&, And)
TILENPU_OPERATOR(|, Or)

/// As above. `Given` is the type that the instruction takes the scalar in.
#define TILENPU_WITH_SCALAR(Name, Types, Arguments, Source, Given, instruction, ...)               \
  template <Types, bool isSetMask = true>                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& scalar,       \
            Internal::Mask mask, Internal::Repeats repeats, const UnaryRepeatParams& params) {     \
    using namespace Internal;                                                                      \
    if (begins<isSetMask>(mask))                                                                   \
      chip->instruction(__VA_ARGS__, TILENPU_DST(params), TILENPU_SRC(src, params),                \
                        scalarOf<Given>(scalar), repeats);                                         \
  }                                                                                                \
  template <Types, bool isSetMask = true>                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& scalar,       \
            int32_t count) {                                                                       \
    Internal::Counted<isSetMask> counted(count);                                                   \
    Name<Arguments, false>(dst, src, scalar, MASK_PLACEHOLDER, 1,                                  \
                           Internal::kDenseUnary<T, Source>);                                      \
  }
#define TILENPU_BINARY_SCALAR(Name, op)                                                            \
  TILENPU_WITH_SCALAR(Name, typename T, T, T, T, binaryScalar, Binary::op, typeOf<T>())

TILENPU_BINARY_SCALAR(Adds, Add)
TILENPU_BINARY_SCALAR(Muls, Mul)
TILENPU_BINARY_SCALAR(Maxs, Max)
TILENPU_BINARY_SCALAR(Mins, Min)
TILENPU_BINARY_SCALAR(ShiftLeft, ShiftLeft)
TILENPU_BINARY_SCALAR(ShiftRight, ShiftRight)
TILENPU_WITH_SCALAR(LeakyRelu, typename T, T, T, float, fusedScalar, Fused::LeakyRelu, typeOf<T>(),
                    typeOf<T>())
TILENPU_WITH_SCALAR(Axpy, TILENPU_BOTH(typename T, typename U), TILENPU_BOTH(T, U), U, float,
                    fusedScalar, Fused::MulAddDst, typeOf<T>(), typeOf<U>())

template <typename T, bool isSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar,
                Internal::Mask mask, Internal::Repeats repeats, const UnaryRepeatParams& params,
                bool rounds) {
  if (rounds)
    Internal::refuse("with rounding");
  ShiftRight<T, isSetMask>(dst, src, scalar, mask, repeats, params);
}

/// For a Cast from int32_t to half.
inline void SetDeqScale(half scale) {
  Internal::registers().deqScale = scale, Internal::registers().hasDeqScale = true;
}

template <typename T, typename U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, Internal::Mask mask,
          Internal::Repeats repeats, const UnaryRepeatParams& params) {
  using namespace Internal;
  if (!begins<isSetMask>(mask))
    return;
  Strided to = TILENPU_DST(params), from = TILENPU_SRC(src, params);
  if constexpr (std::is_same_v<T, half> && std::is_same_v<U, int32_t>) {
    if (!registers().hasDeqScale)
      fail(Failure::Assertion, "%%s from int32_t to half comes before SetDeqScale");
    chip->fusedScalar(Fused::Mul, Type::F16, Type::I32, to, from, {bitsIn(registers().deqScale)},
                      repeats);
  } else if constexpr (kBits<T> == 4 || kBits<U> == 4) {
    static_assert(std::is_same_v<T, half> || std::is_same_v<U, half>, "int4b_t converts with half");
    chip->convertNibbles(kBits<T> == 4, roundingOf<T, U>(mode), to, from, repeats);
  } else {
    chip->convert(typeOf<T>(), typeOf<U>(), roundingOf<T, U>(mode), to, from, repeats);
  }
}

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, uint32_t count) {
  Internal::Counted counted(count);
  Cast<T, U, false>(dst, src, mode, MASK_PLACEHOLDER, 1, Internal::kDenseUnary<T, U>);
}

template <typename T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, const T& value, Internal::Mask mask,
               Internal::Repeats repeats, uint16_t blockStride, uint8_t repeatStride) {
  using namespace Internal;
  if (begins<isSetMask>(mask))
    chip->duplicate(typeOf<T>(), strided(dst, blockStride, repeatStride), scalarOf(value), repeats);
}

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& value, int32_t count) {
  Internal::Counted counted(count);
  Duplicate<T, false>(dst, value, MASK_PLACEHOLDER, 1, 1, 8);
}

/// The scalar unit writes the first block. Each addition then doubles what is there.
template <typename T>
void ArithProgression(const LocalTensor<T>& dst, T first, T step, int32_t count) {
  using namespace Internal;
  if ASCEND_IS_AIC
    return;
  order(PIPE_V, PIPE_S);
  for (int32_t i = 0; i < min(count, kPerBlock<T>); ++i)
    dst.SetValue(i, first + step * i);
  landStores();
  for (int32_t done = kPerBlock<T>; done < count; done *= 2) {
    Adds(dst[done], dst, static_cast<T>(step * done), min(done, count - done));
    PipeBarrier<PIPE_V>();
  }
}

/// Its newer name.
template <typename T>
void Arange(const LocalTensor<T>& dst, T first, T step, int32_t count) {
  ArithProgression(dst, first, step, count);
}

/// Each lane gets `first` plus its index, for which the masked lanes count too.
template <typename T>
void CreateVecIndex(const LocalTensor<T>& dst, const T& first, Internal::Mask mask,
                    Internal::Repeats repeats, uint16_t blockStride, uint8_t repeatStride) {
  using namespace Internal;
  if ASCEND_IS_AIC
    return;
  LocalTensor<T> lanes = temporaries<T>();
  ArithProgression<T>(lanes, first, 1, kLanes<T>);
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    Adds(dst[repeat * repeatStride * kPerBlock<T>], lanes, static_cast<T>(repeat * kLanes<T>), mask,
         1, {blockStride, 1, 0, 0});
    PipeBarrier<PIPE_V>();
  }
}

template <typename T>
void CreateVecIndex(const LocalTensor<T>& dst, const T& first, uint32_t count) {
  ArithProgression<T>(dst, first, 1, count);
}

} // namespace AscendC
