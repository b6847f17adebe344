#include "machine/headroom.h"

#include <exception>
#include <sys/mman.h>

namespace tilenpu {

bool hasHeadroom(int64_t bytes) {
  void* room =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

void prepareToThrow() {
  [[maybe_unused]] thread_local volatile int inFlight;
  inFlight = std::uncaught_exceptions();
}

} // namespace tilenpu
