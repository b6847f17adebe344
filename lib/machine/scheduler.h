// Runs the blocks of a launch on host threads.
#pragma once

#include "machine/launch.h"

#include <functional>

namespace tilenpu {

class Recording;

/// Runs `launch` to its end on at most `threads` host threads, or throws the Fault of its lowest
/// failing block. The calling thread calls `poll` now and then, which may throw to stop the launch.
///
/// Blocks start in order, and no more are alive at once than the chip holds. Threads are started
/// only for a launch that takes a while, and end with it, so a process may fork between launches.
/// A `recording`, if there is one, follows every block.
void run(Launch& launch, Recording* recording, int threads, const std::function<void()>& poll);

} // namespace tilenpu
