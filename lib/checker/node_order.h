// Happens-before across the chips of a node. A signal carries a vector clock over all their pipes,
// and what a core learns from one enters the launch's graph of releases.
#pragma once

#include "checker/clock.h"
#include "machine/launch.h"
#include "node/channels.h"

#include <memory>
#include <unordered_map>

namespace tilenpu {

class NodeOrder {
public:
  NodeOrder(const Launch& launch, Releases& releases);
  /// The actor's next launch comes after all that this one has done and learned.
  ~NodeOrder();

  void blockStarted(const Block& block);

  /// Where an access stands in a vector clock.
  struct Stamp {
    int lane;
    uint32_t tick;
  };
  Stamp stamp(const Access& access);
  /// What has finished before `known`, but for the ticks of the clock that holds it.
  const node::Knowledge& knowledge(const Release* known);
  /// Whether a signal has told `known` of an access of this launch.
  bool covers(const Release* known, const Access& access);

  // These need the board's lock.
  void publish(node::Channel& channel, Agent agent, const Clock& clock,
               node::Change change = node::Change::Adds);
  void acquire(const node::Channel& channel, Clock& clock);
  void passBarrier(const node::Channel& channel, int64_t step, Clock& clock);

  void listReleases(std::vector<const Release**>& holders);

private:
  using News = std::vector<std::pair<int32_t, uint32_t>>; ///< Lanes, with their later ticks.
  using Shared = std::shared_ptr<const node::Knowledge>;

  Shared recall(const Release* release);
  Shared derive(const Release* release, int depth);
  node::Knowledge gather(const Release* root);
  Stamp stamp(int64_t block, Lane lane, uint64_t tick);
  void add(node::Knowledge& known, Agent agent, const Ticks& ticks);
  const Release* learn(const node::Channel& channel, const Release* known);

  node::Port& port;
  Releases& releases;
  int width = 1;                ///< Cores in a block.
  std::vector<uint32_t> starts; ///< By block: the tick that its own count from.
  std::vector<News> news;       ///< By release that came from a signal.
  node::Knowledge learned;      ///< By any core.
  int64_t barrierStep = 0;
  const Release* barrier = nullptr;
  Shared atStart;
  /// What is known at recent releases, and at those before them. Most share it with another.
  std::unordered_map<const Release*, Shared> recent, older;
  int64_t distinct = 0; ///< Among the recent.
};

} // namespace tilenpu
