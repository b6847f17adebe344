#include "timing/routine.h"

#include "data/geometry.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tilenpu {
namespace {

constexpr int64_t kMostRepeats = 255;
constexpr int64_t kBlocksPerRepeat = kRepeatBytes / kBlockBytes;
/// The blocks that one repeat of a transposition takes.
constexpr int64_t kSquare = 16;
constexpr int64_t kSortedAtOnce = 32, kMergedAtOnce = 4;

int64_t repeatsOf(int64_t bytes) { return ceilDiv(bytes, kRepeatBytes); }

int64_t powerOfTwoWithin(int64_t value) { return std::bit_floor<uint64_t>(value); }

/// How many of `rows` blocks that are `pitch` bytes apart share a group of banks.
int64_t mostInAGroup(int64_t rows, int64_t pitch) {
  return ceilDiv(rows * std::gcd(ceilDiv(pitch, kBlockBytes), kBankGroups), kBankGroups);
}

} // namespace

Slabs::Slabs(const View& tile, int axis)
    : count(tile.axes[axis].size), elementBytes(width(tile.type)) {
  for (int other = 0; other < tile.rank; ++other)
    (other < axis ? outer : inner) *= other == axis ? 1 : tile.axes[other].size;
}

void Routine::issue(double instructions, double repeats, double perRepeat) {
  total += instructions * costs.vectorStartUp + repeats * perRepeat + costs.vectorLatency;
  queued += instructions + 1;
}

/// An instruction strides either along a row or from row to row.
void Routine::walkRows(int64_t rows, int64_t bytes, double perRepeat) {
  issue(std::min(rows, repeatsOf(bytes) * ceilDiv(rows, kMostRepeats)), rows * repeatsOf(bytes),
        perRepeat);
}

void Routine::spread(int64_t elements) {
  int64_t repeats = ceilDiv(elements, kBlocksPerRepeat);
  issue(ceilDiv(repeats, kMostRepeats), repeats);
}

void Routine::access(double loads, double stores) {
  total += loads * costs.scalarLoad + stores * costs.scalarStore + 2 * costs.flag;
  held = total;
}

double Routine::heldFor() const {
  return std::max(held, total * (1 - costs.queueDepth / std::max(queued, 1.0)));
}

void Routine::repeat(const Routine& part, int64_t times) {
  total += times * part.total;
  queued += times * part.queued;
  held = part.held > 0 ? total - part.total + part.held : held;
}

/// Two sources are clear of each other only in opposite halves of the groups of banks.
void Routine::combine(int64_t rows, int64_t bytes, int64_t bytesApart) {
  bool isClear = bytesApart % (kBankGroups * kBlockBytes) == kRepeatBytes;
  walkRows(rows, bytes, isClear ? 1 : costs.bankConflict);
}

/// What is beyond a power of two is combined with the first result.
void Routine::halve(int64_t rows, int64_t fromBytes, int64_t toBytes) {
  int64_t whole = powerOfTwoWithin(fromBytes);
  if (whole <= toBytes && fromBytes > whole)
    walkRows(rows, whole, 1);
  if (fromBytes > whole)
    combine(rows, fromBytes - whole, 0);
  for (int64_t half = whole / 2; half >= toBytes; half /= 2)
    combine(rows, half, half);
}

void Routine::reduce(Slabs slabs, bool foldsLanes, bool foldsBlocks) {
  auto [rows, count, inner, elementBytes] = slabs;
  int64_t bytes = count * elementBytes;
  if (inner == 1)
    access(0, 0);
  if (inner > 1) {
    Routine one(costs);
    int64_t rowBytes = inner * elementBytes, whole = powerOfTwoWithin(count);
    if (count > whole || count == 1)
      one.combine(std::max<int64_t>(count - whole, 1), rowBytes, 0);
    for (int64_t half = whole / 2; half > 0; half /= 2)
      one.combine(half, rowBytes, half * rowBytes);
    repeat(one, rows);
  } else if (foldsBlocks) {
    // A whole block is summed at once, and less in pairs.
    for (int64_t left = bytes; left > elementBytes; left /= left == kBlockBytes ? left : 2)
      issue(1, repeatsOf(rows * left), left / elementBytes > 8 ? costs.rowReduction : 1);
  } else if (foldsLanes) {
    if (bytes > kRepeatBytes)
      halve(rows, bytes, kRepeatBytes);
    walkRows(rows, kRepeatBytes, costs.rowReduction);
  } else {
    if (bytes > kRepeatBytes || bytes <= kBlockBytes) {
      issue(1, rows);
      walkRows(rows, bytes, costs.bankConflict);
    }
    halve(rows, std::clamp(bytes, kBlockBytes, kRepeatBytes), kBlockBytes);
    // Within a block, the scalar unit moves each half to the start of another.
    for (int64_t half = kBlockBytes / elementBytes / 2; half > 0; half /= 2) {
      access(rows * half, rows * half);
      issue(1, ceilDiv(rows, kBlocksPerRepeat), costs.bankConflict);
    }
    access(rows, rows);
  }
}

/// The result is left in a register, from which the scalar unit stores it.
void Routine::findExtreme(int64_t bytes) {
  if (bytes > kRepeatBytes) {
    issue(1, 1);
    walkRows(1, bytes, costs.bankConflict);
  }
  issue(1, 1, costs.rowReduction);
  access(0, 1);
}

void Routine::reduceWithIndex(Slabs slabs) {
  auto [rows, count, inner, elementBytes] = slabs;
  Routine one(costs);
  if (inner > 1) {
    // Each row is compared with the best so far, which it then updates, with its number.
    for (double perRepeat : {costs.bankConflict, costs.bankConflict, 1.0, costs.bankConflict})
      one.issue(1, repeatsOf(inner * 4), perRepeat);
    access(0, 1);
    repeat(one, rows * count);
  } else if (count * elementBytes > kRepeatBytes) {
    one.walkRows(repeatsOf(count * elementBytes), kRepeatBytes, costs.rowReduction);
    one.access(2, 2);
    repeat(one, rows);
  } else {
    walkRows(rows, kRepeatBytes, costs.rowReduction);
    walkRows(rows, kRepeatBytes, costs.rowReduction);
  }
}

void Routine::scan(Slabs slabs) {
  auto [rows, count, inner, elementBytes] = slabs;
  if (inner == 1)
    return access(rows * count, rows * count);
  Routine one(costs);
  one.combine(1, inner * elementBytes, inner * elementBytes);
  repeat(one, rows * count);
}

void Routine::sort(Slabs slabs, double perRepeat, double perRepeatToCompress) {
  Routine one(costs);
  int64_t padded = roundUp(slabs.count, kSortedAtOnce);
  one.count(1, 4 * padded, 4);
  for (int64_t sorted = kSortedAtOnce / kMergedAtOnce; sorted < padded; sorted *= kMergedAtOnce)
    one.issue(1, repeatsOf(padded * slabs.elementBytes), perRepeat);
  one.issue(1, repeatsOf(8 * padded), perRepeatToCompress);
  repeat(one, slabs.outer * slabs.inner);
}

/// Row by row. Two instructions first turn the indices into addresses.
void Routine::gather(Slabs slabs, double perRepeat) {
  Routine one(costs);
  int64_t elements = slabs.count * slabs.inner;
  one.issue(1, repeatsOf(4 * elements));
  one.issue(1, repeatsOf(4 * elements));
  one.issue(1, repeatsOf(slabs.elementBytes * elements), perRepeat);
  repeat(one, slabs.outer);
}

/// The scalar unit writes one block, and additions double what is there.
void Routine::count(int64_t rows, int64_t bytes, int64_t elementBytes) {
  access(0, std::min(bytes, kBlockBytes) / elementBytes);
  for (int64_t done = kBlockBytes; done < bytes; done *= 2)
    issue(1, repeatsOf(std::min(done, bytes - done)));
  for (int64_t done = 1; done < rows; done *= 2)
    walkRows(std::min(done, rows - done), bytes, 1);
}

void Routine::transpose(int64_t rows, int64_t columns, int64_t elementBytes, int64_t fromPitch,
                        int64_t toPitch) {
  // Bytes go in squares of 32, a quarter to an instruction. Of 32 bits, a repeat writes 8 rows.
  int64_t parts = elementBytes == 1 ? 4 : 1, written = elementBytes >= 4 ? kSquare / 2 : kSquare;
  int64_t down = ceilDiv(rows, elementBytes == 1 ? 2 * kSquare : kSquare);
  int64_t across = ceilDiv(columns * elementBytes, kBlockBytes);
  int64_t perRepeat = std::max({std::min<int64_t>(elementBytes, 2),
                                mostInAGroup(kSquare, fromPitch), mostInAGroup(written, toPitch)});
  issue(parts * std::min(down, across), parts * down * across, perRepeat);
}

/// As a matrix of bytes, it is transposed, loses rows, and is transposed back.
void Routine::truncate(int64_t elements, int64_t elementBytes, double perRepeatToCompress) {
  int64_t rows = roundUp(ceilDiv(elements, kBlockBytes), kBlockBytes);
  int64_t columns = kBlockBytes * elementBytes;
  transpose(rows, columns, 1, columns, rows);
  issue(1, kBlockBytes * repeatsOf(rows), perRepeatToCompress);
  transpose(kBlockBytes, rows, 1, rows, kBlockBytes);
}

/// Each element of either source is spread over a block, of which two are kept.
void Routine::interleave(int64_t elements, int64_t elementBytes, double perRepeatToCompress) {
  for (int source = 0; source < 2; ++source) {
    spread(elements / 2);
    issue(1, elements / 2, perRepeatToCompress);
  }
  access(0, 1);
  issue(2, 2);
  issue(1, repeatsOf(elements * elementBytes), costs.bankConflict);
}

} // namespace tilenpu
