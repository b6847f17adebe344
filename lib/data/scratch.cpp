#include "data/scratch.h"

#include "data/bytes.h"

#include <algorithm>
#include <memory>
#include <vector>

namespace tilenpu {
namespace {

/// A bump allocator that grows until one block serves a whole instruction.
struct Arena {
  std::vector<std::unique_ptr<CacheLine[]>> blocks;
  int64_t capacity = 0;
  int64_t used = 0;
};

thread_local Arena threadArena;

} // namespace

void* scratchBytes(int64_t bytes) {
  Arena& arena = threadArena;
  int64_t lines = bytes / sizeof(CacheLine) + 1;
  if (arena.used + lines > arena.capacity) {
    int64_t capacity = std::max<int64_t>(2 * (arena.capacity + lines), 1024);
    arena.blocks.emplace_back(new CacheLine[capacity]);
    arena.capacity = capacity;
    arena.used = 0;
  }
  arena.used += lines;
  return &arena.blocks.back()[arena.used - lines];
}

void releaseScratch() {
  Arena& arena = threadArena;
  arena.used = 0;
  if (arena.blocks.size() > 1)
    arena.blocks.erase(arena.blocks.begin(), arena.blocks.end() - 1);
}

} // namespace tilenpu
