#include "simt/races.h"

#include "checker/global_races.h"

#include <algorithm>
#include <bit>

namespace tilenpu::simt {
namespace {

constexpr uint32_t kThreadMask = kMaxThreads - 1;
/// More pages than this are not kept for the next context.
constexpr size_t kSparePages = 4096;
/// Up to this many keep their places across a barrier. Beyond, reusing them is kinder to the cache.
constexpr size_t kSettledPages = 64;

/// The cells of consecutive elements. Each element has `1 << shift` of them, and the next stamp.
struct Stamps {
  uint32_t first;
  int skipped; ///< Cells in earlier pages.
  int shift;
  uint32_t threshold;

  uint32_t of(int cell) const { return first + ((skipped + cell) >> shift); }
  bool isRival(uint32_t stamp, int cell) const {
    return (stamp >= threshold) & (((stamp ^ of(cell)) & kThreadMask) != 0);
  }
};

TILENPU_WIDE bool anyRival(const uint32_t* cells, int count, Stamps stamps) {
  uint32_t found = 0;
#pragma omp simd reduction(| : found)
  for (int cell = 0; cell < count; ++cell)
    found |= stamps.isRival(cells[cell], cell);
  return found;
}

/// Moves the stamps of other threads to `others`, if there are any such cells.
TILENPU_WIDE void stamp(uint32_t* cells, uint32_t* others, int count, Stamps stamps) {
  if (others) {
#pragma omp simd
    for (int cell = 0; cell < count; ++cell) {
      uint32_t last = cells[cell], other = others[cell];
      others[cell] = stamps.isRival(last, cell) ? last : other;
    }
  }
#pragma omp simd
  for (int cell = 0; cell < count; ++cell)
    cells[cell] = stamps.of(cell);
}

} // namespace

void ThreadRaces::start(const Program& program) {
  int64_t narrowest = 8;
  hasAtomics = anySiteAcquires = false;
  written.clear();
  for (const Site* site : program.accesses) {
    narrowest = std::min(narrowest, width(site->operands[0].type));
    hasAtomics |= isAtomic(site->operands[0].role);
    anySiteAcquires |= acquires(*site);
  }
  cellShift = std::countr_zero<uint64_t>(narrowest);
  passBarrier();
  pool.resize(std::min(pool.size(), kSparePages));
}

bool ThreadRaces::canRaceIn(Range storage) const {
  return std::ranges::any_of(written, [&](Range range) { return !(range & storage).empty(); });
}

void ThreadRaces::passBarrier() {
  threshold = (event + 1) << kThreadBits;
  events.clear();
  if (pages.size() > kSettledPages)
    forgetPages();
  if (!published.empty())
    published = {};
}

void ThreadRaces::forgetPages() {
  pages = {};
  recentPages = {};
}

void ThreadRaces::begin(const Site& site) {
  if (event + 2 == 1u << (32 - kThreadBits)) {
    // Out of stamps: a race with anything before this point is missed.
    event = 0, known = {};
    forgetPages();
    pool.clear();
    passBarrier();
  }
  ++event;
  events.push_back(&site);
  role = site.operands[0].role;
  bytes = width(site.operands[0].type);
  slot = isAtomic(role) ? kAtomic : writes(role) ? kWrite : kRead;
  rivals = {kWrite};
  if (writes(role))
    rivals.insert(rivals.end(), {kRead, kOtherRead});
  if (hasAtomics && !isAtomic(role))
    rivals.insert(rivals.end(), {kAtomic, kOtherAtomic});
}

ThreadRaces::Page& ThreadRaces::pageOf(uintptr_t cell) {
  uintptr_t number = cell / kCells;
  Page*& recent = recentPages[number % recentPages.size()];
  if (recent && recent->number == number)
    return *recent;
  Page*& page = pages[number];
  if (!page) {
    if (pool.size() < pages.size())
      pool.push_back(std::make_unique<Page>());
    page = pool[pages.size() - 1].get();
    page->number = number;
  }
  return *(recent = page);
}

template <typename Visit>
void ThreadRaces::forEachPage(uintptr_t address, int64_t length, Visit&& visit) {
  uintptr_t first = address >> cellShift;
  for (int done = 0, cells = length >> cellShift; done < cells;) {
    int offset = (first + done) % kCells, count = std::min(cells - done, kCells - offset);
    visit(pageOf(first + done), offset, count, done);
    done += count;
  }
}

bool ThreadRaces::recordIfUnshared(uintptr_t address, int thread, int count) {
  auto stampsAfter = [&](int cells) {
    return Stamps{event << kThreadBits | thread, cells,
                  std::countr_zero<uint64_t>(bytes) - cellShift, threshold};
  };
  bool isShared = isAtomic(role) && anySiteAcquires;
  forEachPage(address, count * bytes, [&](Page& page, int first, int cells, int before) {
    for (Slot rival : rivals)
      isShared = isShared || (page.latest[rival] >= threshold &&
                              anyRival(page.stamps[rival] + first, cells, stampsAfter(before)));
  });
  if (isShared)
    return false;
  forEachPage(address, count * bytes, [&](Page& page, int first, int cells, int before) {
    uint32_t* stamps = page.stamps[slot] + first;
    bool keepsOthers = slot != kWrite && page.latest[slot] >= threshold &&
                       anyRival(stamps, cells, stampsAfter(before));
    stamp(stamps, keepsOthers ? page.stamps[slot + 1] + first : nullptr, cells,
          stampsAfter(before));
    page.latest[slot] = page.latest[slot + keepsOthers] = event << kThreadBits;
  });
  return true;
}

std::optional<ThreadRaces::Earlier> ThreadRaces::record(uintptr_t address, int thread,
                                                        bool changesBits) {
  if (isAtomic(role) && anySiteAcquires)
    synchronize(address, thread / kWarpSize);
  std::optional<Earlier> found;
  forEachPage(address, bytes, [&](Page& page, int first, int cells, int) {
    page.latest[slot] = page.latest[slot + (slot != kWrite)] = event << kThreadBits;
    for (int cell = first; cell < first + cells; ++cell) {
      for (Slot rival : rivals) {
        uint32_t earlier = page.stamps[rival][cell];
        if (isOrdered(earlier, thread) || (rival == kWrite && slot == kWrite && !changesBits))
          continue;
        const Site* site = events[(earlier - threshold) >> kThreadBits];
        if (site == events.back() && site->has(AccessFact::AnyLaneWins))
          continue;
        if (writes(role) || writes(site->operands[0].role))
          found = {site, int(earlier & kThreadMask)};
      }
      uint32_t& last = page.stamps[slot][cell];
      // A thread of another warp is worth more, since fewer things order it.
      bool keepsOther = slot != kWrite &&
                        (last & kThreadMask) / kWarpSize == uint32_t(thread) / kWarpSize &&
                        !isOrdered(page.stamps[slot + 1][cell], thread);
      if (slot != kWrite && !keepsOther && !isOrdered(last, thread))
        page.stamps[slot + 1][cell] = last;
      last = event << kThreadBits | thread;
    }
  });
  return found;
}

bool ThreadRaces::isOrdered(uint32_t stamp, int thread) const {
  int other = stamp & kThreadMask;
  return stamp < threshold || other == thread ||
         stamp < known[thread / kWarpSize][other / kWarpSize];
}

/// An atomic learns what the earlier ones on its address have published, and then publishes.
void ThreadRaces::synchronize(uintptr_t address, int warp) {
  Clock &shared = published[address], &own = known[warp];
  auto join = [](Clock& into, const Clock& from) {
    std::ranges::transform(into, from, into.begin(), [](auto a, auto b) { return std::max(a, b); });
  };
  if (acquires(*events.back()))
    join(own, shared);
  if (writes(role)) {
    join(shared, own);
    shared[warp] = (event + 1) << kThreadBits;
  }
}

} // namespace tilenpu::simt
