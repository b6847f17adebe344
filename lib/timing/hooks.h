// The hooks through which the timing model follows one core.
#pragma once

#include "machine/cross_core.h"
#include "timing/tally.h"

namespace tilenpu {

/// How far a signal goes.
enum class Reach { OwnChip, OtherChip, AllChips };

/// They are called on the core's own host thread, so a timed launch still uses all of them.
class TimingHooks {
public:
  virtual ~TimingHooks() = default;

  /// The scalar unit has issued `instruction`. Returns its ticket, for the hooks that follow.
  virtual int64_t issued(const Instruction& instruction) = 0;
  /// It has had its effect on memory. An instruction with an empty operand never has.
  virtual void executed(const Instruction& instruction) = 0;
  /// It has set or taken a cross-core flag.
  virtual void signalled(const Instruction& instruction, Signal signal) = 0;
  /// The scalar unit reads or writes one element.
  virtual void accessing(const Site& site, const Operand& element) = 0;
  /// The scalar unit sends the signal with this notice, or has waited for it.
  virtual void notified(const Site& site, int64_t notice, Reach reach) = 0;
  virtual void received(const Site& site, int64_t notice) = 0;
  /// The scalar unit starts the body of a function or a loop. The site counts its scalar ops.
  virtual void enteredBody(const Site& site) = 0;

  /// For the function that is being executed to add to.
  Tally tally;
};

} // namespace tilenpu
