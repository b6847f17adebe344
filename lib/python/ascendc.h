// What Python calls to load and run users' C++.
#pragma once

#include <nanobind/nanobind.h>

namespace tilenpu {

void bindAscendC(nanobind::module_& module);

} // namespace tilenpu
