// The lanes that a vector instruction works on, and where each operand has them.
#pragma once

#include "isa/emitter.h"

namespace tilenpu::isa {

using LaneMask = unsigned __int128;

constexpr int64_t kMaxRepeats = 255;

// How wide the fields for strides are, with one source in UB and with two.
constexpr int kWide = 12, kNarrow = 8;

inline LaneMask firstLanes(int64_t count) {
  return count >= 128 ? ~LaneMask{0} : (LaneMask{1} << count) - 1;
}

inline int64_t lowestLane(LaneMask mask) {
  return uint64_t(mask) ? std::countr_zero(uint64_t(mask))
                        : 64 + std::countr_zero(uint64_t(mask >> 64));
}

/// One past the highest lane.
inline int64_t laneLimit(LaneMask mask) {
  return mask >> 64 ? 64 + std::bit_width(uint64_t(mask >> 64)) : std::bit_width(uint64_t(mask));
}

/// Repeats that have the same active lanes.
struct Repeats {
  int64_t first, count;
  LaneMask mask;
};

/// What the mask register makes of `repeats` repeats of `lanes` lanes. A count leaves a last repeat
/// that is not full. Charges the emitter for both.
std::array<Repeats, 2> activeRepeats(Emitter& emitter, int64_t lanes, int64_t repeats);

/// An operand of an instruction that works lane by lane. The strides count elements.
struct Stream {
  Operand start; ///< Of rank zero.
  int64_t perBlock, laneStride, blockStride, repeatStride;

  /// `strideBits` is how wide the instruction's field for the repeat stride is.
  static Stream of(const Emitter& emitter, Strided operand, Type type, int strideBits);
  /// Its lanes are consecutive, from one repeat into the next.
  static Stream packed(Pointer start, Type type, int64_t lanes);
  /// Each lane has the same element.
  static Stream uniform(const Operand& element) { return {element, 1, 0, 0, 0}; }

  bool isLinear() const { return blockStride == perBlock * laneStride; }
  int64_t offsetOf(int64_t lane) const {
    return isLinear() ? lane * laneStride : lane / perBlock * blockStride + lane % perBlock;
  }
};

/// Issues `form` over the active lanes of the inputs and of the output, which comes last.
void emitLanes(Emitter& emitter, const Form& form, std::initializer_list<Stream> streams,
               int64_t lanes, const std::array<Repeats, 2>& active, int64_t parameter = 0);

/// The same under the mask, with as many lanes as a repeat has of `widest`.
inline void emitMasked(Emitter& emitter, const Form& form, Type widest,
                       std::initializer_list<Stream> streams, int64_t repeats,
                       int64_t parameter = 0) {
  int64_t lanes = kRepeat / width(widest);
  emitLanes(emitter, form, streams, lanes, activeRepeats(emitter, lanes, repeats), parameter);
}

/// Drops axes of size one, and joins those that are contiguous in all of `operands`.
void joinAxes(std::span<Operand> operands);

} // namespace tilenpu::isa
