// The instructions that the vendor's library issues for the ops that take more than one.
// `python -m benchmarks.library costs` compares each with the library itself.
#pragma once

#include "timing/costs.h"

namespace tilenpu {

/// A tile as rows, of which a reduction or a scan takes `count` at a time.
struct Slabs {
  Slabs(const View& tile, int axis);

  int64_t outer = 1, count, inner = 1, elementBytes;
};

/// Adds up the cycles of dependent instructions.
class Routine {
public:
  explicit Routine(const Costs& costs) : costs(costs) {}

  /// So many instructions, with so many repeats in all, and then a barrier.
  void issue(double instructions, double repeats, double perRepeat = 1);
  /// One operation on rows that are apart. A repeat never takes more than one of them.
  void walkRows(int64_t rows, int64_t bytes, double perRepeat);
  /// Spreads each of so many elements over a block.
  void spread(int64_t elements);
  /// The scalar unit waits for the vector unit, and accesses UB.
  void access(double loads, double stores);

  void reduce(Slabs slabs, bool foldsLanes, bool foldsBlocks);
  /// The maximum or minimum of a tile of floats with one axis.
  void findExtreme(int64_t bytes);
  void reduceWithIndex(Slabs slabs);
  void scan(Slabs slabs);
  void sort(Slabs slabs, double perRepeat, double perRepeatToCompress);
  void gather(Slabs slabs, double perRepeat);
  void count(int64_t rows, int64_t bytes, int64_t elementBytes);
  /// A matrix whose rows are `fromPitch` bytes apart, into one whose rows are `toPitch` apart.
  void transpose(int64_t rows, int64_t columns, int64_t elementBytes, int64_t fromPitch,
                 int64_t toPitch);
  /// Keeps the lowest byte of each element.
  void truncate(int64_t elements, int64_t elementBytes, double perRepeatToCompress);
  void interleave(int64_t elements, int64_t elementBytes, double perRepeatToCompress);

  /// For which it holds the pipe. The last barrier is left to whoever needs the result.
  double cycles() const { return total - costs.vectorLatency; }
  /// For which the scalar unit takes part in it, or waits for room in the pipe's queue.
  double heldFor() const;

  const Costs& costs;

private:
  void repeat(const Routine& part, int64_t times);
  void combine(int64_t rows, int64_t bytes, int64_t bytesApart);
  void halve(int64_t rows, int64_t fromBytes, int64_t toBytes);

  double total = 0;
  double held = 0;   ///< The cycles until the scalar unit's last access.
  double queued = 0; ///< Instructions and barriers.
};

} // namespace tilenpu
