#include "machine/instruction.h"

#include "data/bytes.h"

#include <cstring>

namespace tilenpu {

void Site::precompute() {
  blanks.resize(operands.size());
  hasPlainShapes = true;
  Operand* blank = blanks.data();
  for (const OperandSite& described : operands) {
    const int64_t* word = described.words.data();
    auto take = [&](int64_t& field) {
      if ((field = *word++) == kDynamic)
        dynamicWords.push_back(reinterpret_cast<std::byte*>(&field) -
                               reinterpret_cast<std::byte*>(blanks.data()));
    };
    blank->role = described.role;
    blank->type = described.type;
    blank->space = described.space;
    if (described.space == Space::Immediate) {
      take(blank->bits), take(blank->undefined);
    } else {
      take(blank->region), take(blank->address), take(blank->offset);
      blank->rank = static_cast<int>(described.words.size() - 3) / 2;
    }
    auto isModest = [](int64_t value) { return value >= 0 && value < 1 << 24; };
    int64_t count = 1;
    for (Axis& axis : std::span(blank->axes, blank->rank)) {
      take(axis.size), take(axis.stride);
      count *= axis.size;
      hasPlainShapes &=
          count > 0 && isModest(axis.size) && isModest(count) && isModest(axis.stride);
    }
    ++blank;
  }
  rowLoad = RowLoad::of(*this);
}

TILENPU_WIDE static void copyBlanks(Operand* to, std::span<const Operand> blanks) {
  constexpr int kLowRank = 4,
                kLowRankBytes = sizeof(Operand) - (kMaxRank - kLowRank) * sizeof(Axis);
  static_assert(kLowRankBytes == 2 * sizeof(CacheLine));
  for (const Operand& blank : blanks) {
    if (blank.rank <= kLowRank)
      copyFixed<kLowRankBytes>(reinterpret_cast<std::byte*>(to++),
                               reinterpret_cast<const std::byte*>(&blank));
    else
      *to++ = blank;
  }
}

void Instruction::decode(const Site& from, va_list& words) {
  site = &from;
  wasHeld = continues = false;
  if (!from.blanks.empty())
    copyBlanks(slots, from.blanks);
  for (uint16_t at : from.dynamicWords) {
    int64_t word = va_arg(words, int64_t);
    std::memcpy(reinterpret_cast<std::byte*>(slots) + at, &word, sizeof word);
  }
  if (from.function)
    return;
  int64_t* parameter = parameters;
  for (int64_t word : from.parameters)
    *parameter++ = word == kDynamic ? va_arg(words, int64_t) : word;
}

} // namespace tilenpu
