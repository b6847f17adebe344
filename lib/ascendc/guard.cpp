// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "ascendc/guard.h"

#include "ascendc/host.h"
#include "ascendc/run.h"

#include <cstring>
#include <ucontext.h>
#include <unwind.h>
#include <utility>

namespace tilenpu::ascendc {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
struct sigaction previous[NSIG];

/// Lets a thread handle the overflow of a stack.
class SignalStack {
public:
  SignalStack() {
    stack_t present;
    if (sigaltstack(nullptr, &present) != 0 || !(present.ss_flags & SS_DISABLE))
      return;
    bytes.resize(256 << 10);
    stack_t own{};
    own.ss_sp = bytes.data(), own.ss_size = bytes.size();
    sigaltstack(&own, nullptr);
  }

  ~SignalStack() {
    stack_t none{};
    none.ss_flags = SS_DISABLE;
    if (!bytes.empty())
      sigaltstack(&none, nullptr);
  }

private:
  std::vector<char> bytes;
};

const void* stackPointerOf([[maybe_unused]] const ucontext_t& context) {
#if defined(__linux__) && defined(__x86_64__)
  return reinterpret_cast<const void*>(context.uc_mcontext.gregs[REG_RSP]);
#elif defined(__linux__) && defined(__aarch64__)
  return reinterpret_cast<const void*>(context.uc_mcontext.sp);
#else
  return nullptr;
#endif
}

/// While it is looking for the line of a crash, which may crash too.
thread_local Guard* unwinding = nullptr;

Fault faultFor(int signal) {
  if (signal == SIGSEGV || signal == SIGBUS)
    return {FaultKind::OutOfBounds,
            "the code crashes: it follows a wild pointer, or overflows its stack"};
  return {FaultKind::Assertion, signal == SIGFPE ? "an integer is divided by zero"
                                : signal == SIGABRT
                                    ? "the code aborts"
                                    : text("the code crashes: ", strsignal(signal))};
}

} // namespace

void Guard::install() {
  struct sigaction own{};
  own.sa_sigaction = handle;
  own.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  static const bool once = [&] {
    for (int signal : kSignals)
      sigaction(signal, &own, &previous[signal]);
    return true;
  }();
  (void)once;
}

Guard* Guard::above(const void* address) {
  if (Run* run = Run::above(address))
    return &run->guard;
  Host* host = Host::current();
  return host ? &host->guard : nullptr;
}

void Guard::handle(int signal, siginfo_t*, void* context) {
  if (unwinding)
    std::exchange(unwinding, nullptr)->leave();
  Guard* guard = above(stackPointerOf(*static_cast<ucontext_t*>(context)));
  if (!guard) {
    sigaction(signal, &previous[signal], nullptr);
    raise(signal);
    return;
  }
  guard->signal = signal;
  unwinding = guard;
  // It may be in the C library, which has no frame pointers.
  auto visit = [](_Unwind_Context* frame, void* callers) {
    int isExact;
    uintptr_t address = _Unwind_GetIPInfo(frame, &isExact);
    return static_cast<Callers*>(callers)->add(address + isExact) ? _URC_NO_REASON
                                                                  : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, &guard->crashedAt);
  unwinding = nullptr;
  guard->leave();
}

void Guard::call(void (*code)(void*), void* argument) {
  static thread_local SignalStack signalStack;
  if (sigsetjmp(exit, false) == 0) {
    try {
      return code(argument);
    } catch (const std::exception& error) {
      throw Fault{FaultKind::Assertion, text("nothing catches the exception: ", error.what())};
    } catch (...) {
      throw Fault{FaultKind::Assertion, "nothing catches an exception"};
    }
  }
  if (signal == 0)
    return;
  Fault fault = faultFor(signal);
  fault.site = &sites.at(crashedAt).site;
  throw fault;
}

void Guard::leave() { siglongjmp(exit, 1); }

} // namespace tilenpu::ascendc
