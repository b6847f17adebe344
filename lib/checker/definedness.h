// Which bits are uninitialised. Each on-chip buffer, and the workspace, has a shadow of its own
// size in which those bits are set.
#pragma once

#include "checker/undo_log.h"
#include "machine/core.h"
#include "machine/launch.h"

namespace tilenpu {

/// The shadow of GM. An argument has one only if some of it has never been written.
class GlobalShadow {
public:
  GlobalShadow(const GlobalMemory& memory, bool isTrial);
  /// What stands for the region's pointer.
  std::byte* of(int64_t region) { return starts[region]; }
  /// Gives the arguments the shadows that they had before a trial.
  void undo() const { before.restore(); }

private:
  std::vector<std::byte*> starts;
  std::vector<std::vector<std::byte>> workspaces;
  UndoLog before;
};

/// Follows uninitialised bits through one core's instructions, and reports when they reach an
/// argument, an address or a branch.
class Definedness {
public:
  /// `newPeers` are those of the cores of the block, by position.
  void reset(Core& newCore, GlobalShadow& newGlobal, std::span<Definedness* const> newPeers);
  void noteOrigin(const Site& site) { origin = origin ? origin : &site; }
  Buffer& shadowOf(Space space) { return shadows[static_cast<int>(space)]; }
  void forgetOrigin() { origin = nullptr; }

  /// Runs before `instruction` does.
  void propagate(const Instruction& instruction);
  /// Makes its inputs uninitialised, unless the output is there.
  void spoilInputs(const Instruction& instruction);
  /// For a scalar access. Returns whether the element was uninitialised.
  bool access(const Site& site, const Operand& element);
  void reportUse(const Site& site) const;

  /// What stands for the `base` of an operand in memory. Null if it has no shadow.
  std::byte* shadowOf(const Operand& operand);

private:
  /// Points `shadow`, a copy of an operand, at the shadow. False if there is none.
  bool redirect(Operand& shadow);
  bool isArgument(const Operand& operand) const {
    return operand.space == Space::GM &&
           !core->launch->memory.regions[operand.region].isWorkspace();
  }
  bool isUndefined(const Operand& operand);
  void mark(const Operand& operand, bool undefined);
  void propagateLanes(const Instruction& instruction);
  void requireDefined(const Site& site, const Operand& argument, const View& shadow) const;
  void report(const Site& site, std::string message) const;

  Core* core;
  GlobalShadow* global;
  std::vector<Definedness*> peers;
  Buffer shadows[kOnChipSpaces];
  const Site* origin; ///< The first site of this program that read uninitialised bits.
};

} // namespace tilenpu
