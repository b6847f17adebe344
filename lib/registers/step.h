// The steps of a vector function, and the frame that they work in.
//
// A frame holds registers, masks and scalars, each at a fixed byte offset: its slot. A mask has a
// byte for each byte of a register, of which only the lowest bit counts. A scalar is 64 bits.
#pragma once

#include "machine/buffer.h"
#include "machine/footprint.h"
#include "timing/tally.h"

#include <array>

namespace tilenpu::registers {

constexpr int64_t kRegisterBytes = 256;

/// 64-bit elements take a pair of registers.
constexpr int64_t lanesOf(Type type) {
  return width(type) == 8 ? 64 : kRegisterBytes / width(type);
}
constexpr int64_t bytesOf(Type type) { return lanesOf(type) * width(type); }

struct Frame;
struct Step;

using Action = void (*)(Frame&, const Step&);

/// Each kind of step says what its slots and numbers are. The result comes first.
struct Step {
  Action run;
  /// Writes the shadow of the result. Runs before `run`, once anything is uninitialised.
  Action propagate;
  std::array<int32_t, 6> slots;
  std::array<int64_t, 6> numbers;
  Type type;
  Work work;
  int32_t instructions; ///< How many of the chip's it stands for. An op may take several steps.
  int32_t slotCount;
  int32_t site;   ///< Of a step that can fail.
  int32_t access; ///< Of a step that touches UB: its number among those that do.
};

struct Frame {
  const Call& call;
  std::byte* values;
  std::byte* shadows;
  /// `values`, or `shadows` while a step that only moves data is moving their shadows.
  std::byte* data;
  int64_t size;
  int64_t constantBytes; ///< They have the negative slots.
  const Step* first;
  const Step* next;
  std::byte* ub;
  int64_t ubSize;
  // These three are null without the checker.
  Buffer* ubShadowPages = nullptr;
  std::byte* ubShadow = nullptr;
  Footprint* footprints = nullptr;
  int64_t alignment = 0;     ///< Of UB.
  bool hasUndefined = false; ///< Until then, `shadows` is not kept.
  int64_t iterations = 0;

  template <typename T = std::byte>
  T* value(const Step& step, int slot) const {
    return reinterpret_cast<T*>(values + step.slots[slot]);
  }
  template <typename T = std::byte>
  T* shadow(const Step& step, int slot) const {
    return reinterpret_cast<T*>(shadows + step.slots[slot]);
  }
  template <typename T = std::byte>
  T* moved(const Step& step, int slot) const {
    return reinterpret_cast<T*>(data + step.slots[slot]);
  }
  int64_t& word(const Step& step, int slot) const { return *value<int64_t>(step, slot); }

  const Site& siteOf(const Step& step) const;
  void startShadows();
  /// Reports the step's site if the scalar in `slot` is uninitialised.
  void requireDefined(const Step& step, int slot) const;
  /// Hands what has been touched to the checker, and lets other cores run.
  void pause();
  void reportAccesses();

  std::span<const Step* const> accesses = {};
};

inline View lanesAt(const std::byte* data, Type type) {
  return View::of(data, type, {{lanesOf(type), 1}});
}

/// A kind of step. `prepare` may choose its actions by its type and numbers.
struct Kind {
  const char* name;
  Work work;
  Action run;
  Action propagate = nullptr;
  void (*prepare)(Step&) = nullptr;
};

/// Each file of steps ends with one of these.
struct Register {
  Register(std::initializer_list<Kind> kinds);
};

// These are `propagate`s.
/// A lane is uninitialised if that lane of any input is.
void propagateByLane(Frame& frame, const Step& step);
/// For a step that only moves data.
void moveShadows(Frame& frame, const Step& step);

/// Calls `body.operator()<T>()` with the unsigned type of so many bytes.
template <typename Body>
auto withWidth(int64_t bytes, Body&& body) {
  return bytes == 1   ? body.template operator()<uint8_t>()
         : bytes == 2 ? body.template operator()<uint16_t>()
         : bytes == 4 ? body.template operator()<uint32_t>()
                      : body.template operator()<uint64_t>();
}

/// The lanes of a mask for elements of T, and their number.
template <typename T>
using MaskLane = std::conditional_t<sizeof(T) == 8, uint32_t, T>;
template <typename T>
constexpr int64_t kLanes = kRegisterBytes / sizeof(MaskLane<T>);

} // namespace tilenpu::registers
