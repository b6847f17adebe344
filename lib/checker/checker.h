// The checker: races, uninitialised data, misalignment and misuse of flags.
#pragma once

#include "machine/launch.h"

#include <functional>

namespace tilenpu {

/// Checks `launch` while `run(threads)` runs it. A Fault is the same however threads are timed:
/// if a trial on many threads finds one, it is undone, and `run` is called again for one thread.
/// If it `keepsGoing`, the faults that need not end it are left in the launch.
void runChecked(Launch& launch, int threads, bool keepsGoing, const std::function<void(int)>& run);

} // namespace tilenpu
