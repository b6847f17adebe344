#include "timing/l2_cache.h"

#include <algorithm>
#include <utility>

namespace tilenpu {
namespace {

/// So many ages fill the cache.
constexpr int64_t kAges = 256;
constexpr int64_t kSectorsAtOnce = 64;

/// A run may end a line past its array.
int64_t sectorsOf(const L2Cache::Array& array) {
  return array.size / kSectorBytes + kSectorsAtOnce;
}

} // namespace

inline L2Cache::Stamp* L2Cache::stampsOf(int64_t number) {
  Array& array = *arrays[number];
  if (!array.stamps) {
    // The pages of what is never touched cost nothing.
    void* zeros = std::calloc(sectorsOf(array), sizeof(Stamp));
    if (!zeros)
      throw std::bad_alloc();
    array.stamps.reset(static_cast<Stamp*>(zeros));
  }
  return array.stamps.get();
}

void L2Cache::startLaunch(std::vector<Array*> ofLaunch) {
  arrays = std::move(ofLaunch);
  firstUses = {};
  launched = population.size();
  population.resize(launched + 2);
  evict();
}

int64_t L2Cache::use(Address first, int64_t bytes, bool writes) {
  int64_t offset = first & ((Address{1} << kArrayShift) - 1);
  int64_t missing = 0;
  Stamp* all = stampsOf(first >> kArrayShift);
  Stamp* sector = all + static_cast<uint64_t>(offset) / kSectorBytes;
  Stamp* end = all + static_cast<uint64_t>(offset + bytes + kSectorBytes - 1) / kSectorBytes;
  // A launch that goes on past its faults may reach any distance beyond an array.
  end = std::min(end, all + sectorsOf(*arrays[first >> kArrayShift]));
  sector = std::min(sector, end);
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
    if ((old < launched || (writes && !(old & 1))) && !isWorkspace(first)) {
      (writes ? firstUses.written : firstUses.read) += count;
      firstUses.missed += hit || writes ? 0 : count;
    }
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

void L2Cache::discard(Array& array) {
  for (Stamp stamp : std::span(array.stamps.get(), array.stamps ? sectorsOf(array) : 0)) {
    if (stamp >= oldest) {
      --population[stamp];
      --held;
    }
  }
  array.stamps.reset();
}

} // namespace tilenpu
