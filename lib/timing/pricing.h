// What one instruction costs its own pipe. Waiting, and sharing GM, are left to the replay.
#pragma once

#include "timing/costs.h"
#include "timing/trace.h"

namespace tilenpu {

/// One of the chip's own instructions on MTE1 or M.
void priceCubeInstruction(Step& step, const Instruction& instruction, const Costs& costs);

/// A copy, within the chip or between it and GM. Returns the operand in GM, if there is one.
const Operand* priceCopy(Step& step, const Instruction& instruction, const Costs& costs);

void priceVectorFunction(Step& step, const Tally& tally, const Costs& costs);

/// `loaded` and `stored` count the sectors that went past the function's cache.
void priceSimtFunction(Step& step, const Tally& tally, int64_t loaded, int64_t stored,
                       const Costs& costs);

/// A matrix product runs as slices of k. MTE1 stages one while M multiplies the one before.
struct Slicing {
  /// From the instruction that multiplies, and the bytes in an element of its factors.
  Slicing(const Instruction& multiply, int64_t elementBytes, const Costs& costs);

  void price(Step& stage, Step& multiply, int64_t slice) const;

  int64_t slices;

private:
  const Costs& costs;
  int64_t m, n, k, depth, elementBytes;
  bool hasBias;
};

} // namespace tilenpu
