// A SIMT function as steps of a register machine. Each step runs for many threads at once.
#pragma once

#include "machine/instruction.h"

#include <array>

namespace tilenpu::simt {

struct Arithmetic;

constexpr int kWarpSize = 32;
constexpr int kMaxWarps = 64;
constexpr int kMaxThreads = kWarpSize * kMaxWarps;

/// Each is listed with its inputs and its `option`. An access starts with the three registers that
/// name an element: the region, the address in it, and the index from there.
enum class Opcode : uint8_t {
  Compute, ///< The arguments of `function`. The option: that it takes no time.
  Query,   ///< None. A Query.
  Move,    ///< A value. Whether nothing reads it again.
  Yield,   ///< Likewise, but threads that have left the innermost branch or loop keep theirs.
  If,      ///< A condition. The index of its Else.
  Else,    ///< None. The index of its End.
  Loop,    ///< None. The index of its End.
  Stay,    ///< A condition: threads for which it fails leave the loop.
  Repeat,  ///< None. The index of the loop's first step.
  Retry,   ///< Comes before the Repeat of a loop that may be waiting for another warp or core.
  End,
  Load,        ///< An element.
  Store,       ///< An element and a value.
  Atomic,      ///< An element, a value, and for a swap what to compare with. An AtomicKind.
  BeginAtomic, ///< An element. Follows a Loop, each iteration of which serves one thread.
  EndAtomic,   ///< An element and a value. The index of its BeginAtomic.
  Barrier,
  Shuffle, ///< A value, the lane mask, the clamp and the index. A ShuffleKind.
  Reduce,  ///< A value, which `function` combines. The identity of that function.
  Print,   ///< A value. Whether to print its bits in hexadecimal.
  Assert,  ///< A condition.
};

enum class Query : uint8_t {
  Thread,
  ProgramX,
  ProgramY,
  ProgramZ,
  GridX,
  GridY,
  GridZ,
  Block,
  RegionAddress, ///< Takes a region of GM.
};

enum class ShuffleKind : uint8_t { Up, Down, Butterfly, Index };

/// The type of the element says whether one is on floats, and whether it is signed.
enum class AtomicKind : uint8_t {
  Add,
  Multiply,
  Maximum,
  Minimum,
  MaximumNumber,
  MinimumNumber,
  And,
  Or,
  Xor,
  Exchange,
  CompareAndSwap,
  Increment,
  Decrement,
};

constexpr int kMaxInputs = 5;

struct Step {
  Opcode opcode;
  int output;
  int inputCount;
  std::array<int, kMaxInputs> inputs;
  int64_t option;
  const Arithmetic* function;
  /// Of a step that can fail. An access has one operand, with its role, type and space.
  const Site* site;
  int access; ///< Its index in the program's `accesses`.
};

constexpr bool isAtomic(Role role) { return role == Role::Atomic || role == Role::Poll; }

/// An access in this space is to the thread's own stack.
constexpr Space kStack = Space::Immediate;

/// The region of an access to UB or to the stack is kAnyRegion, or holds the bytes that it may
/// touch: the first in its high half, and the end in its low half.
constexpr Range extentOf(int64_t region) { return {region >> 32, region & 0xffffffff}; }

/// A memref argument in UB.
struct SharedBuffer {
  int firstWord;
  int rank;
  Type type;
  bool isWritten;
};

struct Program {
  std::string name;
  int threads;
  int64_t sharedBytes; ///< Of UB. The rest is the data cache.
  int64_t stackBytes;  ///< For each thread.
  /// By register: whether it has 64 bits, or 32. A narrower value is extended by its sign, so true
  /// is -1. The first registers take the words of the call, and the next take `constants`.
  std::vector<bool> isWide;
  std::vector<int64_t> constants;
  std::vector<int> scalars; ///< The words that are followed by whether they are uninitialised.
  std::vector<SharedBuffer> buffers;
  bool writesUnknownMemory; ///< Some write is not to a known argument.
  std::vector<Step> steps = {};
  std::vector<const Site*> accesses = {}; ///< Those of the steps that reach UB or GM.
  int64_t registerBytes = 0;

  int warps() const { return ceilDiv(threads, kWarpSize); }
  /// A spare cache line keeps the same lanes of all registers from sharing a cache set.
  int64_t bytesOfRegister(bool wide) const { return warps() * kWarpSize * (wide ? 8 : 4) + 64; }
};

} // namespace tilenpu::simt
