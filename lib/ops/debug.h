// How a print shows a value.
#pragma once

#include "data/view.h"

#include <string>

namespace tilenpu {

/// `element` has rank zero. In hexadecimal, it is its bits that are shown.
std::string formatElement(const View& element, bool hexadecimal);

} // namespace tilenpu
