// What the machine throws when a kernel does something that the chip does not allow.
#pragma once

#include "data/types.h"

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace tilenpu {

struct Site;

enum class FaultKind {
  OutOfBounds,
  Deadlock,
  Assertion,
  Race,
  Uninitialized,
  Misaligned,
  FlagMisuse
};

/// A site of a launch on any rank of a node.
struct Place {
  int64_t source = -1; ///< Where the lines of its kernel are published, if anywhere.
  int32_t site = 0;

  bool operator==(const Place&) const = default;
};

struct Note {
  const Site* site; ///< Null for advice that has no source line.
  std::string message;
  Place place = {}; ///< In place of a site.
};

struct Fault {
  FaultKind kind;
  std::string message;
  std::vector<Note> notes = {};
  // The core that was running fills in what the thrower leaves out.
  const Site* site = nullptr;
  std::string core = {};
  int64_t block = -1;
  Place place = {}; ///< In place of a site.
};

/// For a fault after which the running core could go on. It does if the launch `keepsGoing`.
/// Otherwise this throws.
void reportFault(Fault fault);

/// The same, for a check that throws and has no other effect.
template <typename Check>
void reportIfThrown(Check&& check) {
  try {
    check();
  } catch (Fault& fault) {
    reportFault(std::move(fault));
  }
}

void append(std::string& text, std::string_view part);
void append(std::string& text, int64_t part);

/// Strings and integers, joined.
template <typename... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  (append(result, parts), ...);
  return result;
}

} // namespace tilenpu
