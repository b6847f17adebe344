#include "checker/node_order.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace tilenpu {
namespace {

using node::kLanes;
using node::Knowledge;

constexpr int64_t kRemembered = 1024;

/// So far behind a release, what is known is kept too. Each pipe's clock is a chain that is seldom
/// asked about itself, and would otherwise be followed to its start each time.
constexpr int kDepth = 8;

/// A release that came from a signal has this block, less its number. So each is an agent of its
/// own, and thinning keeps it.
constexpr int64_t kFirstSignal = -2;

/// Of the pipes that reach GM. No core has both V and FIX.
constexpr std::pair<Pipe, int> kPipeLanes[] = {
    {Pipe::S, 0}, {Pipe::V, 1}, {Pipe::FIX, 1}, {Pipe::MTE2, 2}, {Pipe::MTE3, 3}};

void raise(Knowledge& known, int lane, uint32_t tick) { known[lane] = std::max(known[lane], tick); }

bool includes(const Knowledge& a, const Knowledge& b) {
  if (&a == &b || a.size() < b.size())
    return &a == &b;
  uint32_t lacks = 0;
  for (size_t lane = 0; lane < b.size(); ++lane)
    lacks |= a[lane] < b[lane];
  return !lacks;
}

} // namespace

NodeOrder::NodeOrder(const Launch& launch, Releases& releases)
    : port(*launch.port), releases(releases) {
  port.known.resize(std::max<size_t>(port.known.size(), (port.actor + 1) * kLanes));
  atStart = std::make_shared<Knowledge>(port.known);
}

NodeOrder::~NodeOrder() {
  node::join(port.known, learned.data(), std::ssize(learned));
  std::fill_n(port.known.begin() + port.actor * kLanes, kLanes, port.ticks);
}

void NodeOrder::blockStarted(const Block& block) {
  width = block.cores.size();
  starts.resize(std::max(std::ssize(starts), block.index + 1));
  starts[block.index] = port.ticks;
}

NodeOrder::Stamp NodeOrder::stamp(int64_t block, Lane lane, uint64_t tick) {
  auto found = std::ranges::find(kPipeLanes, lane.pipe, &std::pair<Pipe, int>::first);
  int core = (block * width + lane.core) % node::kCheckedCores;
  auto own = static_cast<uint32_t>(starts[block] + tick);
  port.ticks = std::max(port.ticks, own);
  return {port.actor * kLanes + 4 * core + (found == std::end(kPipeLanes) ? 0 : found->second),
          own};
}

NodeOrder::Stamp NodeOrder::stamp(const Access& access) {
  return stamp(access.agent.block, access.lane, access.tick);
}

void NodeOrder::add(Knowledge& known, Agent agent, const Ticks& ticks) {
  if (agent.block <= kFirstSignal) {
    const News& told = news[kFirstSignal - agent.block];
    known.resize(std::max<size_t>(known.size(), told.back().first + 1));
    for (auto [lane, tick] : told)
      raise(known, lane, tick);
  }
  for (uint8_t core = 0; agent.block >= 0 && core < width; ++core) {
    for (auto [pipe, ignored] : kPipeLanes) {
      if (uint64_t count = ticks[Lane{core, pipe}.index()]) {
        auto [lane, tick] = stamp(agent.block, {core, pipe}, count);
        raise(known, lane, tick);
      }
    }
  }
}

const Knowledge& NodeOrder::knowledge(const Release* root) {
  if (distinct >= kRemembered)
    older = std::exchange(recent, {}), distinct = 0;
  return *derive(root, kDepth);
}

NodeOrder::Shared NodeOrder::recall(const Release* release) {
  if (!release)
    return atStart;
  if (auto found = recent.find(release); found != recent.end())
    return found->second;
  auto found = older.find(release);
  return found == older.end() ? nullptr : recent[release] = found->second;
}

NodeOrder::Shared NodeOrder::derive(const Release* release, int depth) {
  if (Shared kept = recall(release))
    return kept;
  Knowledge known;
  if (depth == 0) {
    known = gather(release);
  } else {
    Shared a = derive(release->earlier[0], depth - 1), b = derive(release->earlier[1], depth - 1);
    if (includes(*b, *a))
      std::swap(a, b);
    if (release->agent == kNobody && includes(*a, *b))
      return recent[release] = a;
    known = *a;
    node::join(known, b->data(), std::ssize(*b));
    add(known, release->agent, release->ticks);
  }
  ++distinct;
  return recent[release] = std::make_shared<Knowledge>(std::move(known));
}

Knowledge NodeOrder::gather(const Release* root) {
  Knowledge known = *atStart;
  std::unordered_set<const Release*> seen{nullptr, root};
  for (std::vector pending{root}; !pending.empty();) {
    const Release* release = pending.back();
    pending.pop_back();
    if (Shared kept = recall(release)) {
      node::join(known, kept->data(), std::ssize(*kept));
      continue;
    }
    add(known, release->agent, release->ticks);
    for (const Release* earlier : release->earlier) {
      if (seen.insert(earlier).second)
        pending.push_back(earlier);
    }
  }
  return known;
}

bool NodeOrder::covers(const Release* known, const Access& access) {
  if (news.empty())
    return false;
  auto [lane, tick] = stamp(access);
  return knowledge(known)[lane] >= tick;
}

void NodeOrder::publish(node::Channel& channel, Agent agent, const Clock& clock,
                        node::Change change) {
  Knowledge known = knowledge(clock.known);
  add(known, agent, clock.ticks);
  if (change == node::Change::Adds)
    node::join(known, channel.clock.ticks, channel.clock.length);
  if (change == node::Change::Repeats) {
    known.resize(std::min(std::ssize(known), channel.clock.length));
    for (size_t lane = 0; lane < known.size(); ++lane)
      known[lane] = std::min(known[lane], channel.clock.ticks[lane]);
  }
  std::ranges::copy(known, channel.clock.ticks);
  channel.clock.length = std::ssize(known);
}

const Release* NodeOrder::learn(const node::Channel& channel, const Release* known) {
  const Knowledge& before = knowledge(known);
  News told;
  for (int32_t lane = 0; lane < channel.clock.length; ++lane) {
    if (uint32_t tick = channel.clock.ticks[lane];
        tick > (lane < std::ssize(before) ? before[lane] : 0))
      told.emplace_back(lane, tick);
  }
  if (told.empty())
    return known;
  node::join(learned, channel.clock.ticks, channel.clock.length);
  news.push_back(std::move(told));
  return releases.add({kFirstSignal - (std::ssize(news) - 1), kNoProgram}, {}, known);
}

void NodeOrder::acquire(const node::Channel& channel, Clock& clock) {
  clock.known = learn(channel, clock.known);
}

void NodeOrder::passBarrier(const node::Channel& channel, int64_t step, Clock& clock) {
  if (std::exchange(barrierStep, step) != step)
    barrier = learn(channel, barrier);
  clock.known = releases.merge(clock.known, barrier);
}

void NodeOrder::listReleases(std::vector<const Release**>& holders) {
  holders.push_back(&barrier);
  recent.clear();
  older.clear();
}

} // namespace tilenpu
