#include "data/bytes.h"

#include <cstring>

namespace tilenpu {

TILENPU_WIDE bool anyByteSet(const std::byte* bytes, int64_t count) {
  uint64_t any = 0;
  int64_t words = count / 8;
  for (int64_t i = 0; i < words; ++i) {
    uint64_t word;
    std::memcpy(&word, bytes + 8 * i, 8);
    any |= word;
  }
  for (int i = 0; i < (count & 7); ++i)
    any |= std::to_integer<uint64_t>(bytes[8 * words + i]);
  return any != 0;
}

} // namespace tilenpu
