// Happens-before. Inside a block it is a vector clock over the pipes of the block's cores. Between
// programs it is a graph of releases, which is searched only when two programs do conflict.
#pragma once

#include "machine/instruction.h"

#include <array>
#include <deque>
#include <map>

namespace tilenpu {

constexpr int kCoresInBlock = 3;

/// A pipe of one of a block's cores.
struct Lane {
  uint8_t core;
  Pipe pipe;

  int index() const { return core * kPipes + static_cast<int>(pipe); }
  bool operator==(const Lane&) const = default;
};

/// For each lane, how many of its instructions are known to have finished. Padded to whole vectors.
using Ticks = std::array<uint64_t, roundUp(kCoresInBlock*(kPipes + 1), 8)>;

/// The tick that counts how many batches of a core's scalar stores to UB have landed.
constexpr int postedIndex(int core) { return kCoresInBlock * kPipes + core; }

struct Agent {
  int64_t block;
  int64_t program;

  /// Programs that share a block are ordered only by accident, so their block's clock does not
  /// count between them, unless the memory is the block's own. Code outside any program belongs
  /// with all of them.
  bool sharesClockWith(Agent other, bool inMemoryOfBlock = false) const {
    return block == other.block && (inMemoryOfBlock || program == other.program ||
                                    program == kNoProgram || other.program == kNoProgram);
  }
  auto operator<=>(const Agent&) const = default;
};

/// The agent of a release that only joins two others.
constexpr Agent kNobody{-1, kNoProgram};

/// One instruction's use of one operand.
struct Access {
  const Site* site;
  Agent agent;
  uint64_t tick;
  Lane lane;
  Role role;
};

/// What an agent had finished when it made that known, and the releases that came before.
struct Release {
  Agent agent;
  Ticks ticks;
  const Release* earlier[2];
  mutable uint64_t lastSearch = 0;
  mutable uint64_t position = 0; ///< Among all, while they are being thinned.
};

struct Clock {
  Ticks ticks = {};
  const Release* known = nullptr;

  bool covers(const Access& access) const { return ticks[access.lane.index()] >= access.tick; }
};

/// Owns the releases of a launch.
class Releases {
public:
  /// Publishes `clock`, after `earlier`.
  const Release* add(Agent agent, const Clock& clock, const Release* earlier);
  const Release* merge(const Release* a, const Release* b);
  void join(Clock& clock, const Clock& other);
  /// Whether `access` happened before `known`.
  bool covers(const Release* known, const Access& access);
  bool empty() const { return all.empty(); }

  /// A loop that polls adds releases for ever, most of which its later ones supersede.
  bool areWorthThinning() const { return additions >= nextThinning; }
  /// Drops those. `holders` are all the pointers to releases, which keep their meaning.
  void thin(const std::vector<const Release**>& holders);

private:
  static constexpr size_t kFewestToThin = 1 << 16;

  bool wasReached(const Access& access) const;

  std::deque<Release> all;
  size_t additions = 0; ///< Since they were last thinned.
  size_t nextThinning = kFewestToThin;
  // One write may ask about many earlier accesses, so the latest search is kept and resumed.
  uint64_t searches = 0;
  const Release* root = nullptr;
  std::deque<const Release*> frontier;
  std::multimap<Agent, const Release*> reached;
};

} // namespace tilenpu
