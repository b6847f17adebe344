// What global memory held before a launch first wrote it.
#pragma once

#include "data/view.h"

#include <cstdlib>
#include <memory>
#include <vector>

namespace tilenpu {

class UndoLog {
public:
  /// Keeps the bytes at these host addresses. They have not changed if they are saved twice.
  void save(Range bytes);
  void restore() const;

private:
  struct Entry {
    Range bytes;
    const std::byte* copy;
  };
  struct Free {
    void operator()(std::byte* chunk) const { std::free(chunk); }
  };

  void addChunk(int64_t atLeast);

  std::vector<Entry> entries;
  std::vector<std::unique_ptr<std::byte, Free>> chunks;
  int64_t capacity = 0; ///< Of the last chunk.
  int64_t used = 0;
};

} // namespace tilenpu
