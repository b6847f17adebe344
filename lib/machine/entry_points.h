// The functions that a kernel's compiled code calls.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tilenpu {

/// Their addresses, by name.
std::map<std::string, uintptr_t> entryPoints();

} // namespace tilenpu
