// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "ascendc/guard.h"

#include "ascendc/host.h"
#include "ascendc/run.h"

#include <cstring>
#include <ucontext.h>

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

struct Registers {
  uintptr_t instruction, stack, frame;
};

Registers registersOf([[maybe_unused]] const ucontext_t& context) {
#if defined(__linux__) && defined(__x86_64__)
  auto word = [&](int index) { return static_cast<uintptr_t>(context.uc_mcontext.gregs[index]); };
  return {word(REG_RIP), word(REG_RSP), word(REG_RBP)};
#elif defined(__linux__) && defined(__aarch64__)
  return {context.uc_mcontext.pc, context.uc_mcontext.sp, context.uc_mcontext.regs[29]};
#else
  return {};
#endif
}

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
  Registers registers = registersOf(*static_cast<ucontext_t*>(context));
  Guard* guard = above(reinterpret_cast<const void*>(registers.stack));
  if (!guard) {
    sigaction(signal, &previous[signal], nullptr);
    raise(signal);
    return;
  }
  guard->signal = signal;
  const void* frame = reinterpret_cast<const void*>(registers.frame);
  guard->crashedAt.emplace(registers.frame >= registers.stack ? frame : guard, guard,
                           registers.instruction + 1);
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
  fault.site = &sites.at(*crashedAt).site;
  throw fault;
}

void Guard::leave() { siglongjmp(exit, 1); }

} // namespace tilenpu::ascendc
