#include "timing/tally.h"

#include <algorithm>

namespace tilenpu {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kBanks = 32;
constexpr int64_t kBankBytes = 4;

int64_t floorDiv(int64_t value, int64_t unit) { return (value - (value & (unit - 1))) / unit; }

/// Sorts the `unit`-sized pieces that `addresses` start in into `units`, and counts them.
int64_t distinctUnits(std::span<const int64_t> addresses, int64_t unit, int64_t* units) {
  int64_t* end = units;
  for (int64_t address : addresses)
    *end++ = floorDiv(address, unit);
  if (!std::is_sorted(units, end))
    std::sort(units, end);
  return std::unique(units, end) - units;
}

/// A bank serves one word a pass, to any number of threads.
int64_t passesOverBanks(std::span<const int64_t> addresses, int64_t bytes) {
  if (addresses.size() == 1)
    return 1;
  int64_t words[kWarp], uses[kBanks] = {};
  for (int64_t word : std::span(words, distinctUnits(addresses, kBankBytes, words))) {
    for (int64_t part = 0; part < ceilDiv(bytes, kBankBytes); ++part)
      ++uses[(word + part) & (kBanks - 1)];
  }
  return *std::ranges::max_element(uses);
}

void append(std::vector<Tally::Sectors>& list, Tally::Sectors next) {
  if (!list.empty()) {
    Tally::Sectors& last = list.back();
    if (last.region == next.region && last.written == next.written &&
        last.first + last.count == next.first) {
      last.count += next.count;
      return;
    }
  }
  list.push_back(next);
}

} // namespace

void Tally::clear() {
  warps = sharedPasses = atomics = loads = loadedBytes = roundTrips = 0;
  pending = Pending::Nothing;
  std::ranges::fill(counts, 0);
  sectors.clear();
  buffers.clear();
}

void Tally::reachGlobalMemory(Role role, int64_t instructions, int64_t bytes) {
  if (reads(role)) {
    roundTrips += pending != Pending::Load;
    loads += instructions;
    loadedBytes += bytes;
  }
  pending = reads(role) ? Pending::Load : Pending::Store;
}

/// It publishes what was stored, and so waits for that to arrive.
void Tally::passBarrier() {
  roundTrips += pending == Pending::Store;
  pending = Pending::Nothing;
}

void Tally::accessByWarp(Space space, int64_t region, Role role, std::span<const int64_t> addresses,
                         int64_t bytes) {
  add(Work::Simple);
  atomics += role == Role::Atomic ? std::ssize(addresses) : 0;
  if (space != Space::GM) {
    sharedPasses += 1 + passesOverBanks(addresses, bytes);
    return;
  }
  reachGlobalMemory(role, 1, std::ssize(addresses) * bytes);
  int64_t touched[kWarp];
  for (int64_t sector : std::span(touched, distinctUnits(addresses, kSectorBytes, touched)))
    append(sectors, {region, sector, 1, writes(role)});
}

void Tally::accessStrided(Space space, int64_t region, Role role, int64_t first, int64_t stride,
                          int64_t threads, int64_t bytes) {
  if (stride == bytes && role != Role::Atomic && threads > 0) {
    int64_t warpsAtWork = ceilDiv(threads, kWarp), sector = floorDiv(first, kSectorBytes);
    int64_t count = floorDiv(first + threads * bytes - 1, kSectorBytes) - sector + 1;
    add(Work::Simple, warpsAtWork);
    if (space == Space::GM) {
      reachGlobalMemory(role, warpsAtWork, threads * bytes);
      append(sectors, {region, sector, count, writes(role)});
    } else {
      sharedPasses += warpsAtWork * (1 + ceilDiv(bytes, kBankBytes));
    }
    return;
  }
  for (int64_t thread = 0; thread < threads; thread += kWarp) {
    int64_t addresses[kWarp], lanes = std::min(kWarp, threads - thread);
    // Threads that read one element read it once.
    lanes = stride == 0 && role == Role::Read ? 1 : lanes;
    for (int64_t lane = 0; lane < lanes; ++lane)
      addresses[lane] = first + (thread + lane) * stride;
    accessByWarp(space, region, role, std::span(addresses, lanes), bytes);
  }
}

} // namespace tilenpu
