// The vector unit's rule for an output that shares bytes with an input.
#pragma once

#include "machine/instruction.h"

namespace tilenpu {

/// The vector unit works through its lanes in repeats of 256 bytes. An element-wise op may work in
/// place, but it must not write what a later lane reads, nor what another lane of its repeat does.
void requireSafeOverlap(const Instruction& instruction);

} // namespace tilenpu
