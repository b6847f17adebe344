// Synchronisation within a core, and between cores.
#pragma once

#include "tilenpu/system.h"

namespace AscendC {

// clang-format off
#define TILENPU_EVENTS(X) \
  X(MTE2, MTE1) X(MTE1, MTE2) X(MTE1, M) X(M, MTE1) X(MTE2, V) X(V, MTE2) X(MTE3, V) X(V, MTE3) \
  X(M, V) X(V, M) X(V, V) X(MTE3, MTE1) X(MTE1, MTE3) X(MTE1, V) X(MTE2, M) X(M, MTE2) X(V, MTE1) \
  X(M, FIX) X(FIX, M) X(MTE3, MTE2) X(MTE2, MTE3) X(S, V) X(V, S) X(S, MTE2) X(MTE2, S) \
  X(S, MTE3) X(MTE3, S) X(MTE2, FIX) X(FIX, MTE2) X(FIX, S) X(M, S) X(FIX, MTE3) X(MTE1, FIX) \
  X(FIX, MTE1) X(FIX, FIX)
// clang-format on

/// Its value is the two pipes.
enum class HardEvent : uint8_t {
#define TILENPU_EVENT(from, to) from##_##to = PIPE_##from * 8 + PIPE_##to,
  TILENPU_EVENTS(TILENPU_EVENT)
#undef TILENPU_EVENT
      MAX = 64
};

using TEventID = int8_t;

namespace Internal {

/// Both kinds of core run a mixed kernel's code, and each skips what is for the other.
inline bool has(pipe_t pipe) {
  if (pipe == PIPE_V)
    return !core().isCube;
  return (pipe != PIPE_M && pipe != PIPE_MTE1 && pipe != PIPE_FIX) || core().isCube;
}

inline void flag(void (*act)(pipe_t, pipe_t, int32_t), HardEvent event, int32_t id) {
  auto from = pipe_t(int(event) / 8), to = pipe_t(int(event) % 8);
  if (has(from) && has(to))
    act(from, to, id);
}

/// Makes `to` wait for all that `from` has been given, with an id that programs may not use.
inline void order(pipe_t from, pipe_t to) {
  set_flag(from, to, EVENT_ID6);
  wait_flag(from, to, EVENT_ID6);
}

// Words of GM by which cores signal one another in software.

inline int32_t poll(Pointer word) { return chip->pollScalar(Type::I32, word).bits; }
inline void publish(Pointer word, int32_t value) {
  chip->publishScalar(Type::I32, word, {value}, false);
}

template <typename Test>
void await(Pointer word, Test test) {
  while (!test(poll(word)))
    chip->iterate(1, 0, true);
}

/// Waits until the word is not `value`, and then makes it so.
inline void turnTo(Pointer word, int32_t value) {
  if (core().isCube)
    return;
  pipe_barrier(PIPE_ALL);
  await(word, [=](int32_t now) { return now != value; });
  publish(word, value);
}

inline int64_t vectorCores() { return GetBlockNum() * GetSubBlockNum(); }

} // namespace Internal

template <HardEvent Event>
void SetFlag(int32_t id) {
  Internal::flag(set_flag, Event, id);
}

template <HardEvent Event>
void WaitFlag(int32_t id) {
  Internal::flag(wait_flag, Event, id);
}

template <pipe_t Pipe>
void PipeBarrier() {
  if (Internal::has(Pipe))
    pipe_barrier(Pipe);
}

template <pipe_t From, pipe_t To>
struct TQueSync {
  void SetFlag(TEventID id) { Internal::flag(set_flag, HardEvent(From * 8 + To), id); }
  void WaitFlag(TEventID id) { Internal::flag(wait_flag, HardEvent(From * 8 + To), id); }
};

enum class MemDsbT : uint8_t { ALL, DDR, UB, SEQ };
/// The simulated scalar unit's accesses are in order anyway.
template <MemDsbT>
void DataSyncBarrier() {}

// Launches never overlap.
template <pipe_t = PIPE_MTE3, pipe_t = PIPE_FIX>
void SetNextTaskStart() {}
inline void WaitPreTaskEnd() {}

template <uint8_t Mode, pipe_t Pipe>
void CrossCoreSetFlag(uint16_t id) {
  static_assert(Mode <= 2, "the 910B has the modes 0, 1 and 2");
  Internal::chip->setCrossCoreFlag(tilenpu::SyncMode(Mode), tilenpu::Pipe(Pipe), id);
}

template <uint8_t Mode = 0, pipe_t = PIPE_S>
void CrossCoreWaitFlag(uint16_t id) {
  Internal::chip->waitCrossCoreFlag(tilenpu::SyncMode(Mode), id);
}

/// It takes the cross-core flags 11 to 14.
template <bool VectorCoresOnly = true>
void SyncAll() {
  constexpr uint16_t kCubes = 11, kArrived = 12, kReleased = 13, kVectors = 14;
  PipeBarrier<PIPE_ALL>();
  if (VectorCoresOnly || !Internal::core().isMixed) {
    CrossCoreSetFlag<0, PIPE_MTE3>(kVectors);
    CrossCoreWaitFlag(kVectors);
  } else if ASCEND_IS_AIC {
    CrossCoreWaitFlag(kArrived);
    CrossCoreSetFlag<0, PIPE_FIX>(kCubes);
    CrossCoreWaitFlag(kCubes);
    CrossCoreSetFlag<2, PIPE_MTE3>(kReleased);
  } else {
    CrossCoreSetFlag<2, PIPE_MTE3>(kArrived);
    CrossCoreWaitFlag(kReleased);
  }
}

// These keep a word for each core, a block apart, in GM that starts as zeros.

template <bool = true>
void SyncAll(const GlobalTensor<int32_t>& words, const LocalTensor<int32_t>&, int32_t cores = 0) {
  using namespace Internal;
  if ASCEND_IS_AIC
    return;
  PipeBarrier<PIPE_ALL>();
  Pointer own = words.operand() + GetBlockIdx() * kBlock;
  int32_t round = poll(own) + 1;
  publish(own, round);
  for (int64_t other = 0; other < (cores ? cores : vectorCores()); ++other)
    await(words.operand() + other * kBlock, [=](int32_t now) { return now >= round; });
}

template <bool = true>
void IBSet(const GlobalTensor<int32_t>& words, const LocalTensor<int32_t>&, int32_t block,
           int32_t event) {
  Internal::turnTo(words[(event * Internal::vectorCores() + block) * 8].operand(), 1);
}

template <bool = true>
void IBWait(const GlobalTensor<int32_t>& words, const LocalTensor<int32_t>&, int32_t block,
            int32_t event) {
  Internal::turnTo(words[(event * Internal::vectorCores() + block) * 8].operand(), 0);
}

inline void InitDetermineComputeWorkspace(const GlobalTensor<int32_t>& words,
                                          const LocalTensor<int32_t>&) {
  if ASCEND_IS_AIC
    return;
  Internal::publish(words[GetBlockIdx() * 8].operand(), 0);
  SyncAll();
}

inline void WaitPreBlock(const GlobalTensor<int32_t>& words, const LocalTensor<int32_t>&) {
  PipeBarrier<PIPE_ALL>();
  if (GetBlockIdx() > 0)
    Internal::turnTo(words[(GetBlockIdx() - 1) * 8].operand(), 0);
}

inline void NotifyNextBlock(const GlobalTensor<int32_t>& words, const LocalTensor<int32_t>&) {
  PipeBarrier<PIPE_ALL>();
  if (GetBlockIdx() + 1 < Internal::vectorCores())
    Internal::turnTo(words[GetBlockIdx() * 8].operand(), 1);
}

enum class PipeMode : uint8_t { SCALAR_MODE, MTE3_MODE };

/// One group of cores waits until all of another have arrived.
template <PipeMode>
class GroupBarrier {
public:
  GroupBarrier(uint8_t* workspace, uint32_t arriving, uint32_t waiting)
      : words(Internal::chip->locate(workspace)), arriving(arriving), waiting(waiting) {}

  void Arrive(uint32_t index) {
    PipeBarrier<PIPE_ALL>();
    Internal::publish(words + index * kPitch, ++arrivals);
  }
  void Wait(uint32_t) {
    ++waits;
    for (uint32_t index = 0; index < arriving; ++index)
      Internal::await(words + index * kPitch, [&](int32_t now) { return now >= waits; });
  }
  uint64_t GetWorkspaceLen() const { return max(arriving, waiting) * kPitch; }

private:
  static constexpr int64_t kPitch = 512;

  tilenpu::isa::Pointer words;
  uint32_t arriving, waiting;
  int32_t arrivals = 0, waits = 0;
};

} // namespace AscendC

// Emitted kernels say with this how far a core has come with the ticket lock of their atomics.
#define NOTE_LOCK_STAGE(stage) ::AscendC::Internal::chip->noteTicket(stage)
