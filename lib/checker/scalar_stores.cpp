#include "checker/scalar_stores.h"

#include "checker/race_report.h"
#include "machine/footprint.h"

#include <algorithm>

namespace tilenpu {
namespace {

constexpr int64_t kLineBytes = 64;
/// Runs of stores that are kept. The older half goes when there are more.
constexpr size_t kMostEntries = 1 << 16;

} // namespace

void PostedStores::reset(int corePosition) {
  position = corePosition;
  entries.clear();
}

void PostedStores::record(Range bytes, const Access& access, uint64_t batch) {
  // A loop fills a few buffers at once, each element by element.
  constexpr size_t kOpenRuns = 4;
  for (Entry& run : std::span(entries).last(std::min(entries.size(), kOpenRuns))) {
    if (run.batch == batch && run.access.site == access.site && run.bytes.begin <= bytes.end &&
        bytes.begin <= run.bytes.end) {
      run.bytes = {std::min(run.bytes.begin, bytes.begin), std::max(run.bytes.end, bytes.end)};
      return;
    }
  }
  if (entries.size() == kMostEntries)
    entries.erase(entries.begin(), entries.begin() + kMostEntries / 2);
  entries.push_back({bytes, access, batch});
}

void PostedStores::requireLanded(const Launch& launch, const Operand& operand, const Access& read,
                                 const Clock& clock) const {
  uint64_t landed = clock.ticks[postedIndex(position)];
  for (auto entry = entries.rbegin(); entry != entries.rend() && entry->batch > landed; ++entry) {
    if ((entry->bytes & operand.span()).empty())
      continue;
    auto requireApart = [&](Range run) {
      if (Range both = entry->bytes & run; !both.empty())
        reportFault(describeRace(launch, entry->access, read, nameOf(operand.space), both, true));
    };
    forEachRun(operand, [&](Range run) {
      requireApart({operand.address + run.begin, operand.address + run.end});
    });
  }
}

void CachedLines::store(const Launch& launch, Releases& releases, const Operand& element,
                        const Access& access, const Clock& clock) {
  const Region& region = launch.memory.regions[element.region];
  // On the chip an array's storage starts a line, wherever the host has put it.
  int64_t byte = element.span().begin;
  int64_t start = byte - (byte - region.storage.begin) % kLineBytes;
  std::lock_guard lock(mutex);
  Range onHost = region.onHost({start, byte});
  Line& line = lines.try_emplace(onHost.begin, Line{access, onHost.end}).first->second;
  auto isOrdered = [&](const Access& earlier) {
    bool isSameBlock = earlier.agent.block == access.agent.block;
    return (isSameBlock && (earlier.lane.core == access.lane.core || clock.covers(earlier))) ||
           releases.covers(clock.known, earlier);
  };
  if (line.onlyElement != onHost.end)
    line.onlyElement.reset();
  if (!isOrdered(line.last))
    line.twin = line.last;
  line.last = access;
  if (line.onlyElement || !line.twin || isOrdered(*line.twin))
    return;
  const Access& last = *line.twin;
  reportFault({FaultKind::Race,
               text("two cores store scalars into the cache line at bytes [", start, ", ",
                    start + kLineBytes, ") of ", region.name, ": '", access.site->name, "' on ",
                    launch.coreName(access.agent.block, access.lane.core)),
               {{last.site, text("'", last.site->name, "' on ",
                                 launch.coreName(last.agent.block, last.lane.core),
                                 " has that line in its cache too, and writes all of it back")},
                {nullptr, "store the scalar to UB, and copy it out with hivm.hir.store"}},
               access.site});
}

} // namespace tilenpu
