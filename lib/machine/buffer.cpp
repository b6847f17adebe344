#include "machine/buffer.h"

#include <cstring>
#include <string_view>

namespace tilenpu {

void Buffer::reset(int64_t size) {
  for (int64_t page : written) {
    std::memset(&pages[page], kPoison, kPageBytes);
    isWritten[page] = false;
  }
  written.clear();
  bytes = size;
  size_t count = ceilDiv(size, kPageBytes);
  if (count > pages.size()) {
    pages.resize(count);
    isWritten.resize(count);
    std::memset(pages.data(), kPoison, count * kPageBytes);
  }
}

uint64_t Buffer::fingerprint() const {
  uint64_t hash = 0;
  for (int64_t page : written)
    hash = hash * 31 + std::hash<std::string_view>{}({pages[page].bytes, kPageBytes});
  return hash;
}

} // namespace tilenpu
