// One actor's hold on its node: how it waits for the others, and finds that they never will answer.
#pragma once

#include "machine/fault.h"
#include "node/board.h"

#include <optional>
#include <vector>

namespace tilenpu::node {

/// Ticks by actor and lane, as in a SharedClock. Those beyond its end are zero.
using Knowledge = std::vector<uint32_t>;

void join(Knowledge& known, const uint32_t* ticks, int64_t length);

class Port {
public:
  enum class Failure { None, Deadlock, Died, Raised, Interrupted };

  /// `file` is mapped at `address`, and both outlive this.
  Port(uintptr_t address, int file, int ranks, int rank, int stream);

  int64_t heapOf(int64_t owner) const {
    return reinterpret_cast<int64_t>(&board) + kHeapsOffset + owner * kHeapBytes;
  }
  /// The rank whose symmetric memory is at this address of the host, or -1.
  int ownerOf(int64_t address) const {
    int64_t offset = address - heapOf(0);
    return offset >= 0 && offset < ranks * kHeapBytes ? offset / kHeapBytes : -1;
  }
  /// "rank 3", or "stream 1 of rank 3".
  std::string nameOf(int actor) const;

  void setState(Actor::State state);
  /// Ends every wait on the node, now and later. The first reason stands.
  void fail(Failure failure) { fail(failure, rank); }
  void throwIfFailed() const;
  bool hasLeft(int other) const { return board.actors[other].state == Actor::State::Left; }

  // A wait is a loop: read `version`, look, and if in vain `nap`; if that is in vain too, `stall`.
  // Before it, whoever has changed what others may look at calls `advance`.
  uint64_t version() const { return board.version; }
  void advance() { ++board.version; }
  /// Sleeps for a few milliseconds at most. Returns whether the version is still `seen`.
  bool nap(uint64_t seen) const;
  /// Says what it waits for. Throws if nothing can ever end that, as all wait or a rank has died.
  void stall(uint64_t seen, Place place, std::string_view waiting);

  /// Who else cannot go on, as a replay that waits for the times of signals sees it.
  enum class Stalled { Some, AllThatOweTimes, All };
  Stalled stallReplay(uint64_t seen, bool hasNews);

  /// Holds off the other actors, unless their process has died.
  void lock(std::atomic<bool>& flag);
  /// For std::lock_guard: that of the board.
  void lock() { lock(board.isLocked); }
  void unlock() { board.isLocked.store(false, std::memory_order_release); }

  /// Returns false if there is no room yet. Only a rank's own thread posts and takes.
  bool post(int to, std::string_view message);
  std::optional<std::string> take(int from);

  /// Keeps a description of source lines for all ranks. Returns -1 if there is no room.
  int64_t publish(std::string_view lines);
  std::string_view published(int64_t source) const;

  Board& board;
  const int ranks, rank, actor;
  int64_t source = -1; ///< Of the kernel that is being launched.
  double now = 0;      ///< In cycles: when its last timed launch ended.
  Knowledge known;     ///< What had finished, on any rank, before its next launch.
  uint32_t ticks = 0;  ///< The highest that it has used.

private:
  void fail(Failure failure, int culprit);
  bool findDeath();
  bool isWorking(int other) const;
  Fault describeDeadlock() const;

  const int file;
};

} // namespace tilenpu::node
