// The cube multiplies with the BLAS that the Python side has loaded.
#pragma once

#include <cstdint>

namespace tilenpu {

/// Takes the address of a cblas_sgemm with 32-bit sizes.
void useSgemm(uintptr_t address);

} // namespace tilenpu
