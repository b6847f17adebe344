// Tensors, and where they lie.
#pragma once

#include "tilenpu/prelude.h"

namespace AscendC {

enum class TPosition : uint8_t {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  SPM,
  TSCM,
  C2PIPE2GM,
  MAX
};
using QuePosition = TPosition;

enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };
enum class CacheMode {
  CACHE_MODE_DISABLE,
  CACHE_MODE_NORMAL,
  CACHE_MODE_LAST,
  CACHE_MODE_PERSISTENT = 4
};
enum class CacheRwMode { READ = 1, WRITE, RW };

constexpr int32_t ONE_BLK_SIZE = 32, DEFAULT_C0_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256;
constexpr int32_t BLOCK_CUBE = 16, MAX_REPEAT_TIMES = 255, K_MAX_DIM = 8, K_MAX_SHAPE_DIM = 8;
constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8;
constexpr int32_t ONE_BLK_FLOAT_NUM = 8, BRCB_BROADCAST_NUMBER = 8;
constexpr uint32_t TOTAL_UB_SIZE = 192 << 10, TOTAL_VEC_LOCAL_SIZE = 184 << 10;

template <typename T>
using PrimT = T;

namespace Internal {

/// The API's own temporaries are in the rest of UB.
constexpr int64_t kReservedUB = TOTAL_VEC_LOCAL_SIZE;

constexpr Space spaceOf(TPosition position) {
  switch (position) {
  case TPosition::GM:
  case TPosition::CO2:
    return Space::GM;
  case TPosition::A1:
  case TPosition::B1:
  case TPosition::C1:
  case TPosition::TSCM:
    return Space::L1;
  case TPosition::A2:
    return Space::L0A;
  case TPosition::B2:
    return Space::L0B;
  case TPosition::C2:
    return Space::BiasTable;
  case TPosition::CO1:
    return Space::L0C;
  case TPosition::C2PIPE2GM:
    return Space::Registers;
  default:
    return Space::UB;
  }
}

template <typename T>
constexpr int64_t kBits = std::is_same_v<T, int4b_t> ? 4 : 8 * sizeof(T);

template <typename T>
constexpr int64_t bytesOf(int64_t count) {
  return count * kBits<T> / 8;
}

/// One of those of a queue.
struct Buffer;

/// What `tensor(index)` gives. Its accesses are seen like those through any pointer.
template <typename T>
T& elementAt(Pointer place) {
  return *static_cast<T*>(chip->find(typeOf<T>(), place));
}

/// What `a + b` gives for tensors. Assigning it to one does the work.
template <typename Work>
struct Deferred {
  Work into;
};

/// A struct of `Fields`, which is made from none of them or from its first few.
template <typename Fields, size_t... Counts>
struct Params : Fields {
  constexpr Params() : Fields{} {}
  template <typename... Values, typename = std::enable_if_t<((sizeof...(Values) == Counts) || ...)>>
  constexpr Params(Values... values) : Fields{values...} {}
};

} // namespace Internal

#define TILENPU_PARAMS(Name, Fields, ...)                                                          \
  struct Name : Internal::Params<Fields, __VA_ARGS__> {                                            \
    using Internal::Params<Fields, __VA_ARGS__>::Params;                                           \
  }

template <typename T>
class LocalTensor {
public:
  using PrimType = T;

  LocalTensor() = default;
  LocalTensor(TPosition position, uint32_t address, uint32_t count)
      : position_(position), address_(address), bytes_(Internal::bytesOf<T>(count)),
        end_(address + bytes_) {}

  /// The address in its buffer, which C++ cannot follow.
  uint64_t GetPhyAddr(uint32_t offset = 0) const { return address_ + Internal::bytesOf<T>(offset); }
  int32_t GetPosition() const { return static_cast<int32_t>(position_); }
  uint32_t GetSize() const { return bytes_ * 8 / Internal::kBits<T>; }
  uint32_t GetLength() const { return bytes_; }
  void SetSize(uint32_t count) { SetBufferLen(Internal::bytesOf<T>(count)); }
  void SetBufferLen(uint32_t bytes) { bytes_ = bytes, end_ = max(end_, address_ + bytes_); }

  T GetValue(uint32_t index) const {
    if (!reachesScalars())
      return T{};
    return Internal::valueOf<T>(
        Internal::chip->load(Internal::typeOf<T>(), (*this)[index].operand()));
  }
  template <typename S>
  void SetValue(uint32_t index, S value) const {
    if (reachesScalars())
      Internal::chip->store(Internal::typeOf<T>(), (*this)[index].operand(),
                            Internal::bitsIn(static_cast<T>(value)));
  }
  T& operator()(uint32_t index) const {
    static T skipped;
    return reachesScalars() ? Internal::elementAt<T>((*this)[index].operand()) : skipped = T{};
  }

  template <typename Work>
  void operator=(const Internal::Deferred<Work>& result) const {
    result.into(*this);
  }

  LocalTensor operator[](uint32_t offset) const {
    LocalTensor rest = *this;
    rest.address_ += Internal::bytesOf<T>(offset);
    rest.bytes_ = max(bytes_ - Internal::bytesOf<T>(offset), 0);
    return rest;
  }

  template <typename U>
  LocalTensor<U> ReinterpretCast() const {
    LocalTensor<U> other(position_, 0, 0);
    other.address_ = address_, other.bytes_ = bytes_, other.end_ = end_, other.buffer_ = buffer_;
    return other;
  }

  template <typename U>
  void SetAddrWithOffset(const LocalTensor<U>& source, uint32_t offset) {
    *this = source[offset].template ReinterpretCast<T>();
  }

  // The rest is for the API's own use.

  tilenpu::Space space() const { return Internal::spaceOf(position_); }

  /// Its address, for the next instruction. The checker keeps that inside the tensor.
  tilenpu::isa::Pointer operand() const {
    using namespace Internal;
    if (position_ == TPosition::MAX)
      fail(Failure::OutOfBounds, "%%s is given a LocalTensor that has no memory");
    if (space() == Space::UB && core().isChecked)
      chip->expect({address_, roundUp(end_, kBlock)});
    return {space(), address_};
  }

  TPosition position_ = TPosition::MAX;
  int64_t address_ = 0, bytes_ = 0;
  int64_t end_ = 0; ///< Of its memory, which SetSize does not shrink.
  Internal::Buffer* buffer_ = nullptr;

private:
  /// Both kinds of core run a mixed kernel's code, and each skips what is for the other.
  bool reachesScalars() const {
    using namespace Internal;
    if (space() != Space::UB)
      fail(Failure::OutOfBounds, "%%s is given a tensor in %s, but reaches only UB and GM",
           nameOf(space()));
    return !core().isCube;
  }
};

template <typename T>
class GlobalTensor {
public:
  using PrimType = T;

  void SetGlobalBuffer(T* buffer, uint64_t count = 0) {
    start_ = buffer, count_ = count, place_ = Internal::chip->locate(buffer);
  }

  const T* GetPhyAddr() const { return start_; }
  T* GetPhyAddr(uint64_t offset) const { return (*this)[offset].start_; }
  uint64_t GetSize() const { return count_; }
  /// The timing model ignores it.
  template <CacheRwMode = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode) {}

  T GetValue(uint64_t index) const {
    return Internal::valueOf<T>(Internal::chip->load(Internal::typeOf<T>(), (*this)[index].place_));
  }
  void SetValue(uint64_t index, T value) const {
    Internal::chip->store(Internal::typeOf<T>(), (*this)[index].place_, Internal::bitsIn(value));
  }
  T& operator()(uint64_t index) const { return Internal::elementAt<T>((*this)[index].place_); }

  GlobalTensor operator[](uint64_t offset) const {
    int64_t bytes = Internal::bytesOf<T>(offset);
    GlobalTensor rest;
    rest.start_ = reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(start_) + bytes);
    rest.count_ = count_ > offset ? count_ - offset : 0;
    rest.place_ = place_ + bytes;
    return rest;
  }

  // The rest is for the API's own use.
  tilenpu::isa::Pointer operand() const { return place_; }

private:
  T* start_ = nullptr;
  uint64_t count_ = 0;
  tilenpu::isa::Pointer place_{tilenpu::Space::GM, 0};
};

template <Hardware Memory = Hardware::UB>
class LocalMemAllocator {
  static constexpr TPosition kPositions[] = {TPosition::GM, TPosition::VECCALC,  TPosition::A1,
                                             TPosition::A2, TPosition::B2,       TPosition::CO1,
                                             TPosition::C2, TPosition::C2PIPE2GM};
  static constexpr TPosition kDefault = kPositions[static_cast<int>(Memory)];

public:
  uint32_t GetCurAddr() const { return next; }

  template <TPosition Position, typename T>
  LocalTensor<T> Alloc(uint32_t count) {
    static_assert(Internal::spaceOf(Position) == Internal::spaceOf(kDefault),
                  "the position is in another memory than the allocator");
    LocalTensor<T> tensor(Position, next, count);
    next += tilenpu::roundUp(tensor.GetLength(), ONE_BLK_SIZE);
    return tensor;
  }
  template <TPosition Position, typename T, uint32_t Count>
  LocalTensor<T> Alloc() {
    return Alloc<Position, T>(Count);
  }
  template <typename T>
  LocalTensor<T> Alloc(uint32_t count) {
    return Alloc<kDefault, T>(count);
  }
  template <typename T, uint32_t Count>
  LocalTensor<T> Alloc() {
    return Alloc<kDefault, T>(Count);
  }

private:
  uint32_t next = 0;
};

} // namespace AscendC
