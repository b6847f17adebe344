// The functions that element-wise ops, reductions, scans and atomics share.
#pragma once

#include <cstdint>

namespace tilenpu {

struct Add {
  auto operator()(auto a, auto b) const { return a + b; }
};

struct Multiply {
  auto operator()(auto a, auto b) const { return a * b; }
};

// Both propagate NaN.
struct Maximum {
  auto operator()(auto a, auto b) const { return (a > b) | (a != a) ? a : b; }
};

struct Minimum {
  auto operator()(auto a, auto b) const { return (a < b) | (a != a) ? a : b; }
};

struct BitAnd {
  auto operator()(auto a, auto b) const { return a & b; }
};

struct BitOr {
  auto operator()(auto a, auto b) const { return a | b; }
};

struct BitXor {
  auto operator()(auto a, auto b) const { return a ^ b; }
};

/// A reduction runs in this many independent lanes, which vectorises and keeps sums accurate.
constexpr int kFoldLanes = 16;

/// Combines `count` more elements, a multiple of kFoldLanes, into the lanes, and then the lanes as
/// a tree. It is inlined so that it gets the vector width of its caller.
template <typename Combine, typename T>
[[gnu::always_inline]] inline T foldLanes(T (&lanes)[kFoldLanes], const T* more, int64_t count) {
  Combine combine;
  for (int64_t start = 0; start < count; start += kFoldLanes) {
#pragma omp simd
    for (int lane = 0; lane < kFoldLanes; ++lane)
      lanes[lane] = combine(lanes[lane], more[start + lane]);
  }
#pragma omp simd
  for (int lane = 0; lane < 8; ++lane)
    lanes[lane] = combine(lanes[lane], lanes[lane + 8]);
#pragma omp simd
  for (int lane = 0; lane < 4; ++lane)
    lanes[lane] = combine(lanes[lane], lanes[lane + 4]);
  return combine(combine(lanes[0], lanes[2]), combine(lanes[1], lanes[3]));
}

} // namespace tilenpu
