// Users' C++, compiled for the host and loaded.
#pragma once

#include "ascendc/call_sites.h"
#include "ascendc/interface.h"
#include "machine/kernel.h"

#include <set>

namespace tilenpu::ascendc {

/// The table that compiled code calls through.
const Interface& interface();

/// Shared libraries, which stay loaded: they may have left destructors for the end of the process.
class Code : public std::enable_shared_from_this<Code> {
public:
  explicit Code(const std::vector<std::string>& paths);

  /// Zero if it has no such symbol.
  uintptr_t addressOf(size_t library, const std::string& symbol) const;
  /// Whether these bytes are code or data of a library.
  bool owns(Range bytes) const;
  /// A library, and an address in its file.
  using Caller = std::pair<size_t, uintptr_t>;
  /// The calls that led to a site, innermost first.
  std::vector<Caller> callersOf(int site) const;
  /// Those of every site so far.
  std::set<Caller> allCallers() const;

  /// A kernel whose launch has the words that `Word` lists. It has no vector core if `subBlocks`
  /// is zero.
  Kernel kernel(bool hasCube, int subBlocks, bool drawsTickets);

  CallSites sites;

private:
  struct Library {
    void* handle;
    Range image;
  };

  std::vector<Library> libraries;
};

enum Word {
  kCubeThunk,
  kVectorThunk,
  kAddsSync,     ///< Whether to do as `isa::AutoSync` says.
  kScratchBytes, ///< Of each vector core, in the workspace.
  kScratchRegion,
  kArguments ///< From here on, the bytes of the kernel's own.
};

} // namespace tilenpu::ascendc
