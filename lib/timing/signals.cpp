#include "timing/signals.h"

#include "node/channels.h"

#include <chrono>

namespace tilenpu {
namespace {

using namespace std::chrono_literals;
using Stalled = node::Port::Stalled;

/// A counter waits for its latest additions: more than one from each core of a node.
constexpr int kLongestSum = 1024;

/// A rank that owes a time may itself be waiting for a host that waits for this one.
constexpr auto kPatience = 60s;

} // namespace

Signals::Signals(node::Port& port, const std::function<void()>& poll) : port(port), poll(poll) {
  port.board.actors[port.actor].owesTimes = true;
}

Signals::~Signals() {
  for (int64_t number : owed) {
    if (std::atomic<double>& time = node::noticeAt(port, number).time; time < 0)
      time = 0;
  }
  node::Actor& own = port.board.actors[port.actor];
  own.isReplaying = own.owesTimes = false;
  port.advance();
}

void Signals::start(double time) {
  origin = time;
  port.board.actors[port.actor].isReplaying = true;
}

void Signals::send(int64_t notice, double time) {
  node::noticeAt(port, notice).time = origin + time;
}

std::optional<double> Signals::arrival(int64_t notice) {
  if (notice == 0)
    return 0;
  if (auto known = arrivals.find(notice); known != arrivals.end())
    return known->second;
  awaited.insert(notice);
  return std::nullopt;
}

std::optional<double> Signals::lookUp(int64_t number) const {
  double latest = origin;
  for (int left = kLongestSum; number > 0 && left > 0; --left) {
    const node::Notice& notice = node::noticeAt(port, number);
    double time = notice.time;
    if (time < 0)
      return std::nullopt;
    latest = std::max(latest, time);
    number = notice.earlier;
  }
  return latest - origin;
}

/// A round starts with all the times, or with those that were known when nothing could move.
/// Neither depends on the host.
bool Signals::startRound() {
  port.advance();
  std::vector<std::pair<int64_t, double>> news;
  uint64_t stalledAt = 0;
  for (auto since = std::chrono::steady_clock::now(); !awaited.empty(); poll()) {
    uint64_t seen = port.version();
    decltype(news) known;
    for (int64_t notice : awaited) {
      if (std::optional<double> time = lookUp(notice))
        known.emplace_back(notice, *time);
    }
    // Another replay has found that nothing could move, and may have sent more since.
    if (!news.empty() && port.board.standstill == stalledAt)
      break;
    news = std::move(known);
    if (news.size() == awaited.size())
      break;
    stalledAt = seen + 1;
    Stalled stalled = port.stallReplay(seen, !news.empty());
    if (stalled == Stalled::All) {
      port.board.standstill = stalledAt;
      break;
    }
    auto now = std::chrono::steady_clock::now();
    since = stalled == Stalled::Some ? now : since;
    if (now - since > kPatience)
      break;
    port.nap(seen);
  }
  port.advance();
  arrivals.insert(news.begin(), news.end());
  awaited.clear();
  return !news.empty();
}

} // namespace tilenpu
