// The sites of compiled C++, which are made as it runs: one for each chain of calls.
#pragma once

#include "isa/origin.h"

#include <unordered_map>

namespace tilenpu::ascendc {

/// Return addresses, innermost first.
struct Callers {
  /// Follows frame pointers from `frame` up to `base`, which is higher on the same stack.
  Callers(const void* frame, const void* base);
  Callers() = default;

  /// Returns whether there is room for another.
  bool add(uintptr_t address);

  std::span<const uintptr_t> addresses() const { return {found, count}; }

  uint64_t hash = 1;

private:
  uintptr_t found[32];
  size_t count = 0;
};

class CallSites {
public:
  /// The sites that a kernel has from the start have lower indices than these.
  static constexpr int kFirstIndex = 8;

  /// A site's name is its index between these, as only the debugging information has the real one.
  static constexpr const char *kNameStart = "\x02", *kNameEnd = "\x03";

  const isa::Origin& at(const Callers& callers, std::span<const int64_t> parameters = {});
  /// One past the highest index.
  int end() const;
  /// Empty unless it is the index of one of these.
  std::vector<uintptr_t> callersOf(int index) const;

private:
  struct Entry {
    explicit Entry(Site made) : site(std::move(made)), origin(site) {}

    Site site;
    isa::Origin origin;
    std::vector<uintptr_t> callers;
  };

  mutable std::mutex mutex;
  std::deque<Entry> entries;
  std::unordered_map<uint64_t, const Entry*> byHash;
};

} // namespace tilenpu::ascendc
