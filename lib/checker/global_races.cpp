#include "checker/global_races.h"

#include "checker/race_report.h"

#include <algorithm>
#include <set>

namespace tilenpu {
namespace {

/// Where nothing can order two programs, a few of a range's sharers reveal any race with the rest.
constexpr size_t kRecentSharers = 16;

bool isAtomic(Role role) { return role == Role::Atomic || role == Role::Poll; }

bool sameCore(const Access& a, const Access& b) {
  return a.agent.sharesClockWith(b.agent) && a.lane.core == b.lane.core;
}

/// Leaves the latest access of each kind by each pipe of each program.
void dropRepeats(std::vector<Access>& sharers) {
  std::set<std::tuple<Agent, int, Role>> seen;
  auto kept = std::remove_if(sharers.rbegin(), sharers.rend(), [&](const Access& access) {
    return !seen.emplace(access.agent, access.lane.index(), access.role).second;
  });
  sharers.erase(sharers.begin(), kept.base());
  sharers.reserve(2 * sharers.size());
}

void addSharer(std::vector<Access>& sharers, const Access& access, bool keepsAll) {
  // Many programs that poll in turn are not among each other's recent ones.
  if (sharers.size() == sharers.capacity() && sharers.size() > 4 * kRecentSharers)
    dropRepeats(sharers);
  auto recent = sharers.end() - std::min(sharers.size(), kRecentSharers);
  auto same = std::find_if(recent, sharers.end(), [&](const Access& other) {
    return other.agent == access.agent && other.lane == access.lane && other.role == access.role;
  });
  if (same != sharers.end())
    sharers.erase(same);
  else if (!keepsAll && sharers.size() == kRecentSharers)
    sharers.erase(sharers.begin() + kRecentSharers / 2);
  sharers.push_back(access);
}

} // namespace

bool acquires(const Site& site) {
  if (site.operands.size() != 1)
    return false;
  Role role = site.operands[0].role;
  return role == Role::Poll || (role == Role::Atomic && site.has(AccessFact::UsesResult));
}

bool blocksCanInteract(const Kernel& kernel) {
  return kernel.drawsTickets() || std::ranges::any_of(kernel.sites, [](const Site& site) {
           if (site.control == Control::SetCrossCore)
             return static_cast<SyncMode>(site.parameters[1]) == SyncMode::AllBlocks;
           return site.control == Control::Lock || site.control == Control::Unlock ||
                  std::ranges::any_of(site.operands, [](const OperandSite& operand) {
                    return operand.space == Space::GM && isAtomic(operand.role);
                  });
         });
}

GlobalAccesses::GlobalAccesses(const Launch& launch, Releases& releases, NodeOrder* node,
                               bool isTrial)
    : launch(launch), releases(releases), node(node), isTrial(isTrial) {
  const std::vector<Region>& regions = launch.memory.regions;
  bool writesAnywhere = launch.kernel.communicates;
  std::vector<Range> targets;
  anySiteAcquires = canOrderPrograms = launch.kernel.drawsTickets();
  canOrderPrograms |= launch.kernel.communicates;
  for (const Site& site : launch.kernel.sites) {
    anySiteAcquires |= acquires(site);
    canOrderPrograms |= acquires(site) || site.control == Control::SetCrossCore;
    for (const OperandSite& operand : site.operands) {
      if (operand.space != Space::GM || !writes(operand.role))
        continue;
      int64_t region = operand.words[0];
      if (region < 0 || regions[region].kind == Region::Kind::Address)
        writesAnywhere = true;
      else
        targets.push_back(regions[region].onHost(regions[region].storage));
    }
  }
  for (const Region& region : regions) {
    auto overlaps = [&](Range target) { return !(target & region.onHost(region.storage)).empty(); };
    isWritten.push_back(writesAnywhere || std::ranges::any_of(targets, overlaps));
  }
}

void GlobalAccesses::access(const Operand& operand, const Access& access, Clock& clock,
                            bool acquires, Writes& own) {
  if (!isWritten[operand.region])
    return;
  Visit visit{launch.memory.regions[operand.region], access, clock, own};
  std::unique_lock lock(mutex);
  forEachRunInside(operand, visit.region.storage, [&](Range run) {
    Range bytes = visit.region.onHost(run);
    if (writes(access.role) && !isAtomic(access.role))
      overwrite(visit, bytes);
    else
      share(visit, bytes, acquires);
  });
  // Another block would now fail before it wrote these bytes, so they can be saved at leisure.
  lock.unlock();
  for (Range bytes : own.unsaved)
    own.undo.save(bytes);
  own.unsaved.clear();
}

void GlobalAccesses::listReleases(std::vector<const Release**>& holders) {
  for (auto& [begin, segment] : segments) {
    if (segment.published)
      holders.push_back(&segment.published);
  }
}

/// Makes no segment straddle `address`, and returns the first one from there on.
GlobalAccesses::Segments::iterator GlobalAccesses::splitAt(int64_t address) {
  auto next = segments.lower_bound(address);
  if (next == segments.begin() || std::prev(next)->second.end <= address)
    return next;
  Segment& straddler = std::prev(next)->second;
  next = segments.emplace_hint(next, address, straddler);
  straddler.end = address;
  return next;
}

void GlobalAccesses::overwrite(const Visit& visit, Range bytes) {
  const std::vector<Doubt>& doubts = visit.writes.doubts;
  size_t oldDoubts = doubts.size();
  int64_t firstUnwritten = bytes.begin;
  auto saveUpTo = [&](int64_t end) {
    if (isTrial && firstUnwritten < end)
      visit.writes.unsaved.push_back({firstUnwritten, end});
  };
  auto at = splitAt(bytes.begin);
  while (at != segments.end() && at->first < bytes.end) {
    if (at->second.end > bytes.end)
      splitAt(bytes.end);
    check(visit, at->second, {at->first, at->second.end});
    if (at->second.write) {
      saveUpTo(at->first);
      firstUnwritten = at->second.end;
    }
    at = segments.erase(at);
  }
  saveUpTo(bytes.end);
  segments.emplace_hint(at, bytes.begin, Segment{bytes.end, visit.access});
  for (const Doubt& pending : std::span(doubts).subspan(oldDoubts)) {
    splitAt(pending.bytes.end);
    splitAt(pending.bytes.begin)->second.twin = pending.earlier;
  }
}

void GlobalAccesses::share(const Visit& visit, Range bytes, bool acquires) {
  auto at = splitAt(bytes.begin);
  for (int64_t address = bytes.begin; address < bytes.end; address = at++->second.end) {
    if (at == segments.end() || at->first > address) {
      int64_t end = at == segments.end() ? bytes.end : std::min(at->first, bytes.end);
      at = segments.emplace_hint(at, address, Segment{end, std::nullopt});
    } else if (at->second.end > bytes.end) {
      splitAt(bytes.end);
    }
    Segment& segment = at->second;
    if (acquires)
      visit.clock.known = releases.merge(visit.clock.known, segment.published);
    check(visit, segment, {address, segment.end});
    addSharer(isAtomic(visit.access.role) ? segment.atomics : segment.reads, visit.access,
              canOrderPrograms);
    if (visit.access.role == Role::Atomic && anySiteAcquires)
      segment.published = releases.add(visit.access.agent, visit.clock, segment.published);
  }
}

void GlobalAccesses::check(const Visit& visit, const Segment& segment, Range bytes) {
  const Access& later = visit.access;
  const Access* twin = nullptr;
  if (segment.write && !isOrdered(visit, *segment.write)) {
    if (later.role != Role::Write || sameCore(*segment.write, later))
      report(visit.region, *segment.write, later, bytes);
    twin = &*segment.write;
    doubt(visit, *twin, bytes);
  }
  if (later.role == Role::Write && segment.twin && !isOrdered(visit, *segment.twin))
    doubt(visit, *segment.twin, bytes);
  if (writes(later.role)) {
    for (const Access& earlier : segment.reads) {
      // A core that has read back its own write is not disturbed by the same value again.
      bool readsOwnTwin = twin && sameCore(earlier, *twin);
      if (!readsOwnTwin && !isOrdered(visit, earlier))
        report(visit.region, earlier, later, bytes);
    }
  }
  if (!isAtomic(later.role)) {
    for (const Access& earlier : segment.atomics) {
      if ((writes(earlier.role) || writes(later.role)) && !isOrdered(visit, earlier))
        report(visit.region, earlier, later, bytes);
    }
  }
}

void GlobalAccesses::doubt(const Visit& visit, const Access& earlier, Range bytes) {
  // The other block may be writing at this moment, so the bytes tell nothing.
  if (isTrial && earlier.agent.block != visit.access.agent.block)
    report(visit.region, earlier, visit.access, bytes);
  auto* before = reinterpret_cast<const std::byte*>(bytes.begin);
  visit.writes.doubts.push_back(
      {&visit.region, earlier, visit.access, bytes, {before, before + bytes.size()}});
}

bool GlobalAccesses::isOrdered(const Visit& visit, const Access& earlier) {
  const Access& later = visit.access;
  bool sameClock = earlier.agent.sharesClockWith(later.agent, visit.region.isWorkspace());
  bool sameInstruction = earlier.lane == later.lane && earlier.tick == later.tick;
  if (sameClock && (sameInstruction || visit.clock.covers(earlier)))
    return true;
  return (node && node->covers(visit.clock.known, earlier)) ||
         releases.covers(visit.clock.known, earlier);
}

void GlobalAccesses::requireUnchanged(const Doubt& doubt, const std::byte* now) const {
  auto changed = std::mismatch(doubt.before.begin(), doubt.before.end(), now).first;
  if (changed != doubt.before.end())
    report(*doubt.region, doubt.earlier, doubt.later, doubt.bytes);
}

void GlobalAccesses::report(const Region& region, const Access& earlier, const Access& later,
                            Range bytes) const {
  auto start = static_cast<int64_t>(region.pointer);
  reportFault(describeRace(launch, earlier, later, region.name,
                           {bytes.begin - start, bytes.end - start}, region.isWorkspace()));
}

} // namespace tilenpu
