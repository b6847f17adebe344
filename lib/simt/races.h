// Races between the threads of one call, in shared memory and in GM.
#pragma once

#include "simt/program.h"

#include <memory>
#include <optional>
#include <unordered_map>

namespace tilenpu::simt {

/// Each cell of memory remembers its last writer, two of its readers and two of its atomics, as
/// stamps. Stamps only grow, so a barrier forgets them all by raising one threshold.
class ThreadRaces {
public:
  struct Earlier {
    const Site* site;
    int thread;
  };

  void start(const Program& program);
  /// Memory that the call does not write needs no watching. Both take the host's addresses.
  void mayWrite(Range storage) { written.push_back(storage); }
  bool canRaceIn(Range storage) const;
  void passBarrier();
  /// Orders what the lanes of a warp have done before what they do next.
  void converge(int warp) { known[warp][warp] = (event + 1) << kThreadBits; }

  /// Starts an access by any number of threads.
  void begin(const Site& site);
  /// Records `count` elements that follow one another, from `thread` on. Returns false instead if
  /// they have to be looked at one by one.
  bool recordIfUnshared(uintptr_t address, int thread, int count);
  /// Records one element, and returns an access that it races with.
  std::optional<Earlier> record(uintptr_t address, int thread, bool changesBits);

private:
  static constexpr int kThreadBits = 11;
  static constexpr int kCells = 256;
  /// The second of each pair is another thread than the first.
  enum Slot { kWrite, kRead, kOtherRead, kAtomic, kOtherAtomic, kSlots };
  using Clock = std::array<uint32_t, kMaxWarps>;

  struct Page {
    alignas(64) uint32_t stamps[kSlots][kCells] = {};
    uint32_t latest[kSlots] = {}; ///< No stamp of the slot is from a later event.
    uintptr_t number;
  };

  Page& pageOf(uintptr_t cell);
  void forgetPages();
  /// Calls `visit(page, first, count, cellsBefore)` for the cells of `bytes` bytes.
  template <typename Visit>
  void forEachPage(uintptr_t address, int64_t bytes, Visit&& visit);
  bool isOrdered(uint32_t stamp, int thread) const;
  void synchronize(uintptr_t address, int warp);

  std::vector<Range> written;
  int cellShift;
  bool hasAtomics;
  bool anySiteAcquires;

  // The access that has begun.
  Role role;
  int64_t bytes;
  Slot slot;
  std::vector<Slot> rivals;

  uint32_t event = 0;
  uint32_t threshold = 0;          ///< The lowest stamp since the last barrier.
  std::vector<const Site*> events; ///< Since then.
  /// The stamps of warp `j` below `known[i][j]` are ordered before what warp `i` does next.
  std::array<Clock, kMaxWarps> known = {};
  std::unordered_map<uintptr_t, Clock> published; ///< By the address of an atomic.

  std::unordered_map<uintptr_t, Page*> pages;
  std::vector<std::unique_ptr<Page>> pool;
  std::array<Page*, 64> recentPages = {}; ///< By the low bits of their numbers.
};

} // namespace tilenpu::simt
