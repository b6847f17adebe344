// The cube multiplies with the BLAS that the Python side has loaded.
#pragma once

#include <cstdint>

namespace tilenpu {

/// Takes the address of a cblas_sgemm with 32-bit sizes.
void useSgemm(uintptr_t address);

/// A is m by k and B is k by n. Each is row-major, or its transpose is.
struct Factors {
  const float* a;
  int64_t pitchA;
  bool transposeA;
  const float* b;
  int64_t pitchB;
  bool transposeB;
  int64_t m, n, k;
};

void addProduct(const Factors& factors, float* sums, int64_t pitch);
/// The factors hold 8-bit integers.
void addProduct(const Factors& factors, int32_t* sums, int64_t pitch);

} // namespace tilenpu
