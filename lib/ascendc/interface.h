// All that users' compiled C++ can call. The headers in include/ are written over this.
//
// It is C++17. No exception passes through it: a core that fails is suspended for good.
#pragma once

#include "isa/isa.h"

#include <cstdarg>

// clang-format off
#define TILENPU_INSTRUCTIONS(X) \
  X(setFlag) X(waitFlag) X(barrier) X(setCrossCoreFlag) X(waitCrossCoreFlag) \
  X(pollScalar) X(publishScalar) X(noteTicket) \
  X(unary) X(binary) X(binaryScalar) X(duplicate) X(convert) X(convertNibbles) X(fused) \
  X(fusedScalar) X(compare) X(compareScalar) X(compareToMask) X(setCompareMask) \
  X(getCompareMask) X(select) X(gather) X(gatherBlocks) X(reduce) X(broadcastBlocks) X(compress) \
  X(transposeBlocks) X(sort32) X(mergeSorted) \
  X(copyBlocks) X(loadPadded) X(storeUnpadded) X(fillMatrix) X(loadNd2Nz) X(loadFixpipeBuffer) \
  X(loadFractals) X(loadSquares) X(loadWindow) X(loadBias) X(multiply) X(fixpipe)
// clang-format on

namespace tilenpu::ascendc {

/// Code may read and write so many bytes above its stack pointer without asking.
constexpr int64_t kOwnStackBytes = 16 << 10;

/// What one core knows of itself.
struct Locals {
  int64_t block, blocks, subBlock, subBlocks;
  bool isCube, isMixed, isChecked;
  int64_t capacity[kOnChipSpaces];
  isa::Pointer scratch; ///< Its share of the workspace that Matmul objects use.
  int64_t scratchBytes;
  alignas(16) unsigned char ofHeaders[256]; ///< Zero at the start.
};

/// Runs a kernel, given a copy of its arguments.
using Thunk = void (*)(void* arguments);

enum class Failure { OutOfBounds, Deadlock, Assertion, Misaligned, FlagMisuse };

struct Interface {
#define TILENPU_DECLARE(name) decltype(&isa::name) name;
  TILENPU_INSTRUCTIONS(TILENPU_DECLARE)
#undef TILENPU_DECLARE

  Locals* (*locals)();
  void (*getState)(isa::State* into);
  void (*setMask)(uint64_t high, uint64_t low);
  /// Replaces those bits of the control register, and returns all that it then holds.
  uint64_t (*setControl)(uint64_t which, uint64_t bits);
  void (*setPadding)(int64_t bits);
  /// Says that an operand of the next instruction is a tensor of these bytes.
  void (*expect)(isa::Extent tensor);
  /// Where an address of the host is, in GM.
  isa::Pointer (*locate)(const void* address);

  // The scalar unit, with its cache. Its arithmetic is not followed: what it next stores, or hands
  // to an instruction, is taken to depend on all that it has loaded since it last did so.
  int64_t (*load)(Type type, isa::Pointer from);
  void (*store)(Type type, isa::Pointer to, int64_t bits);
  /// For a dump: it is not timed, and only its bounds are checked.
  int64_t (*peek)(Type type, isa::Pointer from);
  /// Where an element is on the host, for accesses through a reference.
  void* (*find)(Type type, isa::Pointer element);
  isa::Scalar (*operand)(int64_t bits);
  /// Writes back and forgets the line of `line`, or every line.
  void (*cleanCache)(isa::Pointer line, bool whole);
  /// Comes before each access through a pointer, on the host too.
  void (*access)(const void* address, int64_t bytes, bool writes);
  /// Starts an iteration of a loop that has so many scalar ops, on the host too.
  void (*iterate)(int simple, int divisions, bool mayWait);

  /// A vector core leaves `job` for its cube core, and keeps it alive until that has answered.
  void (*post)(const void* job);
  /// Waits for a job, and returns the index of its vector core; or -1 once they have all finished.
  int (*receive)(void* job, int64_t bytes);

  // These work on the host too.
  int (*print)(const char* format, std::va_list arguments);
  /// A `%s` at the start of the message stands for the function that the user called.
  void (*fail)(Failure kind, const char* message);
  void (*exit)(int status);

  /// What only the host's code asks for.
  enum class Request { Allocate, Release, Read, Write, Fill, Launch, Picoseconds, Figure };
  int64_t (*request)(Request kind, const char* name, int64_t first, int64_t second,
                     const void* data, int64_t bytes);
};

} // namespace tilenpu::ascendc
