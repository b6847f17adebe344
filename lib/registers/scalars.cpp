// Steps on scalars, and branches. Narrower integers are kept extended by their sign.
#include "ops/functions.h"
#include "registers/step.h"

#include <cstring>
#include <functional>

namespace tilenpu::registers {
namespace {

constexpr int64_t kIterationsPerPause = 1 << 13;

void propagateWords(Frame& frame, const Step& step) {
  int64_t undefined = 0;
  for (int slot = 1; slot < step.slotCount; ++slot)
    undefined |= *frame.shadow<int64_t>(step, slot);
  *frame.shadow<int64_t>(step, 0) = undefined ? -1 : 0;
}

/// A number, plus each of two scalars times a further number.
void linear(Frame& frame, const Step& step) {
  frame.word(step, 0) = step.numbers[0] + frame.word(step, 1) * step.numbers[1] +
                        frame.word(step, 2) * step.numbers[2];
}

template <typename Function>
constexpr Kind onWords(const char* name) {
  auto run = [](Frame& frame, const Step& step) {
    int64_t a = frame.word(step, 1), b = frame.word(step, 2);
    frame.word(step, 0) =
        isUnsigned(step.type) ? Function{}(uint64_t(a), uint64_t(b)) : Function{}(a, b);
  };
  return {name, Work::Simple, run, propagateWords};
}

/// Extends the low bits of a scalar, or of a register's first lane. The number says how many.
void extend(Frame& frame, const Step& step) {
  int64_t unused = 64 - step.numbers[0], word = *frame.moved<int64_t>(step, 1) << unused;
  *frame.moved<int64_t>(step, 0) =
      isUnsigned(step.type) ? uint64_t(word) >> unused : word >> unused;
}

/// Of so many bytes, one of the last two slots as the second is true or false.
void choose(Frame& frame, const Step& step) {
  std::memcpy(frame.moved(step, 0), frame.moved(step, frame.word(step, 1) ? 2 : 3),
              step.numbers[0]);
}

void propagateChoice(Frame& frame, const Step& step) {
  moveShadows(frame, step);
  if (*frame.shadow<int64_t>(step, 1))
    std::memset(frame.shadow(step, 0), 0xff, step.numbers[0]);
}

// The first number of a branch is the step that it leads to. None has a result.
void jump(Frame& frame, const Step& step) { frame.next = frame.first + step.numbers[0]; }

void jumpUnlessLess(Frame& frame, const Step& step) {
  if (frame.word(step, 0) >= frame.word(step, 1))
    jump(frame, step);
}

/// Slots: the index, its bound and its step.
void repeat(Frame& frame, const Step& step) {
  if ((frame.word(step, 0) += frame.word(step, 2)) < frame.word(step, 1))
    jump(frame, step);
  if (++frame.iterations == kIterationsPerPause)
    frame.pause();
}

void requireAllDefined(Frame& frame, const Step& step) {
  for (int slot = 0; slot < step.slotCount; ++slot)
    frame.requireDefined(step, slot);
}

const Register kinds{
    {"linear", Work::Simple, linear, propagateWords},
    onWords<Multiply>("word_mul"),
    onWords<Divide>("word_div"),
    onWords<Remainder>("word_rem"),
    onWords<Maximum>("word_max"),
    onWords<Minimum>("word_min"),
    onWords<BitAnd>("word_and"),
    onWords<BitOr>("word_or"),
    onWords<BitXor>("word_xor"),
    onWords<ShiftLeft>("word_shl"),
    onWords<ShiftRight>("word_shr"),
    onWords<std::equal_to<>>("word_eq"),
    onWords<std::not_equal_to<>>("word_ne"),
    onWords<std::less<>>("word_lt"),
    onWords<std::less_equal<>>("word_le"),
    onWords<std::greater<>>("word_gt"),
    onWords<std::greater_equal<>>("word_ge"),
    {"extend", Work::Simple, extend, moveShadows},
    {"choose", Work::Simple, choose, propagateChoice},
    {"jump", Work::Simple, jump},
    {"jump_unless_less", Work::Branch, jumpUnlessLess, requireAllDefined},
    {"repeat", Work::Simple, repeat},
    // Accesses happen in order here, so a memory barrier only takes time.
    {"barrier", Work::Barrier, [](Frame&, const Step&) {}},
};

} // namespace
} // namespace tilenpu::registers
