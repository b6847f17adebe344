// What one call of a vector function or a SIMT function executed.
#pragma once

#include "machine/instruction.h"

namespace tilenpu {

/// The classes of instruction that a function's time is estimated from.
enum class Work : uint8_t {
  Simple,        ///< Add, logic, compare, select, broadcast, and work on masks.
  Multiply,      ///< Fused multiply-add too.
  Divide,        ///< Of floats; square roots too.
  Exponential,   ///< Logarithms too.
  IntegerDivide, ///< Remainders too.
  Routine,       ///< Maths that the chip does in software, and f64 arithmetic.
  Convert,
  Reduce,  ///< Across the lanes of a register or a warp.
  Permute, ///< Interleaving, and the shuffles of a warp.
  Load,    ///< Of a register from UB.
  Store,
  Gather, ///< Scatters too.
  Branch, ///< Into a loop of a vector function, or to one side of an `if` there.
  Barrier,
};

constexpr int kWorkKinds = static_cast<int>(Work::Barrier) + 1;

/// The bytes of GM that a SIMT function moves at once.
constexpr int64_t kSectorBytes = 128;

struct Tally {
  /// Consecutive sectors of one region of GM.
  struct Sectors {
    int64_t region;
    int64_t first;
    int64_t count;
    bool written;
  };

  /// Counts instructions, each on one register or one warp.
  void add(Work work, int64_t instructions = 1) {
    counts[static_cast<int>(work)] += instructions;
    if (work == Work::Barrier)
      passBarrier();
  }

  /// One access of `bytes` by each active thread of ONE warp, at `addresses`, which count from the
  /// start of UB or from the pointer of the `region`.
  void accessByWarp(Space space, int64_t region, Role role, std::span<const int64_t> addresses,
                    int64_t bytes);
  /// The same for `threads` consecutive threads, from a warp's first, `stride` bytes apart.
  void accessStrided(Space space, int64_t region, Role role, int64_t first, int64_t stride,
                     int64_t threads, int64_t bytes);

  void clear();

  int64_t warps = 0; ///< Zero for a vector function.
  int64_t counts[kWorkKinds] = {};
  int64_t sharedPasses = 0; ///< Over the banks of UB. An access without conflicts takes two.
  int64_t atomics = 0;      ///< One for each thread.
  int64_t loads = 0;        ///< From GM, one for each warp.
  int64_t loadedBytes = 0;
  int64_t roundTrips = 0; ///< To GM. Loads that follow one another share one.
  std::vector<Sectors> sectors;
  std::vector<Operand> buffers; ///< Its arguments in UB, each with the role that it gives them.

private:
  void reachGlobalMemory(Role role, int64_t instructions, int64_t bytes);
  void passBarrier();

  enum class Pending { Nothing, Load, Store } pending = Pending::Nothing;
};

} // namespace tilenpu
