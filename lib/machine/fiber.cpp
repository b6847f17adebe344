#include "machine/fiber.h"

#include <cstddef>
#include <new>
#include <sys/mman.h>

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
  getcontext(&own);
  own.uc_stack.ss_sp = stack;
  own.uc_stack.ss_size = kStackBytes;
  own.uc_link = nullptr;
  makecontext(&own, body, 0);
}

} // namespace tilenpu
