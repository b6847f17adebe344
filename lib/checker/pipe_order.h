// The clocks of one core's pipes, as flags and barriers advance them.
#pragma once

#include "checker/clock.h"
#include "machine/core.h"

namespace tilenpu {

class PipeOrder {
public:
  void reset(int corePosition, bool vectorPipeIsOrdered, Releases& launchReleases);

  /// Remembers what the scalar unit knew when it issued an instruction that has to queue.
  void hold(Pipe pipe) { heldSince[index(pipe)].push_back(clockOf(Pipe::S)); }
  /// Applies the effect of `instruction` on what its pipe knows.
  void start(const Instruction& instruction);
  /// Counts one more instruction on `pipe`, and returns its number.
  uint64_t tick(Pipe pipe);
  uint64_t latest(Pipe pipe) const { return counts[index(pipe)]; }

  /// What is known to have finished when the pipe's latest instruction starts.
  Clock& clockOf(Pipe pipe) { return clocks[index(pipe)]; }
  /// What is known once everything on `pipe` so far has finished.
  Clock drained(Pipe pipe) const;
  Lane laneOf(Pipe pipe) const { return {position, pipe}; }

  /// The number of the scalar stores to UB that the next flag from S, or barrier, waits for.
  uint64_t storeBatch() const { return batch; }

  /// What one program learned from other programs is no excuse for the next.
  void forgetOtherPrograms();
  void listReleases(std::vector<const Release**>& holders);

private:
  static int index(Pipe pipe) { return static_cast<int>(pipe); }

  uint8_t position;
  Releases* releases;
  bool isOrdered[kPipes]; ///< Each instruction of the pipe waits for the one before.
  Clock clocks[kPipes];
  uint64_t counts[kPipes];
  uint64_t batch;
  std::deque<Clock> heldSince[kPipes];
  std::vector<Clock> setFlags[Flag::kCount]; ///< Of the sets not yet waited for, oldest first.
};

} // namespace tilenpu
