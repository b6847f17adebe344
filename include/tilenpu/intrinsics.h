// The few of the compiler's own functions that operators call beside the API. A pointer into UB is
// its address there, as GetPhyAddr gives it.
#pragma once

#include "tilenpu/rearranging.h"

inline void set_mask_count() { AscendC::SetMaskCount(); }
inline void set_mask_norm() { AscendC::SetMaskNorm(); }
inline void set_vector_mask(uint64_t high, uint64_t low) {
  AscendC::SetVectorMask<void>(high, low);
}

inline int64_t get_acc_val() {
  using namespace AscendC::Internal;
  return static_cast<uint32_t>(chip->load(Type::I32, kSum));
}

template <typename T>
void vcadd(std::common_type_t<T*> dst, T* src, int64_t repeats, uint16_t dstStride,
           uint16_t blockStride, uint16_t repeatStride, bool intoRegister) {
  using namespace AscendC::Internal;
  chip->reduce(Reduction::Sum, intoRegister ? Fold::Register : Fold::Value, typeOf<T>(),
               reinterpret_cast<int64_t>(dst), dstStride,
               {reinterpret_cast<int64_t>(src), blockStride, repeatStride}, repeats);
}

namespace AscendC {

inline int64_t GetAccVal() { return get_acc_val(); }

struct AscendCUtils {
  template <typename T>
  static void SetMask(uint64_t high, uint64_t low) {
    SetVectorMask<T>(high, low);
  }
  template <typename T>
  static void SetMask(int32_t lanes) {
    SetVectorMask<T>(lanes);
  }
  static constexpr int32_t GetC0Count(int32_t elementBytes) { return ONE_BLK_SIZE / elementBytes; }
};

template <typename T>
void TransDataTo5HDImpl(T* const* dst, T* const* src, const TransDataTo5HDParams& params) {
  TransDataTo5HD<T>(reinterpret_cast<const uint64_t*>(dst), reinterpret_cast<const uint64_t*>(src),
                    params);
}

} // namespace AscendC
