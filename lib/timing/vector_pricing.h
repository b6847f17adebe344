// What instructions from UB to UB cost the vector pipe.
#pragma once

#include "timing/costs.h"
#include "timing/trace.h"

namespace tilenpu {

/// An op of HIVM, which on a chip is a routine of the vendor's library.
void priceVectorOp(Step& step, const Instruction& instruction, const Costs& costs,
                   Costs::VectorOp op);

/// One of the chip's own vector instructions, whose repeats are known.
void priceVectorInstruction(Step& step, const Instruction& instruction, const Costs& costs,
                            Costs::VectorOp op);

} // namespace tilenpu
