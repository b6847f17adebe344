// The units in which every chip moves data and computes on it.
#pragma once

#include <cstdint>

namespace tilenpu {

/// DMA and the vector unit address on-chip memory in blocks.
constexpr int64_t kBlockBytes = 32;

/// What the vector unit takes at once.
constexpr int64_t kRepeatBytes = 256;

/// Consecutive blocks of a 910B's UB lie in so many groups of banks. Each serves one block a cycle.
constexpr int64_t kBankGroups = 16;

/// A fractal, the cube's unit of data, has this many rows: of one block, or in L0C of as many
/// elements.
constexpr int64_t kFractalRows = 16;

} // namespace tilenpu
