// What one register holds in each thread.
#pragma once

#include "simt/mask.h"

namespace tilenpu::simt {

/// An input of a loop over warps. If all threads agree, one warp's lanes stand for every warp's.
struct Source {
  const std::byte* lanes;
  int64_t step; ///< In bytes, from one warp to the next.

  template <typename T>
  const T* of(int warp) const {
    return reinterpret_cast<const T*>(lanes + warp * step);
  }
};

/// Indices, addresses and bounds checks stay formulas in the thread's number, so that computing
/// them costs the same for any number of threads.
struct Value {
  enum class Form : uint8_t {
    Affine, ///< `base + stride * thread`, which does not overflow.
    Span,   ///< True in the threads from `base` up to `stride`.
    Lanes,
  };

  Form form;
  bool isWide;
  bool isWrittenOut; ///< `lanes` agrees with the formula.
  int64_t base;
  int64_t stride;
  std::byte* lanes;

  bool isAffine() const { return form == Form::Affine; }
  bool isUniform() const { return isAffine() && stride == 0; }
  int64_t warpBytes() const { return isWide ? 8 * kWarpSize : 4 * kWarpSize; }

  void set(Form newForm, int64_t newBase, int64_t newStride) {
    form = newForm, base = newBase, stride = newStride, isWrittenOut = false;
  }
  void setUniform(int64_t bits) { set(Form::Affine, isWide ? bits : int32_t(bits), 0); }
  /// For a step that writes every lane that it is run for.
  template <typename T = std::byte>
  T* overwrite() {
    form = Form::Lanes;
    return reinterpret_cast<T*>(lanes);
  }

  int64_t at(int thread) const {
    if (form == Form::Lanes)
      return isWide ? reinterpret_cast<const int64_t*>(lanes)[thread]
                    : reinterpret_cast<const int32_t*>(lanes)[thread];
    return isAffine() ? base + stride * thread : -(base <= thread && thread < stride);
  }

  /// `threads` are all that share this Value. The lanes of other warps are not its to write.
  Source source(const Mask& threads) {
    if (form != Form::Lanes && !isWrittenOut)
      writeOut(threads.firstWarp(), isUniform() ? threads.firstWarp() + 1 : threads.endWarp());
    return isUniform() ? Source{lanes + threads.firstWarp() * warpBytes(), 0}
                       : Source{lanes, warpBytes()};
  }

  /// Fills the lanes of all `threads`, even if they agree.
  void spreadOver(const Mask& threads) {
    if (isUniform() || (form != Form::Lanes && !isWrittenOut))
      writeOut(threads.firstWarp(), threads.endWarp());
  }

  /// The threads of `active` in which this condition holds.
  Mask whereTrue(const Mask& active) const;
  /// Takes the lanes of `from` in the `active` threads, and keeps the rest.
  void blend(Value& from, const Mask& active, const Mask& threads);

private:
  void writeOut(int firstWarp, int endWarp);
};

} // namespace tilenpu::simt
