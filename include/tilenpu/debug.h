// printf, DumpTensor and assertions.
#pragma once

#include "tilenpu/tensors.h"

namespace AscendC {

using ::printf;

template <typename... Values>
void PRINTF(const char* format, Values... values) {
  printf(format, values...);
}

[[noreturn]] inline void Trap() {
  Internal::fail(Internal::Failure::Assertion, "the kernel calls Trap");
}

// For the vendor's profiler.
inline void MetricsProfStart() {}
inline void MetricsProfStop() {}

struct ShapeInfo {
  ShapeInfo() = default;
  ShapeInfo(uint8_t rank, const uint32_t* sizes) : shapeDim(rank) {
    std::memcpy(shape, sizes, min(rank, K_MAX_SHAPE_DIM) * sizeof *sizes);
  }

  uint8_t shapeDim = 0;
  uint32_t shape[K_MAX_SHAPE_DIM] = {};
};

namespace Internal {

inline void assertTrue(bool holds, const char* condition) {
  if (!holds)
    fail(Failure::Assertion, "`%s` is false", condition);
}

template <typename... Values>
void assertTrue(bool holds, const char* condition, const char* format, Values... values) {
  if (holds)
    return;
  char message[256];
  std::snprintf(message, sizeof message, format, printable(values)...);
  fail(Failure::Assertion, "`%s` is false: %s", condition, message);
}

/// As on the chip, it waits for every pipe. `shape` breaks the lines.
template <typename T>
void dump(Pointer start, uint32_t label, uint32_t count, const ShapeInfo& shape) {
  constexpr const char* types[] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                   "uint8",    "uint16",  "uint32", "uint64", "float16",
                                   "bfloat16", "float32", "float64"};
  if (start.space != Space::GM && (start.space == Space::UB) == core().isCube)
    return;
  pipe_barrier(PIPE_ALL);
  printf("DumpTensor: desc=%u, addr=0x%lx, data_type=%s, position=%s, dump_size=%u\n[", label,
         start.address, types[int(typeOf<T>())], nameOf(start.space), count);
  uint32_t row = shape.shapeDim > 1 ? shape.shape[shape.shapeDim - 1] : 0;
  for (uint32_t i = 0; i < count; ++i) {
    printf("%s", i == 0 ? "" : row && i % row == 0 ? ",\n" : ", ");
    printf(isFloat(typeOf<T>())      ? "%f"
           : isUnsigned(typeOf<T>()) ? "%lu"
                                     : "%ld",
           valueOf<T>(chip->peek(typeOf<T>(), start + i * sizeof(T))));
  }
  printf("]\n");
}

} // namespace Internal

template <typename T>
void DumpTensor(const LocalTensor<T>& tensor, uint32_t label, uint32_t count,
                const ShapeInfo& shape = {}) {
  Internal::dump<T>({tensor.space(), tensor.address_}, label, count, shape);
}

template <typename T>
void DumpTensor(const GlobalTensor<T>& tensor, uint32_t label, uint32_t count,
                const ShapeInfo& shape = {}) {
  Internal::dump<T>(tensor.operand(), label, count, shape);
}

template <typename Tensor>
void DumpAccChkPoint(const Tensor& tensor, uint32_t label, uint32_t offset, uint32_t count) {
  DumpTensor(tensor[offset], label, count);
}

} // namespace AscendC

#define ascendc_assert(condition, ...)                                                             \
  ::AscendC::Internal::assertTrue(!!(condition), #condition, ##__VA_ARGS__)
#undef assert
#define assert ascendc_assert
// These are nothing on the chip, so programs have ones that would not compile.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
