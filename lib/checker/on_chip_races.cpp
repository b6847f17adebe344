#include "checker/on_chip_races.h"

#include <algorithm>
#include <set>

namespace tilenpu {
namespace {

bool hasGaps(const Operand& operand) {
  if (operand.type == Type::I1 || operand.isDense())
    return false;
  View runs = operand.footprint();
  return runs.rank > 1 || (runs.rank == 1 && runs.last().stride != 1);
}

/// The bytes of an access, by ascending start.
std::vector<Range> runsOf(const Operand* strided, Range span) {
  if (!strided)
    return {span};
  std::vector<Range> runs;
  forEachRun(*strided, [&](Range run) {
    runs.push_back({strided->address + run.begin, strided->address + run.end});
  });
  std::ranges::sort(runs, {}, &Range::begin);
  return runs;
}

/// The first range that is in both.
Range firstOverlap(const std::vector<Range>& a, const std::vector<Range>& b) {
  for (auto left = a.begin(), right = b.begin(); left != a.end() && right != b.end();) {
    if (Range both = *left & *right; !both.empty())
      return both;
    ++(left->end <= right->end ? left : right);
  }
  return {0, 0};
}

} // namespace

void OnChipAccesses::reset(int corePosition) {
  position = corePosition;
  for (Log& log : logs) {
    log.entries.clear();
    log.compactAt = 0;
  }
}

std::optional<OnChipAccesses::Conflict> OnChipAccesses::findConflict(const Operand& operand,
                                                                     const Clock& clock) const {
  Range span = operand.span();
  for (const Log& log : logs) {
    for (auto entry = log.entries.rbegin();
         entry != log.entries.rend() && !clock.covers(entry->access); ++entry) {
      if ((entry->span & span).empty() || entry->space != operand.space ||
          !(writes(entry->access.role) || writes(operand.role)))
        continue;
      Range both = firstOverlap(runsOf(entry->strided.get(), entry->span), runsOf(&operand, span));
      if (!both.empty())
        return Conflict{entry->access, both};
    }
  }
  return std::nullopt;
}

void OnChipAccesses::record(const Operand& operand, const Access& access) {
  Lane lane = access.lane;
  Log& log = logs[lane.core == position ? static_cast<int>(lane.pipe) : kPipes + lane.core];
  if (log.entries.size() > std::max<size_t>(log.compactAt, 256)) {
    log.dropRepeats();
    log.compactAt = 2 * log.entries.size();
  }
  log.entries.push_back({access, operand.space, operand.span(),
                         hasGaps(operand) ? std::make_unique<Operand>(operand) : nullptr});
}

/// Whatever races with an access races with a later one of the same bytes on the same pipe.
void OnChipAccesses::Log::dropRepeats() {
  std::set<std::vector<int64_t>> seen;
  std::vector<int64_t> key;
  auto isRepeat = [&](const Entry& entry) {
    key = {static_cast<int>(entry.space), writes(entry.access.role), entry.span.begin,
           entry.span.end};
    if (const Operand* operand = entry.strided.get()) {
      key.push_back(width(operand->type));
      for (Axis axis : std::span(operand->axes, operand->rank))
        key.insert(key.end(), {axis.size, axis.stride});
    }
    return !seen.insert(key).second;
  };
  auto firstKept = std::remove_if(entries.rbegin(), entries.rend(), isRepeat);
  entries.erase(entries.begin(), firstKept.base());
}

} // namespace tilenpu
