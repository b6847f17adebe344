#include "checker/clock.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

namespace tilenpu {
namespace {

/// Thinning takes a bit for each release and each distinct holder. It gives up beyond so many.
constexpr size_t kMostBits = 1 << 29;

bool supersedes(const Release& later, const Release& earlier) {
  return std::ranges::equal(later.ticks, earlier.ticks, std::greater_equal{});
}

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
  ++additions;
  return &all.emplace_back(Release{agent, clock.ticks, {earlier, clock.known}});
}

const Release* Releases::merge(const Release* a, const Release* b) {
  if (plainlyIncludes(a, b))
    return a;
  if (plainlyIncludes(b, a))
    return b;
  ++additions;
  return &all.emplace_back(Release{kNobody, {}, {a, b}});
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

void Releases::thin(const std::vector<const Release**>& holders) {
  additions = 0;
  nextThinning = std::max(kFewestToThin, all.size());
  std::map<const Release*, size_t> roots;
  for (const Release** holder : holders) {
    if (*holder)
      roots.try_emplace(*holder, roots.size());
  }
  if (roots.size() * all.size() > kMostBits)
    return;
  // For each release, the set of roots that reach it.
  size_t words = roots.size() / 64 + 1, count = 0;
  std::vector<uint64_t> bits(words * all.size());
  auto reaching = [&](const Release* each) { return &bits[each->position * words]; };
  for (const Release& release : all)
    release.position = count++;
  for (auto [release, index] : roots)
    reaching(release)[index / 64] |= uint64_t{1} << index % 64;

  // A root needs a release unless it reaches a later one of that agent, which says no less.
  std::map<Agent, std::vector<const Release*>> kept;
  std::map<std::vector<uint64_t>, std::vector<const Release*>> byNeed;
  std::vector<uint64_t> need;
  auto isNeeded = [&] { return std::ranges::any_of(need, std::identity{}); };
  size_t size = 0;
  for (const Release& release : std::views::reverse(all)) {
    need.assign(reaching(&release), reaching(&release) + words);
    for (const Release* earlier : release.earlier) {
      if (earlier)
        std::ranges::transform(need, std::span(reaching(earlier), words), reaching(earlier),
                               std::bit_or{});
    }
    if (release.agent == kNobody || !isNeeded())
      continue;
    std::vector<const Release*>& own = kept[release.agent];
    for (auto later = own.rbegin(); later != own.rend() && isNeeded(); ++later) {
      for (size_t word = 0; word < words && (word > 0 || supersedes(**later, release)); ++word)
        need[word] &= ~reaching(*later)[word];
    }
    if (!isNeeded())
      continue;
    own.push_back(&release);
    auto [group, isNew] = byNeed.try_emplace(need);
    group->second.push_back(&release);
    for (size_t word = 0; isNew && word < words; ++word)
      size += std::popcount(need[word]);
    if (++size > all.size() / 2)
      return;
  }

  // The releases that the same roots need become a chain, and each root joins its chains.
  std::deque<Release> old = std::exchange(all, {});
  std::vector<const Release*> joined(roots.size());
  for (const auto& [needing, releases] : byNeed) {
    const Release* chain = nullptr;
    for (const Release* release : std::views::reverse(releases))
      chain = add(release->agent, {release->ticks}, chain);
    for (size_t index = 0; index < joined.size(); ++index) {
      if (needing[index / 64] >> index % 64 & 1)
        joined[index] = merge(joined[index], chain);
    }
  }
  for (const Release** holder : holders)
    *holder = *holder ? joined[roots.at(*holder)] : nullptr;
  root = nullptr;
  additions = 0;
  nextThinning = std::max(kFewestToThin, all.size());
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
