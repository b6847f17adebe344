// Lets a launch go on past an access that leaves its argument.
#pragma once

#include "machine/instruction.h"

#include <cstdlib>
#include <memory>

namespace tilenpu {

/// Memory for an operand that is not wholly inside its storage. The part outside reads as zero, and
/// what is written there is lost.
class StandIns {
public:
  /// Gives the operand a base, unless it is too large. `host` is the start of its argument.
  bool provide(Operand& operand, std::byte* host, Range storage);
  /// After each instruction: copies what it wrote inside the storage to there.
  void settle();

private:
  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };
  struct StandIn {
    Operand operand;
    std::byte* host;
    Range storage;
    std::unique_ptr<std::byte, Free> bytes;
  };

  std::vector<StandIn> inUse;
  /// For single elements, whose addresses threads keep: one to be read, and one to be written.
  int64_t elements[2];
};

/// Calls `visit(range)` for the operand's runs of bytes within `storage`, in the terms of that.
template <typename Visit>
void forEachRunInside(const Operand& operand, Range storage, Visit&& visit) {
  forEachRun(operand, [&](Range run) {
    Range inside = Range{operand.address + run.begin, operand.address + run.end} & storage;
    if (!inside.empty())
      visit(inside);
  });
}

} // namespace tilenpu
