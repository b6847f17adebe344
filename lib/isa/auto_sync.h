// The flags and barriers that the vendor's C++ compiler adds to a vector core's code: between
// dependent vector instructions, and between the scalar unit and each other pipe. It goes by
// aliasing. This goes by the addresses, so it adds no more than the compiler would.
#pragma once

#include "machine/instruction.h"

namespace tilenpu::isa {

class AutoSync {
public:
  // Each may issue what the access, or the record, has to wait for.
  void beforeAccess(const Operand& element);
  /// Unless it `isExact`, it may touch any part of UB.
  void beforeRecord(const Instruction& record, bool isExact);

  void flagSet(Pipe from, Pipe to);
  void flagTaken(Pipe from, Pipe to);
  void barrierPassed(Pipe pipe);

private:
  /// In GM, the host's addresses, which are far above those of UB.
  struct Use {
    Range bytes;
    bool writes;

    static Use of(const Operand& operand);
  };

  /// What one pipe has done, and another has not waited for.
  class Uses {
  public:
    void add(Use use);
    /// With any of the first `earlier`.
    bool conflicts(Use use, int earlier) const;
    bool conflicts(Use use) const { return conflicts(use, count); }
    void clear() { count = 0; }

    int count = 0;
    bool isSignalled = false; ///< A flag has been set since the last of them.

  private:
    Use uses[32];
  };

  Uses vector;           ///< For pipe V itself.
  int earlierVector = 0; ///< How many of those are not of the present instruction.
  Uses ofPipe[kPipes];   ///< For the scalar unit.
  Uses stores[kPipes];   ///< Of the scalar unit, for each pipe.
};

} // namespace tilenpu::isa
