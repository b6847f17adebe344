// An on-chip buffer.
#pragma once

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

  std::byte* data() { return reinterpret_cast<std::byte*>(pages.data()); }
  int64_t size() const { return bytes; }

  void markWritten(Range range) {
    for (int64_t page = range.begin / kPageBytes; page <= (range.end - 1) / kPageBytes; ++page) {
      if (!isWritten[page]) {
        isWritten[page] = true;
        written.push_back(page);
      }
    }
  }

  /// A hash of the contents.
  uint64_t fingerprint() const;

private:
  static constexpr int64_t kPageBytes = 2048;
  struct alignas(64) Page {
    char bytes[kPageBytes];
  };

  std::vector<Page> pages;
  std::vector<uint8_t> isWritten;
  std::vector<int64_t> written;
  int64_t bytes = 0;
};

} // namespace tilenpu
