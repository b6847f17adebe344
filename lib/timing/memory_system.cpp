#include "timing/memory_system.h"

#include <algorithm>
#include <utility>

namespace tilenpu {
namespace {

/// So many ages fill the cache.
constexpr int64_t kAges = 256;
constexpr int64_t kSectorsAtOnce = 64;

} // namespace

L2Cache::L2Cache(const std::vector<int64_t>& arraySizes, int64_t size)
    : arraySizes(arraySizes), population(4), capacity(size / kSectorBytes) {
  for (size_t array = 0; array < arraySizes.size(); ++array)
    stamps.emplace_back(nullptr, std::free);
}

inline L2Cache::Stamp* L2Cache::stampsOf(int64_t array) {
  if (!stamps[array]) {
    // The pages of what is never touched cost nothing. A run may end a line past its array.
    void* zeros = std::calloc(arraySizes[array] / kSectorBytes + kSectorsAtOnce, sizeof(Stamp));
    if (!zeros)
      throw std::bad_alloc();
    stamps[array].reset(static_cast<Stamp*>(zeros));
  }
  return stamps[array].get();
}

inline int64_t L2Cache::use(Address first, int64_t bytes, bool writes) {
  int64_t offset = first & ((Address{1} << kArrayShift) - 1);
  int64_t missing = 0;
  Stamp* all = stampsOf(first >> kArrayShift);
  Stamp* sector = all + static_cast<uint64_t>(offset) / kSectorBytes;
  Stamp* end = all + static_cast<uint64_t>(offset + bytes + kSectorBytes - 1) / kSectorBytes;
  int64_t* counts = population.data();
  Stamp now = population.size() - 2;
  while (sector != end) {
    // Most often the sectors of a row were last used together.
    Stamp old = *sector, differences = 0;
    Stamp* stop = std::min(end, sector + kSectorsAtOnce);
    for (Stamp* other = sector; other != stop; ++other)
      differences |= *other ^ old;
    if (differences != 0)
      stop = std::find_if(sector, stop, [&](Stamp other) { return other != old; });
    bool hit = old >= oldest;
    Stamp renewed = now | writes | (hit & old);
    int64_t count = stop - sector;
    if (renewed != old)
      std::fill(sector, stop, renewed);
    sector = stop;
    counts[renewed] += count;
    if (hit)
      counts[old] -= count;
    else
      missing += count;
  }
  held += missing;
  if (counts[now] + counts[now + 1] > capacity / kAges) {
    population.resize(population.size() + 2);
    evict();
  }
  return missing;
}

void L2Cache::evict() {
  for (; held > capacity; oldest += 2) {
    held -= population[oldest] + population[oldest + 1];
    evictedWrites += population[oldest + 1];
  }
}

int64_t L2Cache::takeEvictedWrites() { return std::exchange(evictedWrites, 0); }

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
    Address first = run.first & -unit;
    Address end = ((run.first & -kSectorBytes) + bytes + unit - 1) & -unit;
    int64_t missing = l2.use(first, end - first, run.written);
    count.missing += run.written ? 0 : missing;
    count.bytes += bytes;
    count.l2Bytes += bytes;
    (run.written ? moved.stored : moved.loaded) += bytes;
  }
  return demandOf(count);
}

void MemorySystem::addRow(Count& count, Address first, int64_t bytes, bool writes) {
  count.bytes += bytes;
  (writes ? moved.stored : moved.loaded) += bytes;
  int64_t missing = l2.use(first, bytes, writes);
  double waste = first % kSectorBytes != 0 ? costs.unalignedRow : 0;
  count.l2Bytes += std::max(bytes + waste, costs.l2Request) + costs.l2Row;
  if (writes)
    return;
  count.missing += missing;
  count.hbmWaste += missing > 0 ? waste : 0;
}

Demand MemorySystem::demandOf(const Count& count) {
  int64_t missed = count.missing * kSectorBytes, evicted = l2.takeEvictedWrites() * kSectorBytes;
  moved.fromHbm += missed;
  moved.toHbm += evicted;
  return {count.l2Bytes / costs.l2Rate,
          (missed + count.hbmWaste + evicted * costs.writeBack) / costs.hbmRate, count.bytes,
          missed};
}

double MemorySystem::serve(double start, const Demand& demand, double share) {
  double end = l2Time.book(start, demand.l2 * share);
  return demand.hbm > 0 ? std::max(end, hbmTime.book(start, demand.hbm * share)) : end;
}

Traffic MemorySystem::traffic() const {
  Traffic all = moved;
  all.l2Cycles = l2Time.booked;
  all.hbmCycles = hbmTime.booked;
  return all;
}

} // namespace tilenpu
