#include "data/view.h"

#include <algorithm>

namespace tilenpu {

View View::dense(const void* data, Type type, const View& shape) {
  View view = of(data, type, {});
  view.rank = shape.rank;
  int64_t stride = 1;
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    view.axes[axis] = {shape.axes[axis].size, stride};
    stride *= shape.axes[axis].size;
  }
  return view;
}

View View::of(const void* data, Type type, std::initializer_list<Axis> axes) {
  View view;
  view.base = static_cast<std::byte*>(const_cast<void*>(data));
  view.offset = 0;
  view.type = type;
  view.setAxes(axes);
  return view;
}

void View::setAxes(std::initializer_list<Axis> newAxes) {
  rank = static_cast<int>(newAxes.size());
  std::copy(newAxes.begin(), newAxes.end(), axes);
}

View View::withAxisLast(int axis) const {
  View view = *this;
  std::rotate(view.axes + axis, view.axes + axis + 1, view.axes + rank);
  return view;
}

View View::slice(int axis, int64_t begin, int64_t size) const {
  View view = *this;
  view.offset += begin * axes[axis].stride;
  view.axes[axis].size = size;
  return view;
}

void View::broadcastTo(const View& shape) {
  for (int axis = 0; axis < shape.rank; ++axis) {
    bool repeats = axis >= rank || axes[axis].size == 1;
    axes[axis] = {shape.axes[axis].size, repeats ? 0 : axes[axis].stride};
  }
  rank = shape.rank;
}

View View::footprint() const {
  View view = of(base, type, {});
  view.offset = elements().begin;
  Axis sorted[kMaxRank];
  int count = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (axes[axis].size == 1 || axes[axis].stride == 0)
      continue;
    Axis next{axes[axis].size, std::abs(axes[axis].stride)};
    int at = count++;
    for (; at > 0 && sorted[at - 1].stride < next.stride; --at)
      sorted[at] = sorted[at - 1];
    sorted[at] = next;
  }
  for (int axis = 0; axis < count; ++axis) {
    Axis next = sorted[axis];
    if (view.rank > 0 && view.last().stride == next.size * next.stride)
      view.last() = {view.last().size * next.size, next.stride};
    else
      view.axes[view.rank++] = next;
  }
  return view;
}

} // namespace tilenpu
