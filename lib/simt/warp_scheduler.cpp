#include "simt/warp_scheduler.h"

#include "machine/core.h"
#include "simt/races.h"

namespace tilenpu::simt {
namespace {

using State = Group::State;

/// After this many turns of a `while` loop, the block looks at whether it is getting anywhere.
constexpr int kRetriesPerLook = 64;
constexpr int kRetriesBeforeSplit = 64 * kRetriesPerLook;

/// Gives the groups of a call their turns.
class WarpScheduler {
public:
  WarpScheduler(Context& context, std::vector<Group>& groups) : context(context), groups(groups) {}

  void run() {
    for (;;) {
      for (Group& group : groups) {
        if (group.state == State::Ready || group.state == State::Retrying)
          group.run();
      }
      if (const Group* retrying = find(State::Retrying))
        retry(*retrying);
      else if (find(State::AtBarrier))
        passBarrier();
      else
        return;
    }
  }

private:
  const Group* find(State state) const {
    auto found = std::ranges::find(groups, state, &Group::state);
    return found == groups.end() ? nullptr : &*found;
  }

  /// Lets the warps that a branch has left idle go on. Returns whether that changed anything.
  bool split() {
    if (groups.size() > 1 || context.program.warps() == 1 || groups[0].isWhole())
      return false;
    Group all = std::move(groups[0]);
    groups.clear();
    for (int warp = 0; warp < context.program.warps(); ++warp)
      groups.push_back(all.splitOff(warp));
    return true;
  }

  Mask threadsIn(State state) const {
    Mask found;
    for (const Group& group : groups)
      found = group.state == state ? found | group.active : found;
    return found;
  }

  uint64_t fingerprint() const {
    uint64_t hash = 0;
    for (const Group& group : groups)
      hash = hash * 31 + group.fingerprint();
    return hash;
  }

  void passBarrier() {
    if (split())
      return;
    Mask arrived = threadsIn(State::AtBarrier);
    if (Mask absent = Mask(0, context.program.threads).without(arrived); !absent.empty())
      throw Fault{FaultKind::Deadlock,
                  text("the barrier is never reached by ", absent.name(), " of '",
                       context.program.name, "'"),
                  {{nullptr, text("it holds ", arrived.name(), " for ever")}},
                  find(State::AtBarrier)->lastStep().site};
    for (Group& group : groups)
      group.state = State::Ready;
    if (context.tally)
      context.tally->add(Work::Barrier);
    if (context.races)
      context.races->passBarrier();
  }

  /// A block that has come back to the same state, and changed nothing, waits for another core.
  void retry(const Group& retrying) {
    if (++retries % kRetriesPerLook != 0)
      return;
    uint64_t state = std::exchange(context.changedMemory, false) ? retries : fingerprint();
    bool isStuck = std::exchange(lastState, state) == state;
    // Split groups are slow, so a loop that is still counting gets the benefit of the doubt.
    if ((isStuck || retries % kRetriesBeforeSplit == 0) && split())
      return;
    const Site* loop = retrying.lastStep().site;
    if (std::exchange(context.readGlobalMemory, false)) {
      context.core.spin.loop = loop;
      context.core.suspend(isStuck ? Core::State::Stuck : Core::State::Spinning);
    } else if (isStuck) {
      throw Fault{FaultKind::Deadlock,
                  text("the loop never ends in ", threadsIn(State::Retrying).name(), " of '",
                       context.program.name, "': no running thread changes what it waits for"),
                  {{nullptr, "the threads of one warp take the sides of a branch in turn, so "
                             "they cannot wait for each other"}},
                  loop};
    }
  }

  Context& context;
  std::vector<Group>& groups;
  int64_t retries = 0;
  uint64_t lastState = 0;
};

} // namespace

void runToEnd(std::vector<Group>& groups) { WarpScheduler(*groups[0].context, groups).run(); }

} // namespace tilenpu::simt
