// The timing model's classes, for Python.
#pragma once

#include <nanobind/nanobind.h>

namespace tilenpu {

void bindTiming(nanobind::module_& module);

} // namespace tilenpu
