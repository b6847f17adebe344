// The checker: races, uninitialised data, misalignment and misuse of flags.
#pragma once

#include "machine/launch.h"
#include "machine/observer.h"

#include <memory>

namespace tilenpu {

std::unique_ptr<Observer> makeChecker(const Launch& launch);

} // namespace tilenpu
