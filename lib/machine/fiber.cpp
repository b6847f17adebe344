// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "machine/fiber.h"

#include <cstddef>
#include <new>
#include <sys/mman.h>
#include <utility>

#ifdef TILENPU_SANITIZE
#include <cstdint>
#include <sanitizer/asan_interface.h>
#endif

namespace tilenpu {
namespace {

constexpr size_t kStackBytes = Fiber::kStackBytes;
constexpr size_t kGuardBytes = 64 << 10;

// AddressSanitizer must be told of each change of stacks, and of frames that are abandoned, whose
// guard zones would stay behind. `frames` is where it keeps the locals of the side that stops.
#ifdef TILENPU_SANITIZE

thread_local const void* threadStack;
thread_local size_t threadStackBytes;

void forgetFrames(void* stack) { ASAN_UNPOISON_MEMORY_REGION(stack, kStackBytes); }
void leaveThread(void** frames, void* stack) {
  __sanitizer_start_switch_fiber(frames, stack, kStackBytes);
}
void enterFiber(void* frames) {
  __sanitizer_finish_switch_fiber(frames, &threadStack, &threadStackBytes);
}
void leaveFiber(void** frames) {
  __sanitizer_start_switch_fiber(frames, threadStack, threadStackBytes);
}
void enterThread(void* frames) { __sanitizer_finish_switch_fiber(frames, nullptr, nullptr); }

/// A context passes only ints, so the body's address comes in halves.
void start(uint32_t high, uint32_t low) {
  enterFiber(nullptr);
  reinterpret_cast<void (*)()>(uint64_t{high} << 32 | low)();
}

void setBody(ucontext_t& context, void (*body)()) {
  auto address = reinterpret_cast<uint64_t>(body);
  makecontext(&context, reinterpret_cast<void (*)()>(start), 2, uint32_t(address >> 32),
              uint32_t(address));
}

#else

void forgetFrames(void*) {}
void leaveThread(void**, void*) {}
void enterFiber(void*) {}
void leaveFiber(void**) {}
void enterThread(void*) {}
void setBody(ucontext_t& context, void (*body)()) { makecontext(&context, body, 0); }

#endif

} // namespace

Fiber::Fiber() {
  stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE,
               -1, 0);
  if (stack == MAP_FAILED)
    throw std::bad_alloc();
  mprotect(stack, kGuardBytes, PROT_NONE);
}

Fiber::~Fiber() {
  forgetFrames(stack);
  munmap(stack, kStackBytes);
}

void Fiber::restart(void (*body)()) {
  forgetFrames(stack);
  getcontext(&entry);
  entry.uc_stack.ss_sp = stack;
  entry.uc_stack.ss_size = kStackBytes;
  entry.uc_link = nullptr;
  setBody(entry, body);
  isFresh = true;
}

// A context only starts the fiber, because each switch of contexts makes a system call.
void Fiber::resume() {
  void* frames = nullptr;
  if (_setjmp(caller))
    return enterThread(frames);
  leaveThread(&frames, stack);
  if (std::exchange(isFresh, false))
    setcontext(&entry);
  _longjmp(own, 1);
}

void Fiber::suspend() {
  void* frames = nullptr;
  if (_setjmp(own))
    return enterFiber(frames);
  leaveFiber(&frames);
  _longjmp(caller, 1);
}

} // namespace tilenpu
