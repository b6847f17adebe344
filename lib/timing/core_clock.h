// Replays the events of one core: when each is issued, starts and ends.
#pragma once

#include "timing/estimate.h"

namespace tilenpu {

/// What the cores of a replay share.
struct Shared {
  const Costs& costs;
  Trace& trace;
  MemorySystem memory;
  Estimate estimate;

  /// A pipe whose next instruction reaches GM, and must wait for all that start before it.
  struct Request {
    double time;
    Track track;
  };
  std::vector<Request> requests = {};
  /// Whether a meeting of the block, or of the grid, has been completed.
  bool blockMet = false;
  bool gridMet = false;

  bool hasRoomFor(Track track) { return track.core < estimate.shownCores && timelineHasRoom(); }
  bool timelineHasRoom();
};

/// A core runs ahead as far as its times follow from what is known, which is up to a transfer or
/// a wait for another core on each pipe.
class CoreClock {
public:
  CoreClock(Shared& shared, int16_t index) : shared(shared), costs(shared.costs), index(index) {}

  void start(const Stream& stream, std::vector<Meeting>& meetings, double time);
  void advance();
  /// Carries out the transfer that `pipe` has requested, and lets the pipe go on.
  void transfer(Pipe pipe);
  /// The machine's queues and L0 have no limit, so it can finish what would stall here for good.
  /// This lifts the limits and, if that was done before, passes the waits that hold the core.
  void unstick();

  bool isDone() const { return next == end; }
  double time() const { return scalarTime; }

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
    void push(Queued instruction, int64_t depth);
    void pop(double time) { ring[departed++ & mask].time = time; }

  private:
    std::vector<Queued> ring;
    int64_t mask = -1, entered = 0, departed = 0;
  };

  struct PipeState {
    Queue queue;
    double free = 0;    ///< When it can start another instruction.
    double drained = 0; ///< When all that it has started have finished.
  };

  struct RaisedFlag {
    int64_t flag;
    Pipe from;
    double time;
  };

  const Step& stepOf(const Event& event) const { return (*stream->steps)[event.step]; }
  PipeState& stateOf(Pipe pipe) { return pipes[static_cast<int>(pipe)]; }
  bool issueNext();
  bool runOnScalarPipe(const Event& event, double time);
  bool drain(Pipe pipe);
  bool run(const Event& event, Pipe pipe, double start);
  bool takeFlag(int64_t flag, const Step& step, Pipe pipe, double& time);
  bool await(const Event& event, Pipe pipe, double& time);
  void arrive(const Event& event, Pipe pipe, double time);
  void occupy(const Step& step, double start, double free, double latency);
  void endScalarSpan(int32_t site, double time);

  Shared& shared;
  const Costs& costs;
  int16_t index;
  const Stream* stream = nullptr;
  std::vector<Meeting>* meetings = nullptr;
  const Event *next = nullptr, *end = nullptr;
  double scalarTime = 0;
  double scalarSpanBegin = 0;
  PipeState pipes[kPipes];
  /// A bit for each pipe whose next instruction waits for a flag, and so is worth another try.
  unsigned waiting = 0;
  std::vector<RaisedFlag> raised;
  bool isUnlimited = false;
  bool passesWaits = false;
};

} // namespace tilenpu
