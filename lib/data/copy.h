// Moving elements between strided views, bit for bit.
#pragma once

#include "data/view.h"

namespace tilenpu {

/// Copies between two views of one shape and element width.
void copy(const View& to, const View& from);

/// Sets every element to the low bytes of `bits`.
void fill(const View& view, uint64_t bits);

/// The elements in row-major order, I1 as bytes: the view's own memory if possible, else scratch.
const void* gather(const View& view);

/// The inverse of `gather`.
void scatter(const View& view, const void* elements);

/// Whether any element has a bit set.
bool anyBitSet(const View& view);

} // namespace tilenpu
