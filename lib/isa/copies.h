// What the copies and the cube's instructions share.
#pragma once

#include "isa/emitter.h"

namespace tilenpu::isa {

/// Copies its input, which may be an immediate, to an output of the same shape.
const Form& copyOn(Pipe pipe);

/// Likewise on pipe V, but the output may be flat, and may overlap the input.
const Form& moveInUB();

/// The type that the control register has stores to GM combine in, if it makes them atomic.
std::optional<Type> atomicType(const Emitter& emitter);

/// Combines its input into GM as the control register says. `pipe` is MTE3 or FIX.
const Form& atomicOn(const Emitter& emitter, Pipe pipe);

} // namespace tilenpu::isa
