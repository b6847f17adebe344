#include "timing/memory_system.h"

#include <algorithm>
#include <utility>

namespace tilenpu {
namespace {

/// So many ages fill the cache.
constexpr int64_t kAges = 256;
/// What was used in so many of the last is still being read by cores that run side by side.
constexpr int64_t kRecentAges = 8;

} // namespace

L2Cache::L2Cache(const std::vector<int64_t>& arraySizes, int64_t size)
    : arraySizes(arraySizes), population(4), capacity(size / kSectorBytes) {
  for (size_t array = 0; array < arraySizes.size(); ++array)
    stamps.emplace_back(nullptr, std::free);
}

L2Cache::Stamp* L2Cache::stampsOf(int64_t array) {
  if (!stamps[array]) {
    // The pages of what is never touched cost nothing. A run may end a sector past its array.
    void* zeros = std::calloc(arraySizes[array] / kSectorBytes + 3, sizeof(Stamp));
    if (!zeros)
      throw std::bad_alloc();
    stamps[array].reset(static_cast<Stamp*>(zeros));
  }
  return stamps[array].get();
}

L2Cache::Found L2Cache::use(Address first, int64_t bytes, bool writes) {
  int64_t offset = first & ((Address{1} << kArrayShift) - 1);
  Found found;
  Stamp* all = stampsOf(first >> kArrayShift);
  Stamp *sector = all + offset / kSectorBytes, *end = all + ceilDiv(offset + bytes, kSectorBytes);
  Stamp now = population.size() - 2;
  while (sector != end) {
    Stamp old = *sector;
    bool hit = old >= oldest;
    Stamp renewed = now | writes | (hit & old);
    int64_t count = 0;
    for (; sector != end && *sector == old; ++count)
      *sector++ = renewed;
    population[renewed] += count;
    if (hit)
      population[old] -= count;
    else
      found.missing += count;
    found.justUsed += hit && old + 2 * kRecentAges >= now ? count : 0;
  }
  held += found.missing;
  if (population[now] + population[now + 1] > capacity / kAges) {
    population.resize(population.size() + 2);
    evict();
  }
  return found;
}

void L2Cache::evict() {
  for (; held > capacity; oldest += 2) {
    held -= population[oldest] + population[oldest + 1];
    evictedWrites += population[oldest + 1];
  }
}

int64_t L2Cache::takeEvictedWrites() { return std::exchange(evictedWrites, 0); }

MemorySystem::Service MemorySystem::serve(double start, Address first, const Rows& rows,
                                          bool writes) {
  Demand demand;
  forEachOffset(rows.axes, std::size(rows.axes), first,
                [&](Address row) { addRow(demand, row, rows.length, writes); });
  return queue(start, demand);
}

MemorySystem::Service MemorySystem::serve(double start, std::span<const Run> runs) {
  Demand demand;
  for (const Run& run : runs)
    addRow(demand, run.first & -kSectorBytes, run.sectors * kSectorBytes, run.written);
  return queue(start, demand);
}

void MemorySystem::addRow(Demand& demand, Address first, int64_t bytes, bool writes) {
  (writes ? traffic.stored : traffic.loaded) += bytes;
  L2Cache::Found found = l2.use(first, bytes, writes);
  int64_t missed = found.missing * kSectorBytes;
  double extra = first % kSectorBytes != 0 ? costs.unalignedRow : 0;
  demand.l2 += std::max(bytes + extra, costs.l2Request);
  if (writes)
    return;
  demand.l2 += found.justUsed * kSectorBytes * costs.contention;
  if (missed > 0) {
    traffic.fromHbm += missed;
    demand.hbm += missed + extra;
  }
}

MemorySystem::Service MemorySystem::queue(double start, Demand demand) {
  auto occupy = [&](double& free, double& total, double cycles) {
    total += cycles;
    return free = std::max(free, start) + cycles;
  };
  Service service{occupy(l2Free, traffic.l2Cycles, demand.l2 / costs.l2Rate), 0};
  if (demand.hbm > 0) {
    double end = occupy(hbmFree, traffic.hbmCycles, demand.hbm / costs.hbmRate);
    service = {std::max(service.end, end), costs.hbmLatency};
  }
  if (int64_t evicted = l2.takeEvictedWrites() * kSectorBytes) {
    traffic.toHbm += evicted;
    double end = occupy(hbmFree, traffic.hbmCycles, evicted * costs.writeBack / costs.hbmRate);
    service.end = std::max(service.end, end);
  }
  return service;
}

} // namespace tilenpu
