// The hooks through which the checker watches a launch.
#pragma once

#include "machine/cross_core.h"
#include "machine/instruction.h"
#include "node/channels.h"

namespace tilenpu {

struct Block;
class Buffer;

/// Each hook is called on the host thread of its block, and may throw a Fault.
/// Without an observer, each hook costs one test of a pointer.
class Observer {
public:
  virtual ~Observer() = default;

  virtual void blockStarted(Block& block) = 0;
  virtual void blockFinished(Block& block) = 0;
  /// The core has changed to another program of a folded grid, or has left the last one.
  virtual void programChanged(Core& core, int64_t previous) = 0;
  virtual void coreFinished(Core& core) = 0;

  /// The scalar unit has issued `instruction`, which runs now unless it `wasHeld`.
  virtual void issued(Core& core, const Instruction& instruction) = 0;
  /// Its turn on its pipe has come.
  virtual void started(Core& core, const Instruction& instruction) = 0;
  /// These two surround its effect on memory, if it has one. Its operands are in bounds.
  virtual void executing(Core& core, const Instruction& instruction) = 0;
  virtual void executed(Core& core, const Instruction& instruction) = 0;
  /// It has set or taken a cross-core flag.
  virtual void signalled(Core& core, const Instruction& instruction, Signal signal) = 0;

  /// The scalar unit is about to access one element. To write, `element` has the new bits and says
  /// if they are uninitialised. Returns whether the element was uninitialised.
  virtual bool accessing(Core& core, const Site& site, const Operand& element) = 0;
  /// On a node, it changes a signal or leaves it as it is. The caller holds the board's lock.
  virtual void notifying(Core& core, const Operand& element, node::Change change) = 0;
  /// It has read an element that another rank may have signalled through. With that lock too.
  virtual void polled(Core& core, const Operand& element) = 0;
  /// These two surround its wait at the barrier of all ranks with this number.
  virtual void reachedBarrier(Core& core, int64_t step) = 0;
  virtual void passedBarrier(Core& core, int64_t step) = 0;
  /// The function that `call` runs is about to access `operand`, which is bound, at its own `site`.
  virtual void touching(Core& core, const Instruction& call, const Site& site,
                        const Operand& operand) = 0;
  /// For a function to keep up to date: what stands for the `base` of a bound operand in memory
  /// whose bits are set where it is uninitialised. Null for an argument that is all written.
  virtual std::byte* shadowOf(Core& core, const Operand& operand) = 0;
  virtual Buffer& shadowOfUb(Core& core) = 0;
  /// A function has read uninitialised bits at `site`.
  virtual void readUndefined(Core& core, const Site& site) = 0;
  /// An uninitialised scalar has reached the branch or the address at `site`.
  virtual void usedUndefined(Core& core, const Site& site) = 0;
};

} // namespace tilenpu
