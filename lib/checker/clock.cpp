#include "checker/clock.h"

#include <algorithm>
#include <utility>

namespace tilenpu {
namespace {

bool plainlyIncludes(const Release* a, const Release* b) {
  return !b || a == b || (a && (a->earlier[0] == b || a->earlier[1] == b));
}

TILENPU_WIDE void joinTicks(uint64_t* ticks, const uint64_t* others) {
#pragma omp simd
  for (size_t lane = 0; lane < std::tuple_size_v<Ticks>; ++lane)
    ticks[lane] = ticks[lane] > others[lane] ? ticks[lane] : others[lane];
}

bool publishes(const Release& release, const Access& access) {
  return release.agent.sharesClockWith(access.agent) &&
         release.ticks[access.lane.index()] >= access.tick;
}

} // namespace

const Release* Releases::add(Agent agent, const Clock& clock, const Release* earlier) {
  return &all.emplace_back(Release{agent, clock.ticks, {earlier, clock.known}});
}

const Release* Releases::merge(const Release* a, const Release* b) {
  if (plainlyIncludes(a, b))
    return a;
  if (plainlyIncludes(b, a))
    return b;
  return &all.emplace_back(Release{{-1, kNoProgram}, {}, {a, b}});
}

void Releases::join(Clock& clock, const Clock& other) {
  joinTicks(clock.ticks.data(), other.ticks.data());
  clock.known = merge(clock.known, other.known);
}

bool Releases::covers(const Release* known, const Access& access) {
  if (!known)
    return false;
  if (std::exchange(root, known) != known) {
    ++searches;
    frontier.assign(1, known);
    reached.clear();
  }
  // Breadth first: the release that is wanted is usually a recent one.
  bool found = wasReached(access);
  for (; !found && !frontier.empty(); frontier.pop_front()) {
    const Release* release = frontier.front();
    found = publishes(*release, access);
    reached.emplace(release->agent, release);
    for (const Release* earlier : release->earlier) {
      if (earlier && std::exchange(earlier->lastSearch, searches) != searches)
        frontier.push_back(earlier);
    }
  }
  return found;
}

bool Releases::wasReached(const Access& access) const {
  auto [block, program] = access.agent;
  auto anyPublishes = [&](int64_t first, int64_t last) {
    return std::any_of(reached.lower_bound({block, first}), reached.upper_bound({block, last}),
                       [&](const auto& entry) { return publishes(*entry.second, access); });
  };
  if (program == kNoProgram)
    return anyPublishes(INT64_MIN, INT64_MAX);
  return anyPublishes(program, program) || anyPublishes(kNoProgram, kNoProgram);
}

} // namespace tilenpu
