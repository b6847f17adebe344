// The wording of a race.
#pragma once

#include "checker/clock.h"
#include "machine/fault.h"
#include "machine/launch.h"

namespace tilenpu {

inline const char* nounFor(Role role) { return writes(role) ? "write" : "read"; }

/// `bytes` of `memory` are touched by both accesses, of which `earlier` ran first. Memory that is
/// `ownedByBlock` is shared by the programs of one block on purpose.
Fault describeRace(const Launch& launch, const Access& earlier, const Access& later,
                   const std::string& memory, Range bytes, bool ownedByBlock);

} // namespace tilenpu
