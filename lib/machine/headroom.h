// The C library, LLVM and BLAS end the process if some of their own allocations fail. So work that
// makes those starts only while there is room for them.
#pragma once

#include <cstdint>

namespace tilenpu {

/// Whether the process can map so many more bytes.
bool hasHeadroom(int64_t bytes);

/// Allocates what this thread needs to throw an exception. The first throw would otherwise, and
/// that may be because no memory is left.
void prepareToThrow();

} // namespace tilenpu
