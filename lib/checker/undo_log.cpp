#include "checker/undo_log.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

namespace tilenpu {
namespace {

constexpr int64_t kSmallChunk = 64 << 10;
constexpr int64_t kHugePage = 2 << 20;

} // namespace

void UndoLog::save(Range bytes) {
  if (bytes.size() > capacity - used)
    addChunk(bytes.size());
  std::byte* copy = chunks.back().get() + used;
  std::memcpy(copy, reinterpret_cast<const void*>(bytes.begin), bytes.size());
  used += bytes.size();
  entries.push_back({bytes, copy});
}

void UndoLog::restore() const {
  for (auto [bytes, copy] : entries)
    std::memcpy(reinterpret_cast<void*>(bytes.begin), copy, bytes.size());
}

/// Faulting small pages in would cost several times what the copy does.
void UndoLog::addChunk(int64_t atLeast) {
  int64_t unit = chunks.size() < 4 ? kSmallChunk : kHugePage, size = roundUp(atLeast, unit);
  std::unique_ptr<std::byte, Free> chunk(static_cast<std::byte*>(std::aligned_alloc(unit, size)));
  if (!chunk)
    throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (unit == kHugePage)
    madvise(chunk.get(), size, MADV_HUGEPAGE);
#endif
  chunks.push_back(std::move(chunk));
  capacity = size;
  used = 0;
}

} // namespace tilenpu
