#include "node/primitives.h"

#include "machine/launch.h"
#include "machine/observer.h"
#include "node/channels.h"
#include "timing/hooks.h"

namespace tilenpu::node {
namespace {

int64_t addressOf(const Operand& element) { return reinterpret_cast<int64_t>(element.first()); }

template <typename Action>
auto withWord(const Operand& element, Action&& action) {
  if (width(element.type) == 4)
    return action(std::atomic_ref(*reinterpret_cast<int32_t*>(element.first())));
  return action(std::atomic_ref(*reinterpret_cast<int64_t*>(element.first())));
}

/// Binds a signal's word, and returns the rank that has it.
int bindSignal(Core& core, const Site& site, Operand& element) {
  core.lateCopies.finish();
  core.bind(element, site);
  int owner = core.launch->port->ownerOf(addressOf(element));
  if (owner < 0)
    throw Fault{FaultKind::OutOfBounds,
                text("a signal must be in symmetric memory, and this one is in ",
                     core.launch->memory.regions[element.region].name, ", which is not")};
  if (addressOf(element) % width(element.type) != 0)
    throw Fault{FaultKind::Misaligned, "the address of a signal is not a multiple of its size"};
  return owner;
}

/// Tells the timing model, and the checkers of the other ranks if this launch has none.
/// This and `hear` need the board's lock.
template <typename FindChannel>
void announce(Core& core, const Site& site, FindChannel&& find, Change change, Reach reach) {
  Port& port = *core.launch->port;
  if (!core.observer)
    forgetAccesses(port);
  if (core.timing)
    core.timing->notified(site, addNotice(port, find(), change), reach);
}

void hear(Core& core, const Site& site, const Channel* channel) {
  if (core.timing)
    core.timing->received(site, channel ? channel->notice : 0);
}

/// Whether a signal has the value, of which it holds the low bits.
bool holds(const Operand& element, int64_t value) {
  return withWord(element, [&](auto word) { return word == decltype(word.load())(value); });
}

template <typename Condition>
void waitUntil(Core& core, const Site& site, Condition&& isMet, std::function<std::string()> what) {
  core.awaitedRanks = {&site, std::move(what)};
  // Its first turn has got it here, which counts as progress.
  for (auto state = Core::State::Spinning; !isMet(); state = Core::State::Stuck) {
    core.suspend(state);
    core.releaseHeld();
  }
  core.awaitedRanks = {};
}

} // namespace

bool addPeerRegions(Launch& launch) {
  const Port& port = *launch.port;
  std::vector<Region>& regions = launch.memory.regions;
  size_t given = regions.size();
  regions.push_back({"", 0, {0, 0}, Region::Kind::NoSuchRank});
  regions.push_back({"", 0, {0, 0}, Region::Kind::NotSymmetric});
  for (size_t index = 0; index < given; ++index) {
    Region own = regions[index];
    int owner = own.storage.empty() ? -1 : port.ownerOf(own.onHost(own.storage).begin);
    if (owner < 0)
      continue;
    regions[index].firstPeer = own.firstPeer = regions.size();
    for (int rank = 0; rank < port.ranks; ++rank) {
      Region& peer = regions.emplace_back(own);
      peer.name += text(" on rank ", rank);
      peer.pointer += (rank - owner) * kHeapBytes;
    }
  }
  launch.memory.nowhere = given;
  return regions.size() > given + 2;
}

Pointer onRank(const Launch& launch, Pointer own, int64_t rank) {
  const Port& port = *launch.port;
  const std::vector<Region>& regions = launch.memory.regions;
  Pointer notSymmetric{launch.memory.nowhere + 1, 0};
  if (rank < 0 || rank >= port.ranks)
    return {launch.memory.nowhere, rank};
  bool isKnown = static_cast<size_t>(own.region) < regions.size();
  if (isKnown && regions[own.region].kind != Region::Kind::Address) {
    int64_t first = regions[own.region].firstPeer;
    return first < 0 ? notSymmetric : Pointer{first + rank, own.address};
  }
  int64_t address = own.address + (isKnown ? regions[own.region].pointer : 0);
  int owner = port.ownerOf(address);
  return owner < 0 ? notSymmetric : Pointer{kAnyRegion, address + (rank - owner) * kHeapBytes};
}

void notify(Core& core, const Site& site, Operand& element, int64_t rank, int64_t value,
            bool adds) {
  Port& port = *core.launch->port;
  Pointer remote = onRank(*core.launch, {element.region, element.address}, rank);
  element.region = remote.region, element.address = remote.address;
  int owner = bindSignal(core, site, element);
  core.access(site, element);
  auto channel = [&]() -> Channel& { return channelOf(port, addressOf(element)); };
  // A wait finds the value together with what it says.
  std::lock_guard atomics(core.launch->atomics);
  std::lock_guard lock(port);
  Change change = adds ? Change::Adds : holds(element, value) ? Change::Repeats : Change::Replaces;
  if (core.observer)
    core.observer->notifying(core, element, change);
  announce(core, site, channel, change, owner == port.rank ? Reach::OwnChip : Reach::OtherChip);
  withWord(element, [&](auto word) { adds ? void(word.fetch_add(value)) : word.store(value); });
  core.spin.changedSharedState = true;
  port.advance();
}

void awaitSignal(Core& core, const Site& site, Operand& element, int64_t value) {
  bindSignal(core, site, element);
  Port& port = *core.launch->port;
  auto takes = [&] {
    std::lock_guard lock(port);
    if (!holds(element, value))
      return false;
    hear(core, site, findChannel(port, addressOf(element)));
    if (core.observer)
      core.observer->polled(core, element);
    return true;
  };
  waitUntil(
      core, site, [&] { return holds(element, value) && takes(); },
      [&] {
        return text("waits for the signal at offset ", element.span().begin / width(element.type),
                    " of ", core.launch->memory.regions[element.region].name, " to be ",
                    width(element.type) == 4 ? static_cast<int32_t>(value) : value, ", but it is ",
                    withWord(element, [](auto word) -> int64_t { return word; }));
      });
  core.access(site, element);
  core.spin.changedSharedState = true;
}

void meetRanks(Core& core, const Site& site, int64_t coresInBlock) {
  Launch& launch = *core.launch;
  Port& port = *launch.port;
  int64_t step = port.board.barriers[port.rank] + 1;
  auto channel = [&]() -> Channel& { return barrierChannel(port, step); };
  core.lateCopies.finish();
  if (core.observer)
    core.observer->reachedBarrier(core, step);
  std::unique_lock lock(port);
  announce(core, site, channel, Change::Adds, Reach::AllChips);
  lock.unlock();
  if (++launch.coresAtBarrier == launch.blocks * coresInBlock) {
    launch.coresAtBarrier = 0;
    port.board.barriers[port.rank] = step;
    port.advance();
  }
  auto absent = [&] {
    int rank = 0;
    while (rank < port.ranks && port.board.barriers[rank] >= step)
      ++rank;
    return rank;
  };
  waitUntil(
      core, site, [&] { return absent() == port.ranks; },
      [&] {
        bool isOwn = port.board.barriers[port.rank] < step;
        return text("waits at the barrier for ",
                    isOwn ? "the other programs of its rank" : text("rank ", absent()));
      });
  lock.lock();
  hear(core, site, &channel());
  lock.unlock();
  if (core.observer)
    core.observer->passedBarrier(core, step);
  core.spin.changedSharedState = true;
}

void requireOwnMemory(const Launch& launch, const Operand& operand) {
  int owner = launch.port->ownerOf(addressOf(operand));
  if (owner >= 0 && owner != launch.port->rank)
    throw Fault{FaultKind::Race,
                text("this atomic is a load and a store under a lock of one chip, so it cannot "
                     "update the memory of rank ",
                     owner),
                {{nullptr, "use notify, or an add, a maximum or a minimum of up to 32 bits whose "
                           "result is not used"}}};
}

} // namespace tilenpu::node
