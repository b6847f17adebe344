// Global memory: the host's own arrays, and the bounds of each.
#pragma once

#include "machine/stand_ins.h"

namespace tilenpu {

/// An array that the kernel can reach.
struct Region {
  enum class Kind {
    Array,
    ReadOnly,
    Workspace,
    Address, ///< An argument that was given as an integer. It has no storage of its own.
    // Where a pointer to another rank leads if there is no such place.
    NoSuchRank,
    NotSymmetric,
  };

  std::string name;
  uintptr_t pointer; ///< What the kernel was given.
  Range storage;     ///< The bytes that it may touch, counted from `pointer`.
  Kind kind;
  /// For the checker, if some of the storage has never been written: as many bytes, set where so.
  std::byte* unwritten = nullptr;
  int64_t firstPeer = -1; ///< If it is symmetric, the region of its copy on rank 0.

  bool isWorkspace() const { return kind == Kind::Workspace; }

  /// The host's addresses of `bytes`, which are counted from `pointer`.
  Range onHost(Range bytes) const {
    auto start = static_cast<int64_t>(pointer);
    return {start + bytes.begin, start + bytes.end};
  }
};

inline bool contains(Range outer, Range inner) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}

struct GlobalMemory {
  /// The kernel's arrays in order, then whatever else integer addresses may reach.
  std::vector<Region> regions;
  StandIns* standIns = nullptr; ///< While the launch keeps going.
  int64_t nowhere = -1;         ///< On a node, the regions NoSuchRank and NotSymmetric.

  /// Sets the base of a GM operand, and its region if that was unknown. Throws a Fault if the
  /// operand is not wholly inside, and can have no stand-in.
  void bind(Operand& operand, const Site& site) const;

private:
  void findRegion(Operand& operand, const Site& site) const;
};

/// "reads" or "writes".
const char* verbFor(Role role);

} // namespace tilenpu
