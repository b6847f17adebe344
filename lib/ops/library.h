// The device library: every operation that a site can name.
#pragma once

#include "machine/instruction.h"

#include <initializer_list>

namespace tilenpu {

/// Adds operations to the library. Each file of operations ends with one of these.
struct Register {
  Register(std::initializer_list<Operation> operations);
};

const Operation& findOperation(const std::string& name);

/// Throws a Fault unless the run-time shapes of an instruction's operands agree.
void requireShapes(const Instruction& instruction, bool agree);

/// A `shape` that gives the inputs the shape of the output.
void broadcastInputs(Instruction& instruction);

/// The same, for an operation that takes floats as their bits.
void broadcastBits(Instruction& instruction);

/// A `propagate` for an operation that only moves elements: it moves their shadows alike.
void moveShadows(Core& core, const Instruction& values, const Instruction& shadow);

/// The elements of a shadow operand in row-major order: -1 where uninitialised, else 0.
int32_t* undefinedLanes(const View& shadow);

} // namespace tilenpu
