// Host memory for the temporaries of one instruction.
#pragma once

#include "data/types.h"

namespace tilenpu {

/// Uninitialised memory that stays valid until `releaseScratch` on this thread.
void* scratchBytes(int64_t bytes);

template <typename T>
T* scratch(int64_t count) {
  return static_cast<T*>(scratchBytes(count * sizeof(T)));
}

void releaseScratch();

} // namespace tilenpu
