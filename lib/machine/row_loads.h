// A gather is a short load for each row. These are its fast path, for launches that nobody watches.
#pragma once

#include "data/view.h"

#include <optional>

namespace tilenpu {

struct Site;

/// What a site that loads one contiguous row from GM to the core's own UB has to be told.
struct RowLoad {
  static constexpr int kMostWords = 16;

  /// One of the site's words.
  struct Field {
    int64_t fixed;
    int position; ///< Among the dynamic words, or -1.

    int64_t of(const int64_t* words) const { return position < 0 ? fixed : words[position]; }
  };

  Field region, fromAddress, fromOffset, toAddress, toOffset, length;
  int64_t elementBytes;
  int words; ///< How many are dynamic.

  static std::optional<RowLoad> of(const Site& site);
};

/// Copies that are made a few rows late, so that the host fetches several sources at once. Whatever
/// could tell the difference calls `finish` first.
class LateCopies {
public:
  static constexpr int64_t kLongest = 2048; ///< In bytes. The host streams longer rows by itself.

  void add(std::byte* to, const std::byte* from, int64_t bytes);

  void finish() {
    if (count > 0)
      finishAll();
  }

  bool mayWrite(const std::byte* byte) const { return count > 0 && lowest <= byte && byte < end; }
  void forget() { count = 0; }

private:
  static constexpr uint64_t kLag = 8;

  struct Copy {
    std::byte* to;
    const std::byte* from;
    int64_t bytes;
  };

  void finishAll();

  Copy ring[kLag];
  uint64_t count = 0; ///< Since the last `finish`.
  const std::byte *lowest, *end;
};

} // namespace tilenpu
