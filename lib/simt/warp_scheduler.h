// Barriers, and progress among warps that wait for each other.
#pragma once

#include "simt/group.h"

namespace tilenpu::simt {

/// Runs a call, whose threads start as the one group in `groups`. Throws if they deadlock.
void runToEnd(std::vector<Group>& groups);

} // namespace tilenpu::simt
