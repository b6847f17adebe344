#include "ascendc/code.h"

#include "ascendc/run.h"
#include "machine/global_memory.h"

#include <algorithm>
#include <dlfcn.h>
#include <stdexcept>

namespace tilenpu::ascendc {

Code::Code(const std::vector<std::string>& paths) {
  Guard::install();
  for (const std::string& path : paths) {
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      throw std::runtime_error(dlerror());
    // It takes the table, and says where it lies.
    auto connect = reinterpret_cast<void (*)(const Interface*, int64_t*, int64_t*)>(
        dlsym(handle, "tilenpu_connect"));
    if (!connect)
      throw std::runtime_error(dlerror());
    Range image;
    connect(&interface(), &image.begin, &image.end);
    libraries.push_back({handle, image});
  }
}

uintptr_t Code::addressOf(size_t library, const std::string& symbol) const {
  return reinterpret_cast<uintptr_t>(dlsym(libraries.at(library).handle, symbol.c_str()));
}

bool Code::owns(Range bytes) const {
  return std::ranges::any_of(libraries,
                             [&](const Library& each) { return contains(each.image, bytes); });
}

std::set<Code::Caller> Code::allCallers() const {
  std::set<Caller> all;
  for (int site = CallSites::kFirstIndex, end = sites.end(); site < end; ++site)
    std::ranges::copy(callersOf(site), std::inserter(all, all.end()));
  return all;
}

std::vector<Code::Caller> Code::callersOf(int site) const {
  std::vector<Caller> callers;
  for (int64_t address : sites.callersOf(site)) {
    for (size_t i = 0; i < libraries.size(); ++i) {
      // A return address is that of the instruction after the call.
      if (contains(libraries[i].image, {address - 1, address}))
        callers.emplace_back(i, address - 1 - libraries[i].image.begin);
    }
  }
  return callers;
}

Kernel Code::kernel(bool hasCube, int subBlocks, bool drawsTickets) {
  Kernel made;
  made.code = shared_from_this();
  made.cube = hasCube ? Run::enter : nullptr;
  made.vector = subBlocks > 0 ? Run::enter : nullptr;
  made.subBlocks = std::max(subBlocks, 1);
  // Nothing is known of what it will do, so the checker and the timing model expect anything.
  for (Role role : {Role::Atomic, Role::Poll})
    made.addSite("", "scalar", Pipe::S, {{role, Type::U8, Space::GM, {kAnyRegion}}}, {}, "");
  if (drawsTickets)
    made.addSite("", "ticket", Pipe::S, {}, {static_cast<int64_t>(Ticket::Drawing)}, "");
  return made;
}

} // namespace tilenpu::ascendc
