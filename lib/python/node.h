// The ranks of a node, as Python sees them.
#pragma once

#include <nanobind/nanobind.h>

namespace tilenpu {

void bindNode(nanobind::module_& module);

} // namespace tilenpu
