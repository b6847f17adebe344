// TPipe, which hands out memory and event ids, and the queues that set and wait for flags with
// them.
#pragma once

#include "tilenpu/flags.h"

namespace AscendC {
namespace Internal {

struct Buffer {
  int64_t address, bytes;
  bool isTaken;
  /// Flags that have been set and not waited for, or MAX: for its consumer, and for its next owner.
  struct Signal {
    HardEvent event = HardEvent::MAX;
    TEventID id;

    inline void set(HardEvent newEvent);
    inline void take();
  } filled, freed;
};

/// The flag from the producer to the consumer of data that moves between two positions.
constexpr HardEvent eventOf(TPosition source, TPosition destination) {
  Space from = spaceOf(source), to = spaceOf(destination);
  if (from == Space::GM)
    return to == Space::UB   ? HardEvent::MTE2_V
           : to == Space::L1 ? HardEvent::MTE2_MTE1
                             : HardEvent::MTE2_M;
  if (from == Space::UB)
    return to == Space::GM   ? HardEvent::V_MTE3
           : to == Space::UB ? HardEvent::MTE2_MTE3
                             : HardEvent::MTE3_MTE1;
  if (from == Space::L1)
    return to == Space::Registers ? HardEvent::MTE1_FIX : HardEvent::MTE1_M;
  return HardEvent::M_FIX;
}

constexpr HardEvent reverseOf(HardEvent event) {
  return HardEvent(int(event) % 8 * 8 + int(event) / 8);
}

constexpr TPosition sourceOf(TPosition position) {
  switch (position) {
  case TPosition::A2:
  case TPosition::B2:
  case TPosition::C2:
  case TPosition::C2PIPE2GM:
    return TPosition::B1;
  case TPosition::VECOUT:
  case TPosition::CO1:
    return position;
  default:
    return TPosition::GM;
  }
}

constexpr TPosition destinationOf(TPosition position) {
  return sourceOf(position) == position ? TPosition::GM : position;
}

/// The buffers of a queue or of a TBuf.
struct Buffers {
  template <typename T>
  LocalTensor<T> tensorOf(Buffer& buffer, TPosition position) const {
    LocalTensor<T> tensor(position, buffer.address, buffer.bytes * 8 / kBits<T>);
    tensor.buffer_ = &buffer;
    return tensor;
  }

  void requireInitialised() const {
    if (count_ == 0)
      fail(Failure::OutOfBounds, "%%s comes before InitBuffer");
  }

  // For pools of the program's own.
  void InitStartBufHandle(Buffer* first, uint8_t count, uint32_t) {
    first_ = first, count_ = count;
  }
  template <typename Owner>
  void InitBufHandle(Owner*, uint32_t index, Buffer* first, uint32_t address, uint32_t bytes) {
    first[index] = {address, bytes};
  }

  Buffer* first_ = nullptr;
  int count_ = 0;
};

/// Hands out some bytes of each memory in order.
template <int MostBuffers>
class Pool {
public:
  template <typename Queue>
  bool InitBuffer(Queue& queue, uint8_t count, uint32_t bytes) {
    if (used + count > MostBuffers)
      fail(Failure::OutOfBounds, "%%s makes more than %d buffers", MostBuffers);
    queue = {};
    queue.first_ = buffers + used, queue.count_ = count;
    for (int64_t size = roundUp(bytes, kBlock); count-- > 0;)
      buffers[used++] = {take(spaceOf(Queue::kPosition), size), size};
    return true;
  }
  template <typename Buf>
  bool InitBuffer(Buf& buf, uint32_t bytes) {
    return InitBuffer(buf, 1, bytes);
  }

  template <typename Other>
  bool InitBufPool(Other& pool, uint32_t bytes) {
    int64_t size = roundUp(bytes, kBlock), begin = take(Other::kSpace, size);
    pool.own(Other::kSpace, {begin, begin + size});
    return true;
  }
  template <typename Other, typename Shared>
  bool InitBufPool(Other& pool, uint32_t bytes, Shared& shared) {
    Extent room = shared.roomIn(Other::kSpace);
    if (bytes > room.end - room.begin)
      fail(Failure::OutOfBounds, "%%s asks for more bytes than the shared pool has");
    pool.own(Other::kSpace, {room.begin, room.begin + roundUp(bytes, kBlock)});
    return true;
  }

  /// Waits for the flags of freed buffers, and starts again.
  void Reset() {
    for (int i = 0; i < used; ++i)
      buffers[i].freed.take();
    used = 0;
    for (int space = 0; space < kOnChipSpaces; ++space)
      next[space] = rooms[space].begin;
  }

  // The rest is for the API's own use.

  void own(Space space, Extent room) { rooms[int(space)] = room, next[int(space)] = room.begin; }
  Extent unused(Space space) const { return {next[int(space)], rooms[int(space)].end}; }

  Extent roomIn(Space space) const { return rooms[int(space)]; }

  Extent rooms[kOnChipSpaces] = {};
  int64_t next[kOnChipSpaces] = {};
  Buffer buffers[MostBuffers];
  int used = 0;

private:
  int64_t take(Space space, int64_t bytes) {
    Extent left = unused(space), room = rooms[int(space)];
    if (bytes > left.end - left.begin)
      fail(Failure::OutOfBounds, "%%s asks for %ld bytes of %s, but only %ld of %ld are left",
           bytes, nameOf(space), left.end - left.begin, room.end - room.begin);
    next[int(space)] += bytes;
    if (space == Space::UB)
      registers().takenUB = max(registers().takenUB, left.begin + bytes);
    return left.begin;
  }
};

} // namespace Internal

class TPipe : public Internal::Pool<64> {
public:
  TPipe() { Init(); }
  TPipe(const TPipe&) = delete;
  ~TPipe() {
    if (!isDestroyed)
      Destroy();
  }

  void Init() {
    for (int space = 0; space < tilenpu::kOnChipSpaces; ++space)
      own(tilenpu::Space(space), {0, Internal::core().capacity[space]});
    Internal::registers().pipe = this;
    isDestroyed = false;
  }
  void Reset() {
    Internal::registers().pipe = this;
    Internal::registers().takenUB = 0;
    Pool::Reset();
    InitSocState();
    std::memset(takenIds, 0, sizeof takenIds);
  }
  void DestroyWithoutPipeAll() { Reset(), isDestroyed = true; }
  void Destroy() { DestroyWithoutPipeAll(), PipeBarrier<PIPE_ALL>(); }

  TEventID FetchEventID(HardEvent event) const {
    int id = __builtin_ctz(~takenIds[int(event)]);
    if (id >= 8)
      Internal::fail(Internal::Failure::FlagMisuse,
                     "%%s needs an event id, but all 8 between its two pipes are in use");
    return id;
  }
  template <HardEvent Event>
  TEventID FetchEventID() const {
    return FetchEventID(Event);
  }
  template <HardEvent Event>
  TEventID AllocEventID() {
    return takeId(Event);
  }
  template <HardEvent Event>
  void ReleaseEventID(TEventID id) {
    freeId(Event, id);
  }

  // The rest is for the API's own use.

  TEventID takeId(HardEvent event) {
    TEventID id = FetchEventID(event);
    takenIds[int(event)] |= 1 << id;
    return id;
  }
  void freeId(HardEvent event, TEventID id) { takenIds[int(event)] &= ~(1 << id); }

private:
  uint8_t takenIds[int(HardEvent::MAX)] = {};
  bool isDestroyed;
};

inline void Internal::Buffer::Signal::set(HardEvent newEvent) {
  id = GetTPipePtr()->takeId(event = newEvent);
  flag(set_flag, event, id);
}

inline void Internal::Buffer::Signal::take() {
  if (event == HardEvent::MAX)
    return;
  flag(wait_flag, event, id);
  GetTPipePtr()->freeId(event, id);
  event = HardEvent::MAX;
}

template <TPosition Position, uint32_t MostBuffers = 4>
struct TBufPool : Internal::Pool<MostBuffers> {
  static constexpr tilenpu::Space kSpace = Internal::spaceOf(Position);
};

template <TPosition Source, TPosition Destination, int32_t Depth, auto Mask = 0>
class TQueBind : public Internal::Buffers {
  using Failure = Internal::Failure;

public:
  static constexpr TPosition kPosition =
      Internal::spaceOf(Destination) == tilenpu::Space::GM ? Source : Destination;

  template <typename T>
  LocalTensor<T> AllocTensor() {
    requireInitialised();
    if (!HasIdleBuffer())
      Internal::fail(Failure::Deadlock,
                     "%%s waits for ever: all %d buffers of its queue lack their FreeTensor",
                     count_);
    while (first_[cursor].isTaken)
      cursor = (cursor + 1) % count_;
    Internal::Buffer& buffer = first_[cursor];
    cursor = (cursor + 1) % count_;
    buffer.isTaken = true;
    buffer.freed.take();
    return tensorOf<T>(buffer, kPosition);
  }
  template <typename T>
  void AllocTensor(LocalTensor<T>& tensor) {
    tensor = AllocTensor<T>();
  }

  template <typename T>
  void FreeTensor(const LocalTensor<T>& tensor) {
    Internal::Buffer& buffer = bufferOf(tensor);
    buffer.isTaken = false;
    buffer.freed.set(Internal::reverseOf(Internal::eventOf(Source, Destination)));
  }

  template <TPosition From, TPosition To, typename T>
  bool EnQue(const LocalTensor<T>& tensor) {
    Internal::Buffer& buffer = bufferOf(tensor);
    if constexpr (Depth > 0) {
      if (!VacantInQue())
        Internal::fail(Failure::Assertion, "%%s overfills a queue of depth %d", Depth);
      queued[(head + length++) % Depth] = &buffer;
    }
    buffer.filled.set(Internal::eventOf(From, To));
    return true;
  }
  template <typename T>
  bool EnQue(const LocalTensor<T>& tensor) {
    return EnQue<Source, Destination>(tensor);
  }

  template <typename T = uint8_t>
  LocalTensor<T> DeQue() {
    static_assert(Depth > 0, "a queue of depth 0 is given the tensor to dequeue");
    if (length == 0)
      Internal::fail(Failure::Assertion, "%%s finds its queue empty");
    Internal::Buffer& buffer = *queued[head];
    head = (head + 1) % Depth, --length;
    buffer.filled.take();
    return tensorOf<T>(buffer, kPosition);
  }
  template <TPosition, TPosition, typename T>
  LocalTensor<T> DeQue() {
    return DeQue<T>();
  }
  template <typename T>
  void DeQue(LocalTensor<T>& tensor) {
    bufferOf(tensor).filled.take();
  }

  bool VacantInQue() const { return length < Depth; }
  bool HasTensorInQue() const { return length > 0; }
  int32_t GetTensorCountInQue() const { return length; }
  bool HasIdleBuffer() const {
    for (int i = 0; i < count_; ++i) {
      if (!first_[i].isTaken)
        return true;
    }
    return false;
  }
  void FreeAllEvent() {
    for (int i = 0; i < count_; ++i)
      first_[i].freed.take();
  }

private:
  template <typename T>
  Internal::Buffer& bufferOf(const LocalTensor<T>& tensor) const {
    if (!tensor.buffer_ || !tensor.buffer_->isTaken)
      Internal::fail(Failure::Assertion, "%%s is given a tensor that is free, or of no queue");
    return *tensor.buffer_;
  }

  Internal::Buffer* queued[Depth > 0 ? Depth : 1];
  int head = 0, length = 0, cursor = 0;
};

template <TPosition Position, int32_t Depth, auto Mask = 0>
struct TQue
    : TQueBind<Internal::sourceOf(Position), Internal::destinationOf(Position), Depth, Mask> {};

/// Memory with no flags.
template <TPosition Position = TPosition::LCM>
struct TBuf : Internal::Buffers {
  static constexpr TPosition kPosition = Position;

  template <typename T>
  LocalTensor<T> Get() {
    requireInitialised();
    return tensorOf<T>(*first_, Position);
  }
  template <typename T>
  LocalTensor<T> Get(uint32_t count) {
    return GetWithOffset<T>(count, 0);
  }
  template <typename T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t byte) {
    LocalTensor<T> part = Get<uint8_t>()[byte].template ReinterpretCast<T>();
    int64_t bytes = Internal::bytesOf<T>(count);
    if (bytes > part.GetLength())
      Internal::fail(Internal::Failure::OutOfBounds,
                     "%%s asks for bytes [%ld, %ld) of a TBuf of %ld", byte, byte + bytes,
                     first_->bytes);
    part.SetSize(count);
    return part;
  }
  template <typename T>
  LocalTensor<T> AllocTensor() {
    return Get<T>();
  }
  template <typename T>
  void FreeTensor(const LocalTensor<T>&) {}
};

/// All of the memory that the pipe has not handed out.
template <typename T, TPosition Position>
bool PopStackBuffer(LocalTensor<T>& tensor) {
  Internal::Extent left = GetTPipePtr()->unused(Internal::spaceOf(Position));
  if (Internal::spaceOf(Position) == tilenpu::Space::UB)
    left.end = max(left.begin, Internal::kReservedUB);
  tensor = {Position, uint32_t(left.begin), uint32_t((left.end - left.begin) / sizeof(T))};
  return true;
}

} // namespace AscendC

/// Inside a class, makes it a pool that hands out its buffers in its own way.
#define EXTERN_IMPL_BUFPOOL(Class, Position, MostBuffers)                                          \
public:                                                                                            \
  static constexpr ::tilenpu::Space kSpace = ::AscendC::Internal::spaceOf(Position);               \
  void Init() {}                                                                                   \
  void Reset() { pool_.Reset(); }                                                                  \
  auto* GetBufHandle(uint8_t index) { return pool_.buffers + index; }                              \
  uint8_t GetCurBufSize() const { return pool_.used; }                                             \
  void SetCurBufSize(uint8_t count) { pool_.used = count; }                                        \
  uint32_t GetCurAddr() const { return pool_.next[int(kSpace)]; }                                  \
  void SetCurAddr(uint32_t address) { pool_.next[int(kSpace)] = address; }                         \
  void own(::tilenpu::Space space, ::tilenpu::isa::Extent room) { pool_.own(space, room); }        \
  auto roomIn(::tilenpu::Space space) const { return pool_.roomIn(space); }                        \
  ::AscendC::TBufPool<Position, MostBuffers> pool_
