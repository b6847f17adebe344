// Vector functions and SIMT functions. A call of one is a single instruction of pipe V.
#pragma once

#include "machine/instruction.h"

namespace tilenpu {

/// One execution of a function.
struct Call {
  Core& core;
  const Instruction& instruction;
  /// The words of each operand in turn, as in `OperandSite::words`.
  std::span<const int64_t> arguments;
};

class Function {
public:
  virtual ~Function() = default;

  /// May run on many host threads at once, and may suspend the core. It checks its own bounds,
  /// marks what it writes in the core's buffers, and reports to the core's observer and timing.
  virtual void run(const Call& call) const = 0;
  /// Whether it uses atomics on GM, or polls it.
  virtual bool seesOtherCores() const { return false; }
};

} // namespace tilenpu
