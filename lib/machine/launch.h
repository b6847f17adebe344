// What the cores of one launch share.
#pragma once

#include "machine/cross_core.h"
#include "machine/fault.h"
#include "machine/global_memory.h"
#include "machine/kernel.h"
#include "node/port.h"

#include <array>

namespace tilenpu {

class Observer;

/// Holds off the other atomics of the launch, and of its node if it has symmetric memory.
struct AtomicsLock {
  std::mutex own;
  node::Port* port = nullptr;

  void lock() {
    own.lock();
    if (port)
      port->lock(port->board.atomicsAreLocked);
  }
  void unlock() {
    if (port)
      port->board.atomicsAreLocked = false;
    own.unlock();
  }
};

struct Launch {
  const Kernel& kernel;
  const Chip& chip;
  std::array<int64_t, 3> grid;
  int64_t blocks;
  std::vector<int64_t> arguments; ///< The words that the kernel's code asks for.
  GlobalMemory memory;
  Observer* observer = nullptr;

  /// Whether cores go on after the faults that they can. They then run on one host thread.
  bool keepsGoing = false;
  std::vector<Fault> faults = {}; ///< Those, but one for each kind and pair of sites.

  GridFlags gridFlags = {};
  AtomicsLock atomics = {};
  /// Null unless it communicates or has symmetric memory. It then runs on one host thread.
  node::Port* port = nullptr;
  int64_t coresAtBarrier = 0; ///< At that of all ranks.

  std::mutex printing = {};
  std::map<int64_t, std::string> printed = {}; ///< By program, so that threads do not show.

  int64_t programs() const { return grid[0] * grid[1] * grid[2]; }

  /// As on the chip, z varies fastest.
  std::array<int64_t, 3> placeOf(int64_t program) const {
    return {program / (grid[1] * grid[2]), program / grid[2] % grid[1], program % grid[2]};
  }
  /// "(x, y, z)".
  std::string programId(int64_t program) const;
  /// How many blocks the chip runs at once.
  int64_t residentBlocks() const { return kernel.cube ? chip.cubeCores : chip.vectorCores; }
  /// "AIC 3" or "AIV 7": the core at a position in a block.
  std::string coreName(int64_t block, int position) const;
  int64_t coreNumber(int64_t block, int position) const;
};

/// A block while it runs: a cube core, a vector core, or a cube core and its vector cores.
struct Block {
  int64_t index;
  std::vector<Core*> cores;
};

} // namespace tilenpu
