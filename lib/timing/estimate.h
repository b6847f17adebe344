// What the timing model says of a launch. Times are in core cycles.
#pragma once

#include "timing/memory_system.h"

namespace tilenpu {

/// A pipe of a core. Cores are numbered block slot by block slot, then by position in the block.
struct Track {
  int16_t core;
  Pipe pipe;
};

/// The time that one instruction, or one stretch of scalar code, took.
struct Span {
  Track track;
  int32_t site;
  double begin, end;
  Touches touches;
  bool crossesLink = false;
};

/// From the set of a flag to the end of the wait that took it.
struct Arrow {
  Track from, to;
  int32_t site; ///< Of the wait.
  double begin, end;
};

struct PipeUse {
  double busy = 0; ///< With at least one instruction under way.
  double work = 0; ///< What its instructions need when nothing holds them up.
  double operations = 0;
};

struct SiteUse {
  std::array<double, kPipes> busy = {};
};

/// Of spans and arrows, at about 50 bytes each.
constexpr int64_t kTimelineLimit = 20'000;

struct Estimate {
  double cycles = 0;
  double launchCycles = 0; ///< Before the first instruction.
  std::vector<std::string> coreNames;
  std::vector<std::array<PipeUse, kPipes>> cores;
  std::vector<SiteUse> sites;
  Traffic traffic;

  /// The timeline is of bounded size. It has the first cores, and is cut short if one is too much.
  int64_t shownCores = 0;
  bool isCutShort = false;
  std::vector<Span> spans;
  std::vector<Arrow> arrows;
};

class Signals;

/// Replays `trace` on a chip that runs `slots` blocks at once. Consumes its meetings.
/// `signals` is null unless the kernel communicates.
Estimate replay(Trace& trace, int64_t slots, L2Cache& l2, const Costs& costs, Signals* signals);

} // namespace tilenpu
