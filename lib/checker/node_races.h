// Races in symmetric memory between the ranks of a node, and between the streams of one.
#pragma once

#include "checker/node_order.h"

namespace tilenpu {

/// Reports it if the access races with an earlier one of another actor, and records it.
/// `operand` is bound, and in symmetric memory.
void checkAcrossRanks(const Launch& launch, NodeOrder& order, const Operand& operand,
                      const Access& access, const Clock& clock);

} // namespace tilenpu
