#include "data/float16.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tilenpu {
namespace {

// Each returns how many elements the host's conversion instructions have done.
#ifdef __x86_64__
[[gnu::target("avx,f16c")]] int64_t widenF16C(float* to, const uint16_t* from, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(halves));
  }
  return i;
}

[[gnu::target("avx,f16c")]] int64_t narrowF16C(uint16_t* to, const float* from, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), halves);
  }
  return i;
}

// The zeroing forms, because GCC 12 takes the plain ones to read an uninitialised register.
[[gnu::target("avx512f")]] int64_t widen512(float* to, const uint16_t* from, int64_t count) {
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + i));
    _mm512_storeu_ps(to + i, _mm512_maskz_cvtph_ps(0xffff, halves));
  }
  return i;
}

[[gnu::target("avx512f")]] int64_t narrow512(uint16_t* to, const float* from, int64_t count) {
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    __m256i halves =
        _mm512_maskz_cvtps_ph(0xffff, _mm512_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i), halves);
  }
  return i;
}

// Every host with AVX2 has F16C, which not every compiler can ask about.
int64_t widenNatively(float* to, const uint16_t* from, int64_t count) {
  if (count % 16 == 0 && __builtin_cpu_supports("avx512f"))
    return widen512(to, from, count);
  return __builtin_cpu_supports("avx2") ? widenF16C(to, from, count) : 0;
}

int64_t narrowNatively(uint16_t* to, const float* from, int64_t count) {
  if (count % 16 == 0 && __builtin_cpu_supports("avx512f"))
    return narrow512(to, from, count);
  return __builtin_cpu_supports("avx2") ? narrowF16C(to, from, count) : 0;
}
#else
int64_t widenNatively(float*, const uint16_t*, int64_t) { return 0; }
int64_t narrowNatively(uint16_t*, const float*, int64_t) { return 0; }
#endif

void widenF16(float* to, const uint16_t* from, int64_t count) {
  for (int64_t i = widenNatively(to, from, count); i < count; ++i)
    to[i] = fromF16(from[i]);
}

void narrowF16(uint16_t* to, const float* from, int64_t count) {
  for (int64_t i = narrowNatively(to, from, count); i < count; ++i)
    to[i] = toF16(from[i]);
}

TILENPU_WIDE void widenBF16(float* to, const uint16_t* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = fromBF16(from[i]);
}

TILENPU_WIDE void narrowBF16(uint16_t* to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = toBF16(from[i]);
}

} // namespace

void widenHalves(Type type, float* to, const uint16_t* from, int64_t count) {
  type == Type::F16 ? widenF16(to, from, count) : widenBF16(to, from, count);
}

void narrowHalves(Type type, uint16_t* to, const float* from, int64_t count) {
  type == Type::F16 ? narrowF16(to, from, count) : narrowBF16(to, from, count);
}

} // namespace tilenpu
