// Bitwise operations, comparisons and selection.
#include "ops/elementwise.h"
#include "ops/functions.h"

#include <functional>

namespace tilenpu {
namespace {

// A count that is negative, or not below the width, shifts every bit out.
void shiftRight(Core&, const Instruction& instruction) {
  withComputeType(instruction.in().type, [&]<typename T>() {
    if constexpr (std::integral<T>)
      runBinary<T, T>(instruction, binaryLoop<ShiftRight, T>);
  });
}

void invert(Core&, const Instruction& instruction) {
  View in = instruction.in(), out = instruction.out();
  auto ones = static_cast<uint8_t>(in.type == Type::I1 ? 1 : 0xff);
  int64_t bytes = out.count() * width(out.type);
  auto* from = static_cast<const uint8_t*>(gather(in));
  uint8_t* __restrict to = scratch<uint8_t>(bytes);
  for (int64_t i = 0; i < bytes; ++i)
    to[i] = from[i] ^ ones;
  scatter(out, to);
}

/// An initialised lane that is all `Decisive` bits settles an and, or an or, by itself. This is how
/// a mask switches padding lanes off.
template <bool Decisive>
void propagateUnlessSettled(Core&, const Instruction& values, const Instruction& shadow) {
  int64_t settling = !Decisive ? 0 : values.in().type == Type::I1 ? 1 : -1;
  const int64_t *left = read<int64_t>(values.in(0)), *right = read<int64_t>(values.in(1));
  int32_t *lanes = undefinedLanes(shadow.in(0)), *others = undefinedLanes(shadow.in(1));
  for (int64_t i = 0, count = shadow.out().count(); i < count; ++i) {
    bool settled = (!lanes[i] && left[i] == settling) || (!others[i] && right[i] == settling);
    lanes[i] = settled ? 0 : lanes[i] | others[i];
  }
  write(shadow.out(), lanes);
}

template <typename Comparison>
constexpr Operation comparison(const char* name) {
  auto execute = [](Core&, const Instruction& instruction) {
    withComputeType(instruction.in().type, [&]<typename T>() {
      runBinary<T, int32_t>(instruction, binaryLoop<Comparison, T, int32_t>);
    });
  };
  return {name, execute, broadcastInputs, propagateByLane};
}

template <typename T>
TILENPU_WIDE void selectLoop(T* out, const int32_t* mask, const T* yes, const T* no,
                             int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    T ifSet = yes[i], otherwise = no[i];
    out[i] = mask[i] ? ifSet : otherwise;
  }
}

/// Selects among the last two inputs of `instruction` by `condition`.
template <typename T>
T* selectAs(const View& condition, const Instruction& instruction) {
  const int32_t* mask = read<int32_t>(condition);
  Lanes<T> yes(instruction.in(1)), no(instruction.in(2));
  T* out = prepare<T>(instruction.out());
  for (int64_t i = 0, count = condition.count(); i < count; i += kChunk)
    selectLoop(out + i, mask + i, yes.at(i), no.at(i), std::min(kChunk, count - i));
  return out;
}

void select(Core&, const Instruction& instruction) {
  if (instruction.out().type == Type::I64)
    write(instruction.out(), selectAs<int64_t>(instruction.in(0), instruction));
  else
    write(instruction.out(), selectAs<int32_t>(instruction.in(0), instruction));
}

/// The lane that is not chosen does not matter.
void propagateSelect(Core&, const Instruction& values, const Instruction& shadow) {
  const int32_t* undefinedChoice = undefinedLanes(shadow.in(0));
  int64_t* chosen = selectAs<int64_t>(values.in(0), shadow);
  for (int64_t i = 0, count = shadow.out().count(); i < count; ++i)
    chosen[i] |= undefinedChoice[i];
  write(shadow.out(), chosen);
}

const Register operations{
    bitwise<BitAnd>("vand", propagateUnlessSettled<false>),
    bitwise<BitOr>("vor", propagateUnlessSettled<true>),
    bitwise<BitXor>("vxor", propagateByLane),
    bitwise<ShiftLeft>("vshl", propagateByLane),
    {"vshr", shiftRight, broadcastInputs, propagateByLane},
    {"vnot", invert, broadcastInputs, propagateByLane},
    comparison<std::equal_to<>>("vcmp_eq"),
    comparison<std::not_equal_to<>>("vcmp_ne"),
    comparison<std::less<>>("vcmp_lt"),
    comparison<std::less_equal<>>("vcmp_le"),
    comparison<std::greater<>>("vcmp_gt"),
    comparison<std::greater_equal<>>("vcmp_ge"),
    {"vsel", select, broadcastBits, propagateSelect},
};

} // namespace
} // namespace tilenpu
