// What a core knows of itself, its registers, and the scalar unit's own functions.
#pragma once

#include "tilenpu/tensors.h"

namespace AscendC {

class TPipe;

namespace Internal {

/// What the chip keeps in registers and in the memory of one core. It starts as zeros.
struct Registers {
  TPipe* pipe;
  uint8_t* systemWorkspace;
  int64_t takenUB; ///< The end of what the pipe has handed out.
  float deqScale;
  bool hasDeqScale;
  // For DataCopy from L0C.
  int64_t quantWord, quantWords;
  uint16_t matrices, fromMatrixStride, toMatrixStride;
  /// Bytes of L0C that are being drained under a unit flag.
  Extent draining;
  struct FeatureMap {
    int64_t positions;
    bool isPadded;
  } featureMaps[2];
};

inline Registers& registers() {
  static_assert(sizeof(Registers) <= sizeof(Locals::ofHeaders));
  return *reinterpret_cast<Registers*>(core().ofHeaders);
}

template <typename T>
void setAtomic(uint64_t kind) {
  constexpr Type types[] = {Type::F32, Type::F16, Type::I16, Type::I32, Type::I8, Type::BF16};
  constexpr uint64_t code = [&] {
    for (uint64_t i = 0; i < std::size(types); ++i) {
      if (types[i] == typeOf<T>())
        return i + 1;
    }
    return uint64_t{0};
  }();
  static_assert(code != 0, "atomics take float, half, bfloat16_t, int8_t, int16_t and int32_t");
  chip->setControl(7 << State::kAtomicTypeShift | 3 << State::kAtomicKindShift,
                   code << State::kAtomicTypeShift | kind << State::kAtomicKindShift);
}

} // namespace Internal

inline int64_t GetBlockNum() { return get_block_num(); }
inline int64_t GetSubBlockIdx() { return get_subblockid(); }
inline int64_t GetSubBlockNum() { return get_subblockdim(); }
inline int64_t GetTaskRatio() { return GetSubBlockNum(); }
inline int64_t GetTaskRation() { return GetSubBlockNum(); }
inline int64_t GetBlockIdx() { return get_block_idx() * GetSubBlockNum() + GetSubBlockIdx(); }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
/// Time is estimated only after a launch, so a kernel cannot see it.
inline int64_t GetSystemCycle() { return 0; }

/// Nothing here uses it. It is never null, as programs return early if it is.
inline uint8_t* GetSysWorkSpacePtr() {
  uint8_t* given = Internal::registers().systemWorkspace;
  return given ? given : reinterpret_cast<uint8_t*>(~uintptr_t{0} << 32);
}
inline void SetSysWorkSpacePtr(uint8_t* workspace) {
  Internal::registers().systemWorkspace = workspace;
}
inline void SetSysWorkspace(uint8_t* workspace) { SetSysWorkSpacePtr(workspace); }
inline void SetSysWorkSpace(uint8_t* workspace) { SetSysWorkSpacePtr(workspace); }
inline void SetSysWorkspaceForce(uint8_t* workspace) { SetSysWorkSpacePtr(workspace); }
constexpr size_t RESERVED_WORKSPACE = 16 << 20;
inline uint8_t* GetUserWorkspace(uint8_t* workspace) { return workspace + RESERVED_WORKSPACE; }

// The mask.

enum class MaskMode : uint8_t { NORMAL, COUNTER };
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {0, 0};

inline void SetMaskCount() {
  Internal::chip->setControl(Internal::State::kCountMode, ~uint64_t{0});
}
inline void SetMaskNorm() { Internal::chip->setControl(Internal::State::kCountMode, 0); }
inline void ResetMask() { Internal::chip->setMask(~uint64_t{0}, ~uint64_t{0}); }

template <typename T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) {
  Internal::chip->setMask(high, low);
}

template <typename T, MaskMode Mode = MaskMode::NORMAL>
void SetVectorMask(int32_t lanes) {
  auto first = [](int count) {
    return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << max(count, 0)) - 1;
  };
  if constexpr (Mode == MaskMode::COUNTER)
    Internal::chip->setMask(0, lanes);
  else
    Internal::chip->setMask(first(lanes - 64), first(lanes));
}

// Atomic copies to GM.

template <typename T>
void SetAtomicAdd() {
  Internal::setAtomic<T>(0);
}
template <typename T>
void SetAtomicMax() {
  Internal::setAtomic<T>(1);
}
template <typename T>
void SetAtomicMin() {
  Internal::setAtomic<T>(2);
}
template <typename T>
void SetAtomicType() {
  Internal::setAtomic<T>(Internal::chip->setControl(0, 0) >> Internal::State::kAtomicKindShift & 3);
}
inline void SetAtomicNone() {
  Internal::chip->setControl(7 << Internal::State::kAtomicTypeShift, 0);
}
inline void DisableDmaAtomic() { SetAtomicNone(); }

enum class SaturationMode : uint8_t { FLOAT, CAST };

template <SaturationMode Mode>
void SetSaturationFlag(bool saturates) {
  if constexpr (Mode == SaturationMode::CAST)
    Internal::chip->setControl(Internal::State::kCastsWrap, saturates ? 0 : ~uint64_t{0});
  else if (saturates)
    Internal::refuse("for floats that saturate");
}

inline void InitSocState() { SetAtomicNone(), SetMaskNorm(), ResetMask(); }

// The scalar unit's cache.

enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

template <typename T, CacheLine Lines, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor) {
  Internal::chip->cleanCache(tensor.operand(), Lines == CacheLine::ENTIRE_DATA_CACHE);
}

template <typename T>
T ReadGmByPassDCache(const T* address) {
  using namespace Internal;
  return valueOf<T>(chip->pollScalar(typeOf<T>(), chip->locate(address)).bits);
}

template <typename T>
void WriteGmByPassDCache(T* address, T value) {
  using namespace Internal;
  chip->publishScalar(typeOf<T>(), chip->locate(address), chip->operand(bitsIn(value)), false);
}

// Hints, which change no value.
template <typename T>
void DataCachePreload(const GlobalTensor<uint64_t>&, T) {}
inline void ICachePreLoad(int64_t) {}
template <int = 1>
void Nop() {}

// Scalars.

enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD
};

inline float ToFloat(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }
inline float Cast(const bfloat16_t& value) { return value; }
inline bfloat16_t Cast(const float& value) { return value; }

template <typename From, typename To, RoundMode Mode>
To ScalarCast(From value) {
  static_assert(std::is_same_v<From, float> && std::is_same_v<To, int32_t> &&
                    Mode >= RoundMode::CAST_RINT && Mode <= RoundMode::CAST_ROUND,
                "only the roundings of float to int32_t are simulated");
  double whole = Mode == RoundMode::CAST_RINT    ? __builtin_rint(value)
                 : Mode == RoundMode::CAST_FLOOR ? __builtin_floor(value)
                 : Mode == RoundMode::CAST_CEIL  ? __builtin_ceil(value)
                                                 : __builtin_round(value);
  return whole == whole ? max(min(whole, INT32_MAX), INT32_MIN) : 0;
}
template <typename From, typename To, RoundMode Mode>
To Cast(From value) {
  return ScalarCast<From, To, Mode>(value);
}

template <int Bit>
int64_t GetBitCount(uint64_t value) {
  return __builtin_popcountll(Bit ? value : ~value);
}
template <int Bit>
int64_t GetSFFValue(uint64_t value) {
  return __builtin_ffsll(Bit ? value : ~value) - 1;
}
inline int64_t CountLeadingZero(uint64_t value) { return value ? __builtin_clzll(value) : 64; }
template <int Bit>
int64_t ScalarGetCountOfValue(uint64_t value) {
  return GetBitCount<Bit>(value);
}
template <int Bit>
int64_t ScalarGetSFFValue(uint64_t value) {
  return GetSFFValue<Bit>(value);
}
inline int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }

constexpr uint32_t DivCeil(uint32_t value, uint32_t unit) { return (value + unit - 1) / unit; }
constexpr uint32_t Ceil(uint32_t value, uint32_t unit) { return DivCeil(value, unit); }
constexpr int32_t CeilDivision(int32_t value, int32_t unit) {
  return unit ? (value + unit - 1) / unit : 0;
}
constexpr uint32_t AlignUp(uint32_t value, uint32_t unit) { return DivCeil(value, unit) * unit; }

template <typename A, typename B>
using IsSameType = std::is_same<A, B>;
template <bool Condition, typename Yes, typename No>
using Conditional = std::conditional<Condition, Yes, No>;
template <typename T, typename... Types>
constexpr bool SupportType() {
  return (std::is_same_v<T, Types> || ...);
}

namespace Std {
using ::max, ::min;
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t;
using std::is_same, std::is_same_v;
} // namespace Std

/// A list of tensors in GM: the offset of their addresses, their shapes, and those addresses.
class ListTensorDesc {
public:
  ListTensorDesc() = default;
  ListTensorDesc(void* data) { Init(data); }
  void Init(void* data) { words = static_cast<uint64_t*>(data); }

  template <typename T>
  T* GetDataPtr(uint32_t index) {
    return reinterpret_cast<T*>(words[words[0] / 8 + index]);
  }
  uint32_t GetSize() { return (words[0] / 8 - 1) / (1 + max(static_cast<uint32_t>(words[1]), 1u)); }

private:
  uint64_t* words = nullptr;
};

} // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return AscendC::Internal::registers().pipe; }

namespace AscendC {
using ::GetTPipePtr;
}
using AscendC::GetSysWorkSpacePtr;

#define REGISTER_TILING_DEFAULT(Struct) using DefaultTiling_ = Struct
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, address)                                         \
  Struct name = *reinterpret_cast<Struct*>(address)
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(DefaultTiling_, name, address)
/// A build is for one key, as in the vendor's framework: define TILING_KEY_VAR.
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
