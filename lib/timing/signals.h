// The times of signals, which the replays of the ranks of a node tell one another.
#pragma once

#include "node/port.h"

#include <functional>
#include <map>
#include <set>

namespace tilenpu {

/// Each rank replays its own launch, in rounds. A round goes as far as it can, and the next starts
/// when the times of the signals that its cores wait for are known.
class Signals {
public:
  Signals(node::Port& port, const std::function<void()>& poll);
  /// Notices that have not been replayed hold nobody up.
  ~Signals();

  /// While the launch runs.
  void owe(int64_t notice) { owed.push_back(notice); }
  /// The replay starts, with the actor's clock at this time.
  void start(double time);

  void send(int64_t notice, double time);
  /// When the notice arrived, and all that it adds to. If that is not known, it is awaited.
  std::optional<double> arrival(int64_t notice);
  /// Waits for the other ranks. Returns false if no time can be had from them.
  bool startRound();

private:
  std::optional<double> lookUp(int64_t notice) const;

  node::Port& port;
  const std::function<void()>& poll;
  double origin = 0;
  std::vector<int64_t> owed;
  std::set<int64_t> awaited;
  std::map<int64_t, double> arrivals;
};

} // namespace tilenpu
