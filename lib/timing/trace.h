// What a launch did, in the compact form that is replayed against the clock.
#pragma once

#include "data/geometry.h"
#include "machine/cross_core.h"
#include "machine/instruction.h"

#include <array>

namespace tilenpu {

/// A place in GM that does not depend on the host: which array, and a byte of its storage.
using Address = int64_t;
constexpr int kArrayShift = 44;

/// The 32-byte blocks of an on-chip buffer that an operand spans.
struct Touch {
  uint16_t begin, end;
  Space space;
  bool written;
};

using Touches = std::array<Touch, 4>;

/// Contiguous rows of GM on a grid of three axes, all in bytes.
struct Rows {
  int64_t length;
  Axis axes[3];

  int64_t count() const { return axes[0].size * axes[1].size * axes[2].size; }
};

/// All that instructions which cost the same have in common. Steps are compared as bytes.
struct Step {
  enum class Kind : uint8_t {
    Compute,  ///< It needs only its pipe.
    Transfer, ///< It moves `rows`, which start at the event's operand.
    Threads,  ///< A SIMT function. The event's operand is the first of its `runs`.
    Stage,    ///< It fills one half of L0A and L0B.
    Multiply, ///< It consumes that half.
    SetFlag,  ///< The event's operand is the index of the flag.
    WaitFlag,
    Barrier,
    Arrive, ///< The event's operand is a meeting of the block, or the complement of the grid's.
    Await,
    TakeLock, ///< The ticket lock, which one core of the grid holds at a time.
    FreeLock,
    Notify, ///< The event's operand is a notice of the node, which arrives after `latency`.
    Receive,
  };

  int32_t site;
  Kind kind;
  Pipe pipe;
  bool writesGM;
  bool unused = false; ///< In place of padding.
  float cycles;        ///< For which it keeps the next instruction from starting.
  float latency;       ///< From then until its result is there.
  float waiting;       ///< The part of `cycles` for which all of its threads wait for GM.
  float operations;
  float holdsScalar; ///< For so many of its cycles, if any, and until then, nothing else is issued.
  int32_t runs;
  Touches touches;
  Rows rows;
};

static_assert(sizeof(Step) == 32 + sizeof(Touches) + sizeof(Rows));

struct Event {
  uint32_t step;
  float scalarCycles; ///< The scalar unit's work since the event before, this issue included.
  int64_t operand;
};

/// Consecutive sectors of GM that a SIMT function moved.
struct Run {
  Address first;
  int32_t sectors;
  bool written;
};

/// What one core did for one block, in the order of issue.
struct Stream {
  const std::vector<Step>* steps;
  std::vector<Event> events;
  std::vector<Run> runs;
};

/// One step of a cross-core flag, or one turn of a lock.
struct Meeting {
  int32_t absent = 0; ///< How many cores have yet to arrive.
  int16_t core = 0;   ///< The last to have arrived, and how.
  Pipe pipe = Pipe::S;
  double time = 0;
};

struct BlockTrace {
  std::vector<Stream> streams; ///< By position in the block.
  std::vector<Meeting> meetings;
};

struct Trace {
  std::vector<BlockTrace> blocks;
  std::vector<Meeting> meetings;     ///< Between blocks.
  std::vector<int64_t> scalarCycles; ///< By site.
};

} // namespace tilenpu
