#include "machine/spin.h"

#include "machine/core.h"

#include <utility>

namespace tilenpu {

void SpinDetector::iterate(Core& core, const Site& site, uint64_t carried) {
  if (core.ticket == Ticket::Waiting) {
    if (polls++ > 0)
      core.suspend(Core::State::Spinning);
    return;
  }
  if (!isDue()) {
    ++iterations;
    return;
  }
  iterations = 0;
  instructions = 0;
  if (!std::exchange(readGlobalMemory, false))
    return;
  bool same = std::exchange(loop, &site) == &site;
  same &= std::exchange(lastCarried, carried) == carried;
  same &= !std::exchange(changedSharedState, false);
  // Hashing the buffers is slow, so it waits until all else looks stuck.
  uint64_t buffers = 0;
  if (same) {
    buffers = 1;
    for (const Buffer& buffer : core.buffers)
      buffers = buffers * 31 + buffer.fingerprint();
  }
  same &= std::exchange(lastBuffers, buffers) == buffers;
  core.suspend(same ? Core::State::Stuck : Core::State::Spinning);
}

} // namespace tilenpu
