// The forms of HIVM's ops that the built-in ops execute as written, but that the vendor's library
// for the 910B does not. Each rule comes from that library's source, and a sweep confirms it.
#pragma once

#include "machine/kernel.h"

namespace tilenpu {

/// Throws a Fault if the chip would not do what `instruction` says. Its operands are still as the
/// op has them.
void requireWithinLibrary(const Instruction& instruction, const Chip& chip);

/// Whether the library uses the inputs of `site` as scratch.
bool spoilsInputs(const Site& site);

} // namespace tilenpu
