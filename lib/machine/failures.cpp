// How a core records a fault, and says where it happened.
#include "machine/core.h"
#include "machine/fault.h"
#include "machine/kernel.h"
#include "machine/launch.h"

#include <algorithm>
#include <tuple>

namespace tilenpu {

void Core::recordFailure(const Site* site, int64_t inProgram) {
  if (failure)
    return;
  try {
    throw;
  } catch (Fault& fault) {
    attribute(fault, site, inProgram);
    failure = std::make_exception_ptr(fault);
  } catch (...) {
    failure = std::current_exception();
  }
}

void Core::attribute(Fault& fault, const Site* site, int64_t inProgram) const {
  fault.site = fault.site ? fault.site : site;
  fault.core = name();
  fault.block = block->index;
  if (inProgram != kNoProgram && fault.kind != FaultKind::Race)
    fault.message += text(" (program id ", launch->programId(inProgram), ")");
}

void reportFault(Fault fault) {
  Core& core = Core::current();
  if (!core.launch->keepsGoing)
    throw fault;
  if (fault.core.empty())
    core.attribute(fault, core.blamedSite, core.blamedProgram);
  auto identity = [](const Fault& each) {
    const Site* other = each.notes.empty() ? nullptr : each.notes[0].site;
    return std::tuple(each.kind, each.site ? each.site->index : -1, other ? other->index : -1,
                      each.notes.empty() ? Place{} : each.notes[0].place);
  };
  std::vector<Fault>& faults = core.launch->faults;
  if (std::ranges::find(faults, identity(fault), identity) == faults.end())
    faults.push_back(std::move(fault));
}

} // namespace tilenpu
