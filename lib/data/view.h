// Strided views of memory: the run-time form of a memref.
#pragma once

#include "data/types.h"

#include <cstddef>
#include <initializer_list>

namespace tilenpu {

constexpr int kMaxRank = 16;

struct Axis {
  int64_t size;
  int64_t stride; ///< In elements; may be zero or negative.

  bool operator==(const Axis&) const = default;
};

/// The half-open range [begin, end).
struct Range {
  int64_t begin;
  int64_t end;

  bool empty() const { return begin >= end; }
  int64_t size() const { return end - begin; }
  Range operator&(Range other) const {
    return {begin > other.begin ? begin : other.begin, end < other.end ? end : other.end};
  }
  bool operator==(const Range&) const = default;
};

struct View {
  std::byte* base;
  int64_t offset; ///< Of the first element from `base`, in elements.
  Type type;
  int rank;
  Axis axes[kMaxRank];

  /// A row-major view of `data` with the sizes of `shape`.
  static View dense(const void* data, Type type, const View& shape);
  static View of(const void* data, Type type, std::initializer_list<Axis> axes);

  int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis)
      product *= axes[axis].size;
    return product;
  }
  std::byte* first() const { return base + offset * width(type); }
  const Axis& last() const { return axes[rank - 1]; }
  Axis& last() { return axes[rank - 1]; }

  bool isDense() const {
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (axes[axis].stride != stride && axes[axis].size != 1)
        return false;
      stride *= axes[axis].size;
    }
    return true;
  }

  /// From the lowest element to the highest, counted from `base`. The view is not empty.
  Range elements() const {
    Range range{offset, offset + 1};
    for (int axis = 0; axis < rank; ++axis) {
      int64_t reach = (axes[axis].size - 1) * axes[axis].stride;
      range.begin += reach < 0 ? reach : 0;
      range.end += reach < 0 ? 0 : reach;
    }
    return range;
  }

  /// The same in bytes.
  Range bytes() const {
    Range range = elements();
    if (type == Type::I1)
      return {range.begin >> 3, (range.end + 7) >> 3};
    return {range.begin * width(type), range.end * width(type)};
  }

  void setAxes(std::initializer_list<Axis> newAxes);
  View withAxisLast(int axis) const;
  /// Elements [begin, begin + size) of one axis.
  View slice(int axis, int64_t begin, int64_t size) const;
  /// Takes the sizes of `shape`. Axes of size one, and a view of rank zero, repeat.
  void broadcastTo(const View& shape);
  /// The same set of elements in ascending order, with the fewest axes and no axis that repeats.
  View footprint() const;
};

/// Calls `visit(offset)` with each element of the first `rank` axes, in row-major order.
template <typename Visit>
void forEachOffset(const Axis* axes, int rank, int64_t offset, Visit&& visit) {
  if (rank == 0) {
    visit(offset);
    return;
  }
  for (int64_t i = 0; i < axes->size; ++i)
    forEachOffset(axes + 1, rank - 1, offset + i * axes->stride, visit);
}

/// Calls `visit(range)` with each contiguous run of bytes of `view`, counted from its base.
template <typename Visit>
void forEachRun(const View& view, Visit&& visit) {
  if (view.type == Type::I1 || view.isDense()) {
    visit(view.bytes());
    return;
  }
  View runs = view.footprint();
  int64_t length = runs.rank > 0 && runs.last().stride == 1 ? runs.axes[--runs.rank].size : 1;
  int64_t bytes = width(view.type);
  forEachOffset(runs.axes, runs.rank, runs.offset,
                [&](int64_t offset) { visit(Range{offset * bytes, (offset + length) * bytes}); });
}

} // namespace tilenpu
