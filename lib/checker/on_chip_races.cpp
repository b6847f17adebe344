#include "checker/on_chip_races.h"

#include <algorithm>
#include <bit>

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

/// The parts of one instruction of the chip do not race. Nor does an op of the vendor's library
/// that overwrites what it has just read on the same pipe: it is lowered to such loops with no
/// barrier.
bool isOrderedWithinOp(const Access& earlier, const Access& later) {
  return earlier.lane.index() == later.lane.index() &&
         (earlier.tick == later.tick ||
          (earlier.site->index == later.site->index && !writes(earlier.role)));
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
                                                                     const Access& access,
                                                                     const Clock& clock) const {
  Range span = operand.span();
  for (const Log& log : logs) {
    for (auto entry = log.entries.rbegin();
         entry != log.entries.rend() && !clock.covers(entry->access); ++entry) {
      if ((entry->span & span).empty() || entry->space != operand.space ||
          !(writes(entry->access.role) || writes(operand.role)))
        continue;
      if (access.site->isOfChip && isOrderedWithinOp(entry->access, access))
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
  // A hash table of the entries that are kept, which move to the back.
  std::vector<const Entry*> table(std::bit_ceil(2 * entries.size()));
  auto firstKept = entries.end();
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    uint64_t hash = uint64_t(entry->span.begin << 20 ^ entry->span.end) * 0x9e3779b97f4a7c15 >> 32;
    while (table[hash &= table.size() - 1] && !entry->isLike(*table[hash]))
      ++hash;
    if (table[hash])
      continue;
    std::swap(*--firstKept, *entry);
    table[hash] = &*firstKept;
  }
  entries.erase(entries.begin(), firstKept);
}

bool OnChipAccesses::Entry::isLike(const Entry& other) const {
  if (span != other.span || space != other.space ||
      writes(access.role) != writes(other.access.role) || !strided != !other.strided)
    return false;
  auto axes = [](const Operand& operand) { return std::span(operand.axes, operand.rank); };
  return !strided || (width(strided->type) == width(other.strided->type) &&
                      std::ranges::equal(axes(*strided), axes(*other.strided)));
}

} // namespace tilenpu
