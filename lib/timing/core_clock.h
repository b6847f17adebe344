// Replays the events of one core: when each is issued, starts and ends.
#pragma once

#include "machine/core.h"
#include "timing/estimate.h"

namespace tilenpu {

/// What the cores of a replay share.
struct Shared {
  const Costs& costs;
  Trace& trace;
  MemorySystem memory;
  Estimate estimate;
  Signals* signals;

  /// A core that would reach GM later than this waits for the others to catch up.
  double horizon = 0;
  /// Whether a meeting of the block, or of the grid, has been completed.
  bool blockMet = false;
  bool gridMet = false;
  /// The core that holds the ticket lock, if any, and when the last one gave it back.
  std::optional<int16_t> lockHolder = {};
  double lockFreed = 0;
};

/// A core is replayed in program order. Only an instruction whose flag has yet to be set is queued,
/// with those behind it on its pipe.
class CoreClock {
public:
  CoreClock(Shared& shared, int16_t index);

  void start(const Stream& stream, std::vector<Meeting>& meetings, double time);
  /// Goes on until it is done, waits for another core, or has reached the horizon.
  void advance();
  /// The machine's queues and L0 have no limit, so it can finish what would stall here for good.
  /// This lifts the limits and, if that was done before, passes the waits that hold the core.
  void unstick();

  bool isDone() const { return next == end; }
  double time() const { return scalarTime; }
  /// When the transfer starts that it has stopped at, if the horizon stopped it.
  std::optional<double> parkedAt() const { return parked; }

private:
  struct Queued {
    const Event* event;
    double time; ///< Of its issue, and then of its start.
  };

  /// The instructions that a pipe has yet to start, and when those before them did.
  class Queue {
  public:
    int64_t size() const { return entered - departed; }
    const Queued& front() const { return ring[departed & mask]; }
    /// When one more fits, in a queue of this `depth`.
    double roomAt(int64_t depth) const {
      return entered < depth ? 0 : ring[(entered - depth) & mask].time;
    }
    void reserve(int64_t room);
    void push(Queued instruction);
    void pop(double time) { ring[departed++ & mask].time = time; }
    /// Of an instruction that finds it empty, and starts at that time.
    void pass(double time) { ring[entered++ & mask].time = time, ++departed; }

  private:
    std::vector<Queued> ring;
    int64_t mask = -1, entered = 0, departed = 0;
  };

  struct PipeState {
    Queue queue;
    double free = 0;    ///< When it can start another instruction.
    double drained = 0; ///< When all that it has started have finished.
  };

  struct FlagState {
    double time = 0; ///< Of its last set.
    int32_t count = 0;
    Pipe from = Pipe::S;
  };

  /// When the halves of L0A and L0B were last filled, or last freed.
  struct Halves {
    int64_t count = 0;
    double times[2] = {};
  };

  /// A transfer takes its turns at the bandwidth a part at a time, as the cores do on the chip.
  struct Progress {
    Demand demand;
    int64_t partsLeft = 0;
    double share;
    double cycles; ///< Of a part that has the bandwidth to itself.
    double time;   ///< When its next part starts.
  };

  const Step& stepOf(const Event& event) const { return steps[event.step]; }
  PipeState& stateOf(Pipe pipe) { return pipes[static_cast<int>(pipe)]; }
  bool isShown(int16_t core) const { return core < shared.estimate.shownCores; }
  bool issueNext();
  bool issueTo(PipeState& state, const Step& step, double time);
  bool joinAllPipes(double time);
  void drain(Pipe pipe);
  bool run(const Event& event, const Step& step, double start);
  bool runProduct(const Step& step, double start);
  bool transfer(const Event& event, const Step& step, double start, Progress& progress,
                double horizon);
  bool takeFlag(int64_t flag, const Step& step, double& time);
  bool await(const Event& event, Pipe pipe, double& time);
  bool takeLock(double& time);
  void arrive(const Event& event, Pipe pipe, double time);
  void occupy(const Step& step, double start, double free, double latency,
              bool crossesLink = false);
  void show(const Span& span);
  void show(const Arrow& arrow);
  bool timelineHasRoom();

  Shared& shared;
  const Costs& costs;
  const int16_t index;
  PipeUse* const uses;
  SiteUse* const sites;
  const bool isOnTimeline;

  const Stream* stream = nullptr;
  const Step* steps = nullptr;
  std::vector<Meeting>* meetings = nullptr;
  const Event *next = nullptr, *end = nullptr;
  double scalarTime = 0;
  double scalarSpanBegin = 0;
  /// A bit for each pipe that has a queue.
  unsigned waiting = 0;
  /// Whether anything has happened that a queue may be waiting for.
  bool hasRaised = false;
  bool isUnlimited = false;
  bool passesWaits = false;
  std::optional<double> parked;
  Progress underWay; ///< Of `next`.
  PipeState pipes[kPipes];
  Halves staged, multiplied;
  int64_t raisedFlags = 0;
  FlagState flags[Flag::kCount];
};

} // namespace tilenpu
