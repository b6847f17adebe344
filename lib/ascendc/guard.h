// Turns a crash of users' C++ into a Fault, so that the process survives it.
#pragma once

#include "ascendc/call_sites.h"
#include "machine/fault.h"

#include <csignal>
#include <setjmp.h>

namespace tilenpu::ascendc {

/// Lives on the stack, above the code that it guards.
class Guard {
public:
  /// Handles the signals of a crash from now on. Those of other code go where they went before.
  static void install();
  /// The one above this address of the calling thread's stack, if any.
  static Guard* above(const void* address);

  explicit Guard(CallSites& sites) : sites(sites) {}

  /// Calls `code(argument)`. Throws a Fault if that crashes or throws. Returns early on `leave`.
  void call(void (*code)(void*), void* argument);
  /// Abandons the guarded code without unwinding it.
  [[noreturn]] void leave();

  CallSites& sites;

private:
  static void handle(int signal, siginfo_t* info, void* context);

  sigjmp_buf exit;
  int signal = 0;
  Callers crashedAt;
};

} // namespace tilenpu::ascendc
