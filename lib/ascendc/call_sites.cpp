#include "ascendc/call_sites.h"

#include "machine/fault.h"
#include "ops/library.h"

namespace tilenpu::ascendc {

// The frames belong to other functions.
[[gnu::no_sanitize_address]] Callers::Callers(const void* frame, const void* base) {
  struct Frame {
    const Frame* caller;
    uintptr_t returnsTo;
  };
  for (auto* at = static_cast<const Frame*>(frame); at < base && add(at->returnsTo);
       at = at->caller) {
    // Code without frame pointers has left something else here.
    if (at->caller <= at || reinterpret_cast<uintptr_t>(at->caller) % sizeof(void*) != 0)
      break;
  }
}

bool Callers::add(uintptr_t address) {
  found[count++] = address;
  hash = (hash ^ address) * 0x9e3779b97f4a7c15;
  hash ^= hash >> 32;
  return count < std::size(found);
}

const isa::Origin& CallSites::at(const Callers& callers, std::span<const int64_t> parameters) {
  std::lock_guard lock(mutex);
  const Entry*& known = byHash[callers.hash];
  if (!known) {
    Site site{};
    site.index = kFirstIndex + static_cast<int>(entries.size());
    site.operation = &findOperation("scalar");
    site.name = text(kNameStart, site.index, kNameEnd);
    site.parameters.assign(parameters.begin(), parameters.end());
    Entry& entry = entries.emplace_back(std::move(site));
    entry.callers.assign(callers.addresses().begin(), callers.addresses().end());
    known = &entry;
  }
  return known->origin;
}

int CallSites::end() const {
  std::lock_guard lock(mutex);
  return kFirstIndex + static_cast<int>(entries.size());
}

std::vector<uintptr_t> CallSites::callersOf(int index) const {
  std::lock_guard lock(mutex);
  size_t position = index - kFirstIndex;
  return position < entries.size() ? entries[position].callers : std::vector<uintptr_t>();
}

} // namespace tilenpu::ascendc
