// Conversions between element types.
#pragma once

#include "data/rounding.h"
#include "data/view.h"

namespace tilenpu {

/// Integers saturate unless the mode wraps. A float is cast to its own type by rounding it to a
/// whole number.
void cast(const View& out, const View& in, Rounding mode);

} // namespace tilenpu
