// One core's run of a kernel in C++.
#pragma once

#include "ascendc/code.h"
#include "ascendc/guard.h"
#include "isa/auto_sync.h"
#include "machine/core.h"

namespace tilenpu::ascendc {

/// Lives on the core's stack, above the kernel's frames, and so owns nothing.
class Run {
public:
  /// The Entry of every such kernel.
  static void enter(void**);
  /// The run whose stack has this address, if the calling thread has resumed it last.
  static Run* above(const void* address);

  /// Runs `body` on behalf of the code that made `frame`. A Fault ends the core.
  template <typename Body>
  auto call(const void* frame, Body&& body, std::span<const int64_t> scalarOps = {}) {
    finishStore(false);
    return resume(originOf(frame, scalarOps), body);
  }

  // As in Interface. Those without a `frame` are for inside `call`.
  isa::Pointer locate(const void* address) const;
  int64_t load(Type type, isa::Pointer from);
  void store(Type type, isa::Pointer to, int64_t bits);
  isa::Scalar operand(int64_t bits) { return {bits, std::exchange(hasLoadedUndefined, false)}; }
  void cleanCache(const void* frame, isa::Pointer line, bool whole);
  void access(const void* frame, const void* address, int64_t bytes, bool writes);
  void iterate(const void* frame, int simple, int divisions, bool mayWait);
  int receive(void* into, int64_t bytes);

  Core& core;
  Guard guard;
  Locals* locals = nullptr;
  const void* job = nullptr; ///< What it has posted, and the cube core has yet to take.

private:
  explicit Run(Core& core);
  void callKernel();
  const isa::Origin& originOf(const void* frame, std::span<const int64_t> scalarOps = {});
  void finishStore(bool publishes);

  template <typename Body>
  auto resume(const isa::Origin& origin, Body&& body) {
    struct Forget {
      ~Forget() { state.tensorCount = 0; }
      isa::State& state;
    } forget{core.isa};
    core.isa.origin = &origin;
    return core.guarded(&origin.site, body);
  }

  /// A store to GM stays here until the next call shows whether its line is written back at once.
  /// That is how a flag is raised for another core.
  struct Store {
    const isa::Origin* origin = nullptr;
    Type type;
    isa::Pointer to;
    isa::Scalar value;
  };

  struct Known {
    uint64_t hash = 0;
    const isa::Origin* origin;
  };

  Code& code;
  isa::AutoSync autoSync;
  Store pending;
  Range forgotten = {}; ///< Host addresses at which the next load from GM misses the cache.
  bool hasLoadedUndefined = false;
  Known recent[256];
};

} // namespace tilenpu::ascendc
