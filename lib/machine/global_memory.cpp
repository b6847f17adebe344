#include "machine/global_memory.h"

#include "machine/fault.h"

#include <cstdio>

namespace tilenpu {
namespace {

std::string hexadecimal(int64_t value) {
  char digits[24];
  std::snprintf(digits, sizeof digits, "0x%llx", static_cast<unsigned long long>(value));
  return digits;
}

/// Offsets are given in elements, as the kernel's author counts them.
[[gnu::noinline]] void strayOutside(Operand& operand, const Region& region, const Site& site,
                                    StandIns* standIns) {
  if (region.kind == Region::Kind::NoSuchRank)
    throw Fault{FaultKind::OutOfBounds, text("the node has no rank ", operand.address)};
  if (region.kind == Region::Kind::NotSymmetric)
    throw Fault{FaultKind::OutOfBounds,
                text("'", site.name, "' ", verbFor(operand.role),
                     " another rank's copy of an array that is not in symmetric memory")};
  int64_t element = width(operand.type);
  Range span = operand.span();
  int64_t first = span.begin / element;
  int64_t last = (span.end - element) / element;
  Range valid{region.storage.begin / element, region.storage.end / element};
  Fault fault{FaultKind::OutOfBounds,
              text("'", site.name, "' ", verbFor(operand.role), " ", region.name, " at ",
                   first == last ? text("offset ", first) : text("offsets ", first, " to ", last),
                   valid.empty() ? ", but it is empty"
                                 : text(", but its storage has offsets ", valid.begin, " to ",
                                        valid.end - 1))};
  bool canGoOn = region.kind == Region::Kind::Array ||
                 (region.kind == Region::Kind::ReadOnly && !writes(operand.role));
  if (!standIns || !canGoOn ||
      !standIns->provide(operand, reinterpret_cast<std::byte*>(region.pointer), region.storage))
    throw fault;
  fault.site = &site;
  reportFault(std::move(fault));
}

} // namespace

const char* verbFor(Role role) { return writes(role) ? "writes" : "reads"; }

void GlobalMemory::bind(Operand& operand, const Site& site) const {
  // An on-chip memref that was cast to GM brings along a region that means nothing here.
  if (static_cast<size_t>(operand.region) >= regions.size())
    operand.region = kAnyRegion;
  if (operand.region != kAnyRegion && regions[operand.region].kind == Region::Kind::Address) {
    operand.address += regions[operand.region].pointer;
    operand.region = kAnyRegion;
  }
  if (operand.region == kAnyRegion)
    findRegion(operand, site);
  const Region& region = regions[operand.region];
  if (!contains(region.storage, operand.span()))
    return strayOutside(operand, region, site, standIns);
  if (writes(operand.role) && region.kind == Region::Kind::ReadOnly)
    throw Fault{FaultKind::OutOfBounds,
                text("'", site.name, "' writes ", region.name, ", which is read-only")};
  operand.base = reinterpret_cast<std::byte*>(region.pointer + operand.address);
}

void GlobalMemory::findRegion(Operand& operand, const Site& site) const {
  Range span = operand.span();
  const Region* found = nullptr;
  for (const Region& region : regions) {
    bool better = !found || found->kind == Region::Kind::ReadOnly;
    if (better && contains(region.onHost(region.storage), span))
      found = &region;
  }
  if (!found)
    throw Fault{FaultKind::OutOfBounds,
                text("'", site.name, "' ", verbFor(operand.role), " ", span.size(),
                     " bytes at address ", hexadecimal(span.begin),
                     ", which is not in device memory"),
                {{nullptr, "device memory is the arguments and the live arrays that were "
                           "registered with tilenpu.asarray"}}};
  operand.region = found - regions.data();
  operand.address -= static_cast<int64_t>(found->pointer);
}

} // namespace tilenpu
