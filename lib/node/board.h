// What the ranks of a node share. They may be processes, so this holds no pointers, and it starts
// as a file of zeros. Most of it is never touched, and takes no memory.
#pragma once

#include "data/geometry.h"
#include "machine/fault.h"

#include <atomic>
#include <cstddef>

namespace tilenpu::node {

constexpr int kMaxRanks = 8;
constexpr int kMaxStreams = 4; ///< Of a rank, with its own thread as the first.
constexpr int kMaxActors = kMaxRanks * kMaxStreams;
constexpr int64_t kHeapBytes = int64_t{4} << 30; ///< The symmetric memory of one rank.

/// The checker tells so many cores of a launch apart, each with four pipes that reach GM.
constexpr int kCheckedCores = 128;
constexpr int kLanes = 4 * kCheckedCores;

/// A thread that launches kernels: a rank, or a stream of one.
struct Actor {
  enum class State : int32_t { Unborn, Working, Idle, Left };

  std::atomic<State> state;
  std::atomic<uint64_t> stalledAt; ///< One more than the version at which it could not go on.
  std::atomic<bool> owesTimes;     ///< It is in a timed launch that signals.
  std::atomic<bool> isReplaying;
  std::atomic<bool> hasNews; ///< Its replay has some of the times that it waits for.
  // What it waits for, while it is stalled.
  Place place;
  char waiting[400];
};

/// Messages from the host of one rank to that of another.
struct Mailbox {
  static constexpr int64_t kBytes = 1 << 20;

  std::atomic<int64_t> written, read;
  char bytes[kBytes];
};

/// One signal, or one arrival at a barrier, for the timing model.
struct Notice {
  int64_t earlier;          ///< The one that it adds to, or 0.
  std::atomic<double> time; ///< At which it arrives. Negative until its launch has been replayed.
};

/// For each actor and lane, how many of its instructions are known to have finished.
struct SharedClock {
  int64_t length;
  uint32_t ticks[kMaxActors * kLanes];
};

/// What has been said through one word, or through a barrier.
struct Channel {
  int64_t notice; ///< The latest.
  SharedClock clock;
};

/// Evenly spaced runs of symmetric memory that one instruction has accessed.
struct Record {
  int64_t begin, length, stride, count;
  Place place;
  uint32_t tick;
  int16_t actor, lane;
  int32_t program[3]; ///< Negative outside any.
  int16_t core;
  uint8_t pipe;
  bool onCube;
};

/// The accesses that the checker remembers, in lists by page, the newest first.
struct Shadow {
  enum Kind { Read, Write, Atomic, kKinds };
  static constexpr int kPageBits = 17;
  static constexpr int64_t kEntries = 1 << 21;

  struct Entry {
    int64_t next;
    Record record;
  };

  struct List {
    int64_t head;
    int64_t additionsLeft; ///< Until it is next searched for repeats.
  };

  int64_t count;     ///< Entries are numbered from 1, and take turns in a ring.
  int64_t forgotten; ///< So many of them.
  List lists[kMaxRanks * kHeapBytes >> kPageBits][kKinds];
  Entry entries[kEntries];
};

struct Board {
  static constexpr int64_t kNotices = 1 << 21;
  static constexpr int64_t kChannels = 1 << 14;
  static constexpr int64_t kSourceBytes = 1 << 28;

  std::atomic<uint64_t> version;    ///< Grows with anything that another actor may be waiting for.
  std::atomic<int32_t> failure;     ///< A Port::Failure, and above its bits the rank at fault.
  std::atomic<uint64_t> standstill; ///< The `stalledAt` at which no replay could move, last time.
  std::atomic<int32_t> processes[kMaxRanks];
  Actor actors[kMaxActors];
  Actor deadlocked[kMaxActors];             ///< As they were when that was found.
  std::atomic<int64_t> barriers[kMaxRanks]; ///< How many all its cores have reached.
  std::atomic<bool> atomicsAreLocked;
  std::atomic<int64_t> sourceBytes;
  char sources[kSourceBytes];
  Mailbox mailboxes[kMaxRanks][kMaxRanks];

  std::atomic<bool> isLocked; ///< Guards the rest, but for the times of notices.
  int64_t noticeCount;
  Notice notices[kNotices];
  int64_t barrierSteps[2];
  Channel barrierChannels[2];
  int64_t channelCount;
  struct {
    int64_t word; ///< One more than its offset in the heaps.
    int64_t channel;
  } words[2 * kChannels];
  Channel channels[kChannels];
  Shadow shadow;
};

constexpr int64_t kHeapsOffset = roundUp(sizeof(Board), 1 << 21);

} // namespace tilenpu::node
