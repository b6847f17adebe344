// An on-chip buffer.
#pragma once

#include "data/bytes.h"
#include "data/view.h"

#include <vector>

namespace tilenpu {

/// Every byte that nothing has written: NaN in each float type.
constexpr uint8_t kPoison = 0xff;

/// Bytes of the buffer's real size. It knows which pages have been written, so that making it
/// fresh again costs no more than writing them did.
class Buffer {
public:
  /// Makes it `size` bytes of poison.
  void reset(int64_t size);

  std::byte* data() { return reinterpret_cast<std::byte*>(lines.data()); }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(lines.data()); }
  int64_t size() const { return bytes; }

  /// `range` is not empty.
  void markWritten(Range range) {
    written |= (uint64_t{2} << ((range.end - 1) >> pageShift)) -
               (uint64_t{1} << (range.begin >> pageShift));
  }

  /// A hash of the contents.
  uint64_t fingerprint() const;

private:
  std::vector<CacheLine> lines;
  uint64_t written = 0; ///< A bit for each page.
  int pageShift = 0;
  int64_t bytes = 0;
};

} // namespace tilenpu
