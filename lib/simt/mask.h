// A set of the threads of a block.
#pragma once

#include "simt/program.h"

#include <algorithm>
#include <bit>

namespace tilenpu::simt {

/// Most sets are one span of threads, and then cost no more than their two ends.
class Mask {
public:
  Mask() {}
  Mask(int first, int last) : begin(first < last ? first : 0), end(first < last ? last : 0) {}
  Mask(const Mask& other) { *this = other; }
  Mask& operator=(const Mask& other) {
    begin = other.begin, end = other.end, isSpan = other.isSpan;
    if (!isSpan)
      std::copy(other.bits + firstWarp(), other.bits + endWarp(), bits + firstWarp());
    return *this;
  }

  /// The threads of `within` that are among `lanesOf(warp)`.
  template <typename LanesOf>
  static Mask choose(const Mask& within, LanesOf&& lanesOf) {
    Mask chosen;
    int count = 0;
    for (int warp = within.firstWarp(); warp < within.endWarp(); ++warp) {
      uint32_t lanes = within.lanes(warp);
      chosen.bits[warp] = lanes = lanes ? lanes & lanesOf(warp) : 0;
      if (!lanes)
        continue;
      if (count == 0)
        chosen.begin = warp * kWarpSize + std::countr_zero(lanes);
      chosen.end = warp * kWarpSize + std::bit_width(lanes);
      count += lanes == ~0u ? kWarpSize : std::popcount(lanes);
    }
    chosen.isSpan = count == chosen.end - chosen.begin;
    return chosen;
  }

  /// The threads of `within` for which `holds(thread)`.
  template <typename Holds>
  static Mask where(const Mask& within, Holds&& holds) {
    return choose(within, [&](int warp) {
      uint32_t found = 0;
      for (uint32_t left = within.lanes(warp); left; left &= left - 1)
        found |= holds(warp * kWarpSize + std::countr_zero(left)) ? left & -left : 0;
      return found;
    });
  }

  static Mask ofWarp(int warp) { return {warp * kWarpSize, (warp + 1) * kWarpSize}; }

  bool empty() const { return begin == end; }
  int firstWarp() const { return begin / kWarpSize; }
  int endWarp() const { return (end + kWarpSize - 1) / kWarpSize; }
  bool contains(int thread) const { return lanes(thread / kWarpSize) >> thread % kWarpSize & 1; }

  uint32_t lanes(int warp) const {
    if (!isSpan)
      return warp >= firstWarp() && warp < endWarp() ? bits[warp] : 0;
    auto below = [&](int thread) {
      return (uint64_t{1} << std::clamp(thread - warp * kWarpSize, 0, kWarpSize)) - 1;
    };
    return below(end) & ~below(begin);
  }

  Mask operator&(const Mask& other) const {
    if (isSpan && other.isSpan)
      return {std::max(begin, other.begin), std::min(end, other.end)};
    return choose(*this, [&](int warp) { return other.lanes(warp); });
  }

  Mask operator|(const Mask& other) const {
    if (empty() || other.empty())
      return empty() ? other : *this;
    Mask hull(std::min(begin, other.begin), std::max(end, other.end));
    return choose(hull, [&](int warp) { return lanes(warp) | other.lanes(warp); });
  }

  /// `part` is a subset.
  Mask without(const Mask& part) const {
    if (part.empty())
      return *this;
    if (isSpan && part.isSpan && (begin == part.begin || end == part.end))
      return begin == part.begin ? Mask(part.end, end) : Mask(begin, part.begin);
    return choose(*this, [&](int warp) { return ~part.lanes(warp); });
  }

  /// How many warps have a thread in the set.
  int warps() const {
    if (isSpan)
      return endWarp() - firstWarp();
    return endWarp() - firstWarp() - std::count(bits + firstWarp(), bits + endWarp(), 0u);
  }

  /// Calls `visit(first, end)` with each run of consecutive threads.
  template <typename Visit>
  void forEachRun(Visit&& visit) const {
    int first = begin, last = isSpan ? end : begin;
    for (int warp = firstWarp(); !isSpan && warp < endWarp(); ++warp) {
      for (uint64_t lanes = bits[warp]; lanes; lanes &= lanes + (lanes & -lanes)) {
        int lane = std::countr_zero(lanes), thread = warp * kWarpSize + lane;
        if (thread != last) {
          visit(first, last);
          first = thread;
        }
        last = thread + std::countr_one(lanes >> lane);
      }
    }
    if (first < last)
      visit(first, last);
  }

  template <typename Visit>
  void forEach(Visit&& visit) const {
    forEachRun([&](int first, int last) {
      for (int thread = first; thread < last; ++thread)
        visit(thread);
    });
  }

  /// "thread 3", or "threads 0 to 31, 64 and others".
  std::string name() const;

  int begin = 0; ///< The lowest thread.
  int end = 0;   ///< One more than the highest.
  bool isSpan = true;

private:
  uint32_t bits[kMaxWarps];
};

} // namespace tilenpu::simt
