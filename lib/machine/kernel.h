// A compiled kernel, and a chip to run it on.
#pragma once

#include "machine/function.h"

#include <array>
#include <deque>
#include <memory>

namespace tilenpu {

namespace ascendc {
class Code;
}

struct Chip {
  int64_t cubeCores;
  int64_t vectorCores;
  std::array<int64_t, kOnChipSpaces> size;
  std::array<int64_t, kOnChipSpaces> alignment; ///< Powers of two.
  int64_t eventIds;
  int64_t crossCoreIds;
  int64_t crossCoreLimit;
  bool vectorPipeIsOrdered; ///< Dependent vector instructions need no barrier.
  bool hasLibraryLimits;    ///< Its ops have those of the vendor's library for the 910B.
};

/// As MLIR's JIT wraps a function. A kernel asks for its arguments, so it is passed none.
using Entry = void (*)(void** arguments);

struct Kernel {
  std::deque<Site> sites;
  std::vector<const Site*> siteTable; ///< The same, for compiled code to index.
  std::vector<std::shared_ptr<const Function>> functions;
  std::shared_ptr<ascendc::Code> code; ///< If it is written in C++.
  Entry cube = nullptr;
  Entry vector = nullptr;
  int subBlocks = 1;         ///< How many vector cores run `vector` for each block.
  bool folded = false;       ///< Each block runs several programs, and says where each starts.
  bool communicates = false; ///< It needs a node.

  /// Whether it emulates atomics under a ticket lock.
  bool drawsTickets() const;

  /// Adds a site that runs the library's `operation`, and returns its index.
  int addSite(std::string name, const std::string& operation, Pipe pipe,
              std::vector<OperandSite> operands, std::vector<int64_t> parameters, std::string text);
  /// Adds a site that calls `function` with these words, and returns its index.
  int addCall(std::string name, std::shared_ptr<const Function> function,
              std::vector<int64_t> arguments);
};

} // namespace tilenpu
