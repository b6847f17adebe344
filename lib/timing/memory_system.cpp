#include "timing/memory_system.h"

#include <algorithm>

namespace tilenpu {

Demand MemorySystem::lookUp(Address first, const Rows& rows, bool writes) {
  Count count;
  auto [planes, lines, row] = rows.axes;
  for (int64_t i = 0; i < planes.size; ++i) {
    for (int64_t j = 0; j < lines.size; ++j) {
      Address line = first + i * planes.stride + j * lines.stride;
      for (int64_t k = 0; k < row.size; ++k)
        addRow(count, line + k * row.stride, rows.length, writes);
    }
  }
  return demandOf(count);
}

Demand MemorySystem::lookUp(std::span<const Run> runs) {
  Count count;
  for (const Run& run : runs) {
    int64_t bytes = run.sectors * kSectorBytes, unit = run.written ? kSectorBytes : costs.hbmLine;
    if (addRemoteRow(count, run.first, bytes, run.written))
      continue;
    Address first = run.first & -unit;
    Address end = ((run.first & -kSectorBytes) + bytes + unit - 1) & -unit;
    int64_t missing = l2.use(first, end - first, run.written);
    count.missing += run.written ? 0 : missing;
    count.bytes += bytes;
    count.l2Bytes[run.written] += bytes;
    (run.written ? moved.stored : moved.loaded) += bytes;
    moved.ofWorkspace += l2.isWorkspace(first) ? bytes : 0;
  }
  return demandOf(count);
}

bool MemorySystem::addRemoteRow(Count& count, Address first, int64_t bytes, bool writes) {
  int link = l2.linkOf(first);
  if (link < 0)
    return false;
  count.bytes += bytes;
  count.isRemote = true;
  count.linkCycles[link] += std::max<double>(bytes, costs.linkRequest) / costs.linkRate;
  (writes ? moved.sent : moved.fetched) += bytes;
  return true;
}

void MemorySystem::addRow(Count& count, Address first, int64_t bytes, bool writes) {
  if (addRemoteRow(count, first, bytes, writes))
    return;
  count.bytes += bytes;
  (writes ? moved.stored : moved.loaded) += bytes;
  moved.ofWorkspace += l2.isWorkspace(first) ? bytes : 0;
  int64_t missing = l2.use(first, bytes, writes);
  double waste = first % kSectorBytes != 0 ? costs.unalignedRow : 0;
  count.l2Bytes[writes] += std::max(bytes + waste, costs.l2Request) + costs.l2Row;
  if (writes)
    return;
  count.missing += missing;
  count.missedRows += missing > 0;
  count.hbmWaste += missing > 0 ? waste : 0;
}

Demand MemorySystem::demandOf(const Count& count) {
  int64_t missed = count.missing * kSectorBytes, evicted = l2.takeEvictedWrites() * kSectorBytes;
  moved.fromHbm += missed;
  moved.toHbm += evicted;
  return {count.l2Bytes[0] / costs.l2Rate,
          count.l2Bytes[1] / costs.l2WriteRate,
          (missed + count.hbmWaste + evicted * costs.writeBack) / costs.hbmRate,
          count.bytes,
          missed,
          count.missedRows,
          count.isRemote,
          count.linkCycles};
}

double MemorySystem::serve(double start, const Demand& demand, double share) {
  auto book = [&](Calendar& calendar, double cycles) {
    return cycles > 0 ? calendar.book(start, cycles * share) : start;
  };
  double end = std::max(
      {book(l2Reads, demand.l2Reads), book(l2Writes, demand.l2Writes), book(hbmTime, demand.hbm)});
  for (int link = 0; demand.isRemote && link < node::kMaxRanks; ++link) {
    if (demand.links[link] > 0)
      end = std::max(end, book(links.try_emplace(link, slots).first->second, demand.links[link]));
  }
  return end;
}

/// HBM has many channels, and a load waits for the busiest of them well before all are saturated.
double MemorySystem::missLatency(double time) const {
  double load = hbmTime.loadBefore(time);
  return costs.hbmLatency + costs.hbmQueueing * load * load;
}

Traffic MemorySystem::traffic() const {
  Traffic all = moved;
  all.distinctLoaded = l2.firstUses.read * kSectorBytes;
  all.distinctStored = l2.firstUses.written * kSectorBytes;
  all.distinctFromHbm = l2.firstUses.missed * kSectorBytes;
  all.l2Cycles = std::max(l2Reads.booked, l2Writes.booked);
  all.hbmCycles = hbmTime.booked;
  for (const auto& [link, calendar] : links)
    all.linkCycles = std::max(all.linkCycles, calendar.booked);
  return all;
}

} // namespace tilenpu
