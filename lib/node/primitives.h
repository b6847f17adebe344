// What a kernel can do across the chips of a node. Each may suspend the core, or throw a Fault.
#pragma once

#include "machine/core.h"
#include "node/port.h"

namespace tilenpu::node {

/// Adds a region for each other rank's copy of each symmetric array. Returns if there is any.
bool addPeerRegions(Launch& launch);

struct Pointer {
  int64_t region, address;
};

/// The same place on another rank. If there is none, an access through it is a fault.
Pointer onRank(const Launch& launch, Pointer own, int64_t rank);

/// Sets an element of the rank's symmetric memory, or adds to it.
void notify(Core& core, const Site& site, Operand& element, int64_t rank, int64_t value, bool adds);
/// Waits until an element of symmetric memory has the value.
void awaitSignal(Core& core, const Site& site, Operand& element, int64_t value);
/// Waits until so many cores of each block, on every rank, have come here.
void meetRanks(Core& core, const Site& site, int64_t coresInBlock);

/// Throws for the store of an atomic that one chip emulates, if it is to another's memory.
void requireOwnMemory(const Launch& launch, const Operand& operand);

} // namespace tilenpu::node
