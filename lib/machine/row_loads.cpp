#include "machine/row_loads.h"

#include "data/bytes.h"
#include "machine/instruction.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace tilenpu {
namespace {

enum Word { kRegion, kAddress, kOffset, kFirstAxis };

/// Whether all its axes but the last have one element, and the last is contiguous.
bool isRow(const OperandSite& operand) {
  const std::vector<int64_t>& words = operand.words;
  for (size_t size = kFirstAxis; size + 2 < words.size(); size += 2) {
    if (words[size] != 1)
      return false;
  }
  return words.size() > kFirstAxis && words.back() == 1 && operand.type != Type::I1;
}

} // namespace

std::optional<RowLoad> RowLoad::of(const Site& site) {
  if (site.operation->name != std::string_view("load") || site.outputs != 1 ||
      std::ssize(site.operands) != site.inputs + 1 || site.dynamicWords.size() > kMostWords ||
      std::ranges::any_of(site.parameters, [](int64_t padding) { return padding != 0; }))
    return std::nullopt;
  const OperandSite &from = site.operands.front(), &to = site.operands.back();
  bool isOwn = to.words[kRegion] == 0 || to.words[kRegion] == kAnyRegion;
  if (from.space != Space::GM || to.space != Space::UB || !isOwn || !isRow(from) || !isRow(to) ||
      from.words.size() != to.words.size() || from.type != to.type)
    return std::nullopt;
  int count = static_cast<int>(site.dynamicWords.size());
  auto field = [](const OperandSite& operand, size_t word, int first) {
    auto earlier = std::count(operand.words.begin(), operand.words.begin() + word, kDynamic);
    int64_t value = operand.words[word];
    return Field{value, value == kDynamic ? first + static_cast<int>(earlier) : -1};
  };
  int beforeLast = count - static_cast<int>(std::ranges::count(to.words, kDynamic));
  return RowLoad{.region = field(from, kRegion, 0),
                 .fromAddress = field(from, kAddress, 0),
                 .fromOffset = field(from, kOffset, 0),
                 .toAddress = field(to, kAddress, beforeLast),
                 .toOffset = field(to, kOffset, beforeLast),
                 .length = field(from, from.words.size() - 2, 0),
                 .elementBytes = width(from.type),
                 .words = count};
}

void LateCopies::add(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t line = 0; line < bytes; line += sizeof(CacheLine))
    __builtin_prefetch(from + line);
  __builtin_prefetch(from + bytes - 1);
  Copy& oldest = ring[count % kLag];
  if (count >= kLag)
    std::memcpy(oldest.to, oldest.from, oldest.bytes);
  oldest = {to, from, bytes};
  lowest = count == 0 ? to : std::min<const std::byte*>(lowest, to);
  end = count == 0 ? to + bytes : std::max<const std::byte*>(end, to + bytes);
  ++count;
}

void LateCopies::finishAll() {
  for (uint64_t next = count - std::min(count, kLag); next < count; ++next) {
    const Copy& copy = ring[next % kLag];
    std::memcpy(copy.to, copy.from, copy.bytes);
  }
  count = 0;
}

} // namespace tilenpu
