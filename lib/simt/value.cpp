#include "simt/value.h"

namespace tilenpu::simt {
namespace {

constexpr auto kLaneBits = [] {
  std::array<uint32_t, kWarpSize> bits;
  for (int lane = 0; lane < kWarpSize; ++lane)
    bits[lane] = 1u << lane;
  return bits;
}();

template <typename T>
TILENPU_WIDE void writeAffine(T* lanes, T base, T stride, int firstWarp, int endWarp) {
  for (int warp = firstWarp; warp < endWarp; ++warp) {
    T first = base + stride * warp * kWarpSize;
#pragma omp simd
    for (int lane = 0; lane < kWarpSize; ++lane)
      lanes[warp * kWarpSize + lane] = first + stride * lane;
  }
}

TILENPU_WIDE void packConditions(uint32_t* bits, const uint32_t* lanes, int firstWarp,
                                 int endWarp) {
  for (int warp = firstWarp; warp < endWarp; ++warp) {
    uint32_t packed = 0;
    const uint32_t* conditions = lanes + warp * kWarpSize;
#pragma omp simd reduction(| : packed)
    for (int lane = 0; lane < kWarpSize; ++lane)
      packed |= conditions[lane] & kLaneBits[lane];
    bits[warp] = packed;
  }
}

template <typename T>
TILENPU_WIDE void blendLanes(T* out, Source from, const Mask& active) {
  for (int warp = active.firstWarp(); warp < active.endWarp(); ++warp) {
    uint32_t chosen = active.lanes(warp);
    const T* in = from.of<T>(warp);
    T* kept = out + warp * kWarpSize;
#pragma omp simd
    for (int lane = 0; lane < kWarpSize; ++lane)
      kept[lane] ^= (kept[lane] ^ in[lane]) & -T((chosen & kLaneBits[lane]) != 0);
  }
}

} // namespace

void Value::writeOut(int firstWarp, int endWarp) {
  isWrittenOut = true;
  auto* narrow = reinterpret_cast<int32_t*>(lanes);
  if (form == Form::Span) {
    for (int thread = firstWarp * kWarpSize; thread < endWarp * kWarpSize; ++thread)
      narrow[thread] = -((int(base) <= thread) & (thread < int(stride)));
  } else if (isWide) {
    writeAffine(reinterpret_cast<int64_t*>(lanes), base, stride, firstWarp, endWarp);
  } else {
    writeAffine<int32_t>(narrow, base, stride, firstWarp, endWarp);
  }
}

Mask Value::whereTrue(const Mask& active) const {
  if (isUniform())
    return base ? active : Mask();
  if (form == Form::Span)
    return active & Mask(base, stride);
  uint32_t bits[kMaxWarps];
  packConditions(bits, reinterpret_cast<uint32_t*>(lanes), active.firstWarp(), active.endWarp());
  return Mask::choose(active, [&](int warp) { return bits[warp]; });
}

void Value::blend(Value& from, const Mask& active, const Mask& threads) {
  if (isAffine() && from.isAffine() && base == from.base && stride == from.stride)
    return;
  Source in = from.source(threads);
  if (form != Form::Lanes)
    writeOut(threads.firstWarp(), threads.endWarp());
  if (isWide)
    blendLanes(overwrite<int64_t>(), in, active);
  else
    blendLanes(overwrite<int32_t>(), in, active);
}

} // namespace tilenpu::simt
