// Records a launch while it runs on any number of host threads.
#pragma once

#include "machine/launch.h"
#include "timing/estimate.h"
#include "timing/signals.h"

#include <deque>
#include <memory>

namespace tilenpu {

class CoreRecorder;

/// Numbers the meetings of a block, or of the grid.
class MeetingBook {
public:
  int64_t enter(Signal signal, bool arrives);

  std::vector<Meeting> meetings;

private:
  std::map<Signal, std::vector<int32_t>> numbers; ///< By counter, and then by step.
};

class Recording {
public:
  Recording(const Launch& launch, const Costs& costs, const Residence& residence,
            const std::function<void()>& poll);
  ~Recording();

  /// Whether what the cores execute can depend on how host threads interleave.
  bool needsOneThread() const;

  /// Hooks a recorder to each of the block's cores.
  void blockStarted(Block& block);
  void blockFinished(Block& block);

  /// Replays the launch, once every block has finished.
  Estimate finish();

  // For the recorders.
  Address addressOf(int64_t region, int64_t byte) const;
  bool isRemote(Address address) const { return arrays[address >> kArrayShift]->link >= 0; }
  int64_t enterGridMeeting(Signal signal, bool arrives);

  const Launch& launch;
  const Costs& costs;
  std::unique_ptr<Signals> signals; ///< Null unless the kernel communicates.

private:
  L2Cache& l2;
  std::vector<L2Cache::Array*> arrays;
  std::deque<L2Cache::Array> ownArrays; ///< Such as the workspace.
  std::mutex mutex;
  std::map<const Core*, std::unique_ptr<CoreRecorder>> recorders;
  std::vector<Address> regionAddresses;
  MeetingBook gridMeetings;
  Trace trace;
};

} // namespace tilenpu
