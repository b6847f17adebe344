// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "machine/fiber.h"

#include <cstddef>
#include <new>
#include <sys/mman.h>
#include <utility>

namespace tilenpu {
namespace {

// As much as a thread has, since BLAS runs here too. Pages that are not touched cost nothing.
constexpr size_t kStackBytes = 8 << 20;
constexpr size_t kGuardBytes = 64 << 10;

} // namespace

Fiber::Fiber() {
  stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE,
               -1, 0);
  if (stack == MAP_FAILED)
    throw std::bad_alloc();
  mprotect(stack, kGuardBytes, PROT_NONE);
}

Fiber::~Fiber() { munmap(stack, kStackBytes); }

void Fiber::restart(void (*body)()) {
  getcontext(&entry);
  entry.uc_stack.ss_sp = stack;
  entry.uc_stack.ss_size = kStackBytes;
  entry.uc_link = nullptr;
  makecontext(&entry, body, 0);
  isFresh = true;
}

// A context only starts the fiber, because each switch of contexts makes a system call.
void Fiber::resume() {
  if (_setjmp(caller))
    return;
  if (std::exchange(isFresh, false))
    setcontext(&entry);
  _longjmp(own, 1);
}

void Fiber::suspend() {
  if (!_setjmp(own))
    _longjmp(caller, 1);
}

} // namespace tilenpu
