#include "machine/buffer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

namespace tilenpu {

void Buffer::reset(int64_t size) {
  for (; written != 0; written &= written - 1)
    std::memset(data() + (int64_t{std::countr_zero(written)} << pageShift), kPoison,
                1 << pageShift);
  bytes = size;
  pageShift = std::bit_width<uint64_t>(std::max<int64_t>(ceilDiv(size, 64), sizeof(CacheLine)) - 1);
  size_t count = roundUp(size, 1 << pageShift) / sizeof(CacheLine);
  if (count > lines.size()) {
    lines.resize(count);
    std::memset(data(), kPoison, count * sizeof(CacheLine));
  }
}

uint64_t Buffer::fingerprint() const {
  std::string_view all(reinterpret_cast<const char*>(lines.data()), bytes);
  uint64_t hash = 0;
  for (uint64_t left = written; left != 0; left &= left - 1) {
    std::string_view page = all.substr(std::countr_zero(left) << pageShift, 1 << pageShift);
    hash = hash * 31 + std::hash<std::string_view>{}(page);
  }
  return hash;
}

} // namespace tilenpu
