// The rules for using flags, which hold in the order of the program.
#pragma once

#include "machine/core.h"
#include "machine/kernel.h"

namespace tilenpu {

class FlagRules {
public:
  void reset();
  /// Throws if an id is out of range, or a flag is set twice.
  void issue(const Core& core, const Instruction& instruction, const Chip& chip);
  /// Throws if a flag is left set.
  void finish() const;

private:
  struct Use {
    Flag flag;
    int64_t surplus; ///< Sets less waits.
    bool wasJustSet;
    const Site* lastSet;
  };

  std::vector<Use> uses;
  uint16_t places[Flag::kCount] = {}; ///< In `uses`, counted from one.
};

} // namespace tilenpu
