// The report for a launch in which no core can move.
#pragma once

#include "machine/fault.h"
#include "machine/launch.h"

namespace tilenpu {

/// Whether a launch that cannot move should be left running. A lone program that polls an argument
/// has no other program to wait for, so it can only mean the host, which may yet write.
bool waitsForHost(const Launch& launch, const std::vector<const Block*>& live);

/// Says who waits for what. `live` is in order, and `started` blocks have been started.
Fault describeDeadlock(const Launch& launch, const std::vector<const Block*>& live,
                       int64_t started);

} // namespace tilenpu
