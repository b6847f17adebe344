#include "machine/stand_ins.h"

#include <cstring>

namespace tilenpu {
namespace {

constexpr int64_t kLargest = int64_t{1} << 30;

} // namespace

bool StandIns::provide(Operand& operand, std::byte* host, Range storage) {
  Range span = operand.span();
  if (span.size() <= int64_t{sizeof elements[0]} && (span & storage).empty()) {
    int64_t& element = elements[writes(operand.role)] = 0;
    operand.base = reinterpret_cast<std::byte*>(&element) - span.begin + operand.address;
    return true;
  }
  std::unique_ptr<std::byte, Free> bytes(
      static_cast<std::byte*>(span.size() <= kLargest ? std::calloc(span.size(), 1) : nullptr));
  if (!bytes)
    return false;
  forEachRunInside(operand, storage, [&](Range run) {
    std::memcpy(bytes.get() + (run.begin - span.begin), host + run.begin, run.size());
  });
  operand.base = bytes.get() - span.begin + operand.address;
  inUse.push_back({operand, host, storage, std::move(bytes)});
  return true;
}

void StandIns::settle() {
  for (const StandIn& each : inUse) {
    if (!writes(each.operand.role))
      continue;
    forEachRunInside(each.operand, each.storage, [&](Range run) {
      std::memcpy(each.host + run.begin, each.operand.base + (run.begin - each.operand.address),
                  run.size());
    });
  }
  inUse.clear();
}

} // namespace tilenpu
