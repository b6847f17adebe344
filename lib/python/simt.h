// SIMT functions, for Python.
#pragma once

#include <nanobind/nanobind.h>

namespace tilenpu {

void bindSimt(nanobind::module_& module);

} // namespace tilenpu
