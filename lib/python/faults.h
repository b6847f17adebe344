// How faults and interrupts pass between the core and Python.
#pragma once

#include "machine/fault.h"

#include <nanobind/nanobind.h>

namespace tilenpu {

nanobind::tuple toPython(const Fault& fault);

/// For a thread that has released the GIL.
void raiseIfInterrupted();

} // namespace tilenpu
