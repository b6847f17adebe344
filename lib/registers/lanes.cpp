// Steps that move elements between lanes, or choose between them.
#include "data/copy.h"
#include "registers/step.h"

#include <algorithm>
#include <cstring>

namespace tilenpu::registers {
namespace {

/// Of so many bytes.
void copyBytes(Frame& frame, const Step& step) {
  std::memcpy(frame.moved(step, 0), frame.moved(step, 1), step.numbers[0]);
}

TILENPU_WIDE void copyRegister(std::byte* to, const std::byte* from) {
  copyFixed<kRegisterBytes>(to, from);
}

void prepareCopy(Step& step) {
  if (step.numbers[0] == kRegisterBytes)
    step.run = [](Frame& frame, const Step& self) {
      copyRegister(frame.moved(self, 0), frame.moved(self, 1));
    };
}

/// Numbers: rows and columns, then their strides in the result, then those in the source.
void copyStrided(Frame& frame, const Step& step) {
  auto [rows, columns, toRow, toColumn, fromRow, fromColumn] = step.numbers;
  copy(View::of(frame.moved(step, 0), step.type, {{rows, toRow}, {columns, toColumn}}),
       View::of(frame.moved(step, 1), step.type, {{rows, fromRow}, {columns, fromColumn}}));
}

template <typename T>
TILENPU_WIDE void splat(Frame& frame, const Step& step) {
  T *out = frame.moved<T>(step, 0), element = *frame.moved<T>(step, 1);
  for (int64_t i = 0; i < kLanes<T>; ++i)
    out[i] = element;
}

void prepareSplat(Step& step) {
  step.run = withWidth(width(step.type), []<typename T>() -> Action { return splat<T>; });
}

/// Each element is cut to the low part, or extended with zeros.
template <typename To, typename From>
TILENPU_WIDE void resizeLoop(To* __restrict out, const From* in, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    out[i] = static_cast<To>(in[i]);
}

/// Numbers: the bytes of an element of the result, and how many there are.
void prepareResize(Step& step) {
  step.run = withWidth(width(step.type), [&]<typename From>() {
    return withWidth(step.numbers[0], []<typename To>() -> Action {
      return [](Frame& frame, const Step& self) {
        resizeLoop(frame.moved<To>(self, 0), frame.moved<From>(self, 1), self.numbers[1]);
      };
    });
  });
}

template <typename T>
TILENPU_WIDE void select(Frame& frame, const Step& step) {
  T* out = frame.moved<T>(step, 0);
  const auto* mask = frame.value<MaskLane<T>>(step, 1);
  const T *chosen = frame.moved<T>(step, 2), *otherwise = frame.moved<T>(step, 3);
#pragma omp simd
  for (int64_t i = 0; i < kLanes<T>; ++i) {
    T a = chosen[i], b = otherwise[i];
    out[i] = mask[i] & 1 ? a : b;
  }
}

template <typename T>
TILENPU_WIDE void spoilLoop(T* shadow, const MaskLane<T>* shadowOfMask) {
#pragma omp simd
  for (int64_t i = 0; i < kLanes<T>; ++i)
    shadow[i] |= -T(shadowOfMask[i] & 1);
}

/// Slots: a mask, what its active lanes take, and what the others take.
void prepareSelect(Step& step) {
  withWidth(width(step.type), [&]<typename T>() {
    step.run = select<T>;
    step.propagate = [](Frame& frame, const Step& self) {
      moveShadows(frame, self);
      spoilLoop(frame.shadow<T>(self, 0), frame.shadow<MaskLane<T>>(self, 1));
    };
  });
}

/// A register of ones, then one of zeros.
constexpr auto kOnesThenZeros = [] {
  std::array<uint8_t, 2 * kRegisterBytes> bytes = {};
  std::fill_n(bytes.begin(), kRegisterBytes, 0xff);
  return bytes;
}();

TILENPU_WIDE void keepBytes(uint8_t* out, const uint8_t* in, int64_t kept) {
  const uint8_t* keep = &kOnesThenZeros[kRegisterBytes - kept];
#pragma omp simd
  for (int64_t i = 0; i < kRegisterBytes; ++i)
    out[i] = in[i] & keep[i];
}

/// Slots: a mask of all lanes, and how many of them to keep.
void firstLanes(Frame& frame, const Step& step) {
  int64_t lanes = std::clamp<int64_t>(frame.word(step, 2), 0, kRegisterBytes);
  keepBytes(frame.value<uint8_t>(step, 0), frame.value<uint8_t>(step, 1),
            std::min(lanes * width(step.type), kRegisterBytes));
}

void propagateFirstLanes(Frame& frame, const Step& step) {
  std::memset(frame.shadow(step, 0), *frame.shadow<int64_t>(step, 2) ? 0xff : 0, kRegisterBytes);
}

/// Slots: two registers, and how many elements to skip.
void slide(Frame& frame, const Step& step) {
  int64_t lanes = lanesOf(step.type);
  int64_t skipped = std::min<uint64_t>(frame.word(step, 3), lanes) * width(step.type);
  int64_t kept = bytesOf(step.type) - skipped;
  std::memcpy(frame.moved(step, 0), frame.moved(step, 1) + skipped, kept);
  std::memcpy(frame.moved(step, 0) + kept, frame.moved(step, 2), skipped);
}

void propagateSlide(Frame& frame, const Step& step) {
  moveShadows(frame, step);
  if (*frame.shadow<int64_t>(step, 3))
    std::memset(frame.shadow(step, 0), 0xff, bytesOf(step.type));
}

const Register kinds{
    {"copy", Work::Simple, copyBytes, moveShadows, prepareCopy},
    {"copy_strided", Work::Permute, copyStrided, moveShadows},
    {"splat", Work::Simple, nullptr, moveShadows, prepareSplat},
    {"resize", Work::Permute, nullptr, moveShadows, prepareResize},
    {"select", Work::Simple, nullptr, nullptr, prepareSelect},
    {"first_lanes", Work::Simple, firstLanes, propagateFirstLanes},
    {"slide", Work::Permute, slide, propagateSlide},
};

} // namespace
} // namespace tilenpu::registers
