// Telling a loop that waits for another core from one that is getting somewhere.
#pragma once

#include "machine/instruction.h"

namespace tilenpu {

/// Watches the `while` loops of one core. A core that keeps reading GM in one gives up its turn. If
/// it has come back to the same state and changed nothing, only another core can end the loop.
struct SpinDetector {
  bool readGlobalMemory = false;
  bool changedSharedState = false;
  int64_t instructions = 0;   ///< Issued since the loop was last judged.
  int64_t polls = 0;          ///< Of the ticket lock, in this wait for it.
  const Site* loop = nullptr; ///< Where the core last gave up its turn.

  void enterLoop(const Site& site) {
    if (loop == &site)
      loop = nullptr;
  }

  /// Whether the next iteration is judged. A long body is judged sooner: if its turn ran out
  /// first, the core would count as working.
  bool isDue() const { return iterations >= 63 || instructions >= 512; }

  /// Called on each iteration, with a hash of the values that the loop carries.
  void iterate(Core& core, const Site& site, uint64_t carried);

private:
  int iterations = 0;
  uint64_t lastCarried = 0;
  uint64_t lastBuffers = 0;
};

} // namespace tilenpu
