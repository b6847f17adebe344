// The pipes of a core, and the ways in which cores signal one another.
#pragma once

#include <cstdint>

namespace tilenpu {

enum class Pipe : std::uint8_t { S, V, M, MTE1, MTE2, MTE3, FIX, ALL };

constexpr int kPipes = static_cast<int>(Pipe::ALL);

constexpr const char* nameOf(Pipe pipe) {
  constexpr const char* names[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"};
  return names[static_cast<int>(pipe)];
}

/// Who takes part: the chip's modes 0, 1, 2 and 4.
enum class SyncMode {
  AllBlocks,       ///< Every core of the setter's kind, in all blocks.
  SubBlocks,       ///< The vector cores of one block.
  CubeAndVectors,  ///< The cube core releases its vector cores, or they together release it.
  CubeAndOneVector ///< Each vector core has flags of its own. The cube adds 16 for the second.
};

} // namespace tilenpu
