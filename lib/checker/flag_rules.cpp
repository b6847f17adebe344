#include "checker/flag_rules.h"

#include <algorithm>

namespace tilenpu {
namespace {

void requireInRange(const char* what, int64_t id, int64_t count) {
  if (id < 0 || id >= count)
    reportFault({FaultKind::FlagMisuse,
                 text(what, " ", id, " is out of range: the chip has 0 to ", count - 1)});
}

} // namespace

void FlagRules::reset() {
  uses.clear();
  std::ranges::fill(places, 0);
}

void FlagRules::issue(const Core& core, const Instruction& instruction, const Chip& chip) {
  Control control = instruction.control();
  if (control == Control::SetCrossCore || control == Control::WaitCrossCore)
    requireInRange("cross-core flag", instruction.parameters[0],
                   chip.crossCoreIds * crossCoreIdCount(core, instruction) / kCrossCoreIds);
  if (control != Control::SetFlag && control != Control::WaitFlag)
    return;
  Flag flag = Flag::of(instruction);
  if (flag.internal)
    return;
  requireInRange("event id", flag.id, chip.eventIds);
  uint16_t& place = places[flag.index()];
  if (place == 0) {
    uses.push_back({flag, 0, false, nullptr});
    place = uses.size();
  }
  Use& use = uses[place - 1];
  bool sets = control == Control::SetFlag;
  if (sets && use.wasJustSet)
    reportFault({FaultKind::FlagMisuse,
                 text("flag ", flag.name(), " is set twice with no wait between"),
                 {{use.lastSet, "it was set here"}}});
  use.surplus += sets ? 1 : -1;
  use.wasJustSet = sets;
  if (sets)
    use.lastSet = instruction.site;
}

void FlagRules::finish() const {
  for (const Use& use : uses) {
    if (use.surplus > 0)
      reportFault({FaultKind::FlagMisuse,
                   text("flag ", use.flag.name(), " is left set when the kernel ends"),
                   {{nullptr, "it would release a wait in the next kernel"}},
                   use.lastSet});
  }
}

} // namespace tilenpu
