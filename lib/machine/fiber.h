// A function that can be suspended, with a stack of its own.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

namespace tilenpu {

class Fiber {
public:
  /// As much as a thread has, since BLAS runs here too. Pages that are not touched cost nothing.
  static constexpr size_t kStackBytes = 8 << 20;

  Fiber();
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Makes the next `resume` call `body`, which never returns. What was suspended is abandoned
  /// without unwinding, so a fiber owns nothing while it is suspended.
  void restart(void (*body)());
  /// Runs the fiber until it suspends itself.
  void resume();
  void suspend();

private:
  void* stack;
  bool isFresh = false;
  ucontext_t entry;
  jmp_buf own;
  jmp_buf caller;
};

} // namespace tilenpu
