#include "checker/race_report.h"

namespace tilenpu {
namespace {

std::string whoDid(const Launch& launch, const Access& access) {
  std::string who = text("on pipe ", nameOf(access.lane.pipe), " of ",
                         launch.coreName(access.agent.block, access.lane.core));
  if (access.agent.program != kNoProgram)
    who += text(", program id ", launch.programId(access.agent.program));
  return who;
}

std::string adviceFor(const Access& earlier, const Access& later, bool ownedByBlock) {
  const char *from = nameOf(earlier.lane.pipe), *to = nameOf(later.lane.pipe);
  if (!earlier.agent.sharesClockWith(later.agent, ownedByBlock))
    return "programs run in any order: use atomics, or a lock that is released only after the "
           "first access has finished";
  if (earlier.lane.core != later.lane.core)
    return text("order them with sync_block_set on <PIPE_", from,
                "> after the first, and sync_block_wait before the second");
  if (earlier.lane.pipe == later.lane.pipe)
    return text("order them with pipe_barrier[<PIPE_", from, ">] between the two");
  std::string flag = text("[<PIPE_", from, ">, <PIPE_", to, ">, ...]");
  return text("order them with set_flag", flag, " after the first, and wait_flag", flag,
              " before the second");
}

} // namespace

Fault describeRace(const Launch& launch, const Access& earlier, const Access& later,
                   const std::string& memory, Range bytes, bool ownedByBlock) {
  std::string message =
      text(nounFor(later.role), " after ", nounFor(earlier.role), " of bytes [", bytes.begin, ", ",
           bytes.end, ") of ", memory, ": '", later.site->name, "' ", whoDid(launch, later));
  Note other{earlier.site, text("nothing orders it after the ", nounFor(earlier.role), " by '",
                                earlier.site->name, "' ", whoDid(launch, earlier))};
  return {FaultKind::Race,
          message,
          {other, {nullptr, adviceFor(earlier, later, ownedByBlock)}},
          later.site};
}

} // namespace tilenpu
