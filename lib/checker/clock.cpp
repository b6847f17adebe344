#include "checker/clock.h"

#include <algorithm>

namespace tilenpu {
namespace {

bool plainlyIncludes(const Release* a, const Release* b) {
  return !b || a == b || (a && (a->earlier[0] == b || a->earlier[1] == b));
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
  for (size_t lane = 0; lane < clock.ticks.size(); ++lane)
    clock.ticks[lane] = std::max(clock.ticks[lane], other.ticks[lane]);
  clock.known = merge(clock.known, other.known);
}

bool Releases::covers(const Release* known, const Access& access) {
  if (!known)
    return false;
  if (known == lastRoot && publishes(*lastFound, access))
    return true;
  // Breadth first: the release that is wanted is usually a recent one.
  std::vector<const Release*> queue{known};
  ++searches;
  for (size_t next = 0; next < queue.size(); ++next) {
    const Release* release = queue[next];
    if (publishes(*release, access)) {
      lastRoot = known;
      lastFound = release;
      return true;
    }
    for (const Release* earlier : release->earlier) {
      if (earlier && earlier->lastSearch != searches) {
        earlier->lastSearch = searches;
        queue.push_back(earlier);
      }
    }
  }
  return false;
}

} // namespace tilenpu
