#include "checker/checker.h"

#include "checker/definedness.h"
#include "checker/flag_rules.h"
#include "checker/global_races.h"
#include "checker/library_limits.h"
#include "checker/node_races.h"
#include "checker/on_chip_races.h"
#include "checker/overlap.h"
#include "checker/pipe_order.h"
#include "checker/race_report.h"
#include "checker/scalar_stores.h"
#include "machine/observer.h"
#include "node/channels.h"

#include <unordered_map>

namespace tilenpu {

/// A step of a cross-core flag that some core of the block has yet to take.
struct PendingSignal {
  Clock clock;
  const Site* set;
  int setter;
  int takers = 0;
};

struct CheckedCore {
  PipeOrder order;
  OnChipAccesses accesses;
  PostedStores posted;
  Definedness definedness;
  FlagRules flags;
  GlobalAccesses::Writes writes;
  std::map<Signal, PendingSignal> signals; ///< Those of the block, in its first core.
};

namespace {

/// Shadows are kept from one launch to the next, as the buffers are.
thread_local std::vector<std::unique_ptr<CheckedCore>> spareStates;

void requireAligned(const Instruction& instruction, const Operand& operand, const Chip& chip) {
  int64_t alignment = chip.alignment[static_cast<int>(operand.space)];
  int64_t bits = 8 * operand.address;
  if (!instruction.site->operation->startsAnywhere)
    bits += operand.offset * (operand.type == Type::I1 ? 1 : 8 * width(operand.type));
  if ((bits & (8 * alignment - 1)) != 0)
    reportFault(
        {FaultKind::Misaligned,
         text("'", instruction.site->name, "' ", verbFor(operand.role), " ", nameOf(operand.space),
              " from byte ", bits / 8, bits % 8 ? text(", bit ", bits % 8) : "",
              ", which is not a multiple of ", alignment)});
}

Instruction withWantedLanes(const Instruction& whole) {
  Instruction instruction = whole;
  for (Operand& input : instruction.inputs()) {
    if (input.rank == 1)
      input.last().size = std::min(input.last().size, instruction.wanted);
  }
  return instruction;
}

class Checker final : public Observer {
public:
  Checker(Launch& launch, bool isTrial)
      : launch(launch), chip(launch.chip),
        node(launch.port ? std::make_unique<NodeOrder>(launch, releases) : nullptr),
        global(launch, releases, node.get(), isTrial), globalShadow(launch.memory, isTrial),
        spare(spareStates) {
    launch.observer = this;
  }

  ~Checker() override {
    launch.observer = nullptr;
    for (auto& [core, state] : states) {
      state->writes = {};
      spare.push_back(std::move(state));
    }
  }

  /// Gives global memory the contents that it had before a trial.
  void undo() const {
    for (const auto& [core, state] : states)
      state->writes.undo.restore();
    globalShadow.undo();
  }

  void blockStarted(Block& block) override {
    if (node)
      node->blockStarted(block);
    Definedness* peers[kCoresInBlock];
    for (Core* core : block.cores) {
      CheckedCore* state = core->checked = stateFor(core);
      core->blamedSite = nullptr;
      state->signals.clear();
      state->order.reset(core->position, chip.vectorPipeIsOrdered, releases);
      state->accesses.reset(core->position);
      state->posted.reset(core->position);
      state->flags.reset();
      peers[core->position] = &state->definedness;
    }
    for (Core* core : block.cores)
      peers[core->position]->reset(*core, globalShadow, {peers, block.cores.size()});
  }

  void blockFinished(Block& block) override {
    const auto& signals = signalsOf(block);
    if (signals.empty())
      return;
    auto left = signals.begin();
    reportFault({FaultKind::FlagMisuse,
                 text("cross-core flag ", left->first.id, " is left set when the kernel ends"),
                 {{nullptr, "it would release a wait in the next kernel"}},
                 left->second.set,
                 block.cores[left->second.setter]->name(),
                 block.index});
  }

  void programChanged(Core& core, int64_t previous) override {
    CheckedCore& state = stateOf(core);
    if (previous != kNoProgram && core.program != kNoProgram)
      state.order.forgetOtherPrograms();
    state.definedness.forgetOrigin();
  }

  void coreFinished(Core& core) override {
    core.blamedProgram = core.program;
    stateOf(core).flags.finish();
  }

  void issued(Core& core, const Instruction& instruction) override {
    CheckedCore& state = stateOf(core);
    core.blamedSite = instruction.site, core.blamedProgram = instruction.program;
    state.flags.issue(core, instruction, chip);
    if (instruction.wasHeld)
      state.order.hold(instruction.pipe());
  }

  void started(Core& core, const Instruction& instruction) override {
    PipeOrder& order = stateOf(core).order;
    core.blamedSite = instruction.site, core.blamedProgram = instruction.program;
    order.start(instruction);
    if (chip.hasLibraryLimits && instruction.control() == Control::None &&
        !instruction.site->isOfChip)
      reportIfThrown([&] { requireWithinLibrary(instruction, chip); });
    if (instruction.control() != Control::Lock && instruction.control() != Control::Unlock)
      return;
    Clock& clock = order.clockOf(Pipe::S);
    const Release*& lock = locks[instruction.slots[0].first()];
    if (instruction.control() == Control::Lock)
      clock.known = releases.merge(clock.known, lock);
    else
      lock = releases.add({core.block->index, kNoProgram}, clock, lock);
  }

  void executing(Core& core, const Instruction& instruction) override {
    if (instruction.site->isOfChip && instruction.wanted != kAllLanes)
      watch(core, withWantedLanes(instruction));
    else
      watch(core, instruction);
    reportIfThrown([&] { requireSafeOverlap(instruction); });
    stateOf(core).definedness.propagate(instruction);
    if (chip.hasLibraryLimits && spoilsInputs(*instruction.site))
      stateOf(core).definedness.spoilInputs(instruction);
  }

  void watch(Core& core, const Instruction& instruction) {
    CheckedCore& state = stateOf(core);
    Pipe pipe = instruction.pipe();
    Clock& clock = state.order.clockOf(pipe);
    Access access{instruction.site,
                  {core.block->index, instruction.program},
                  instruction.continues ? state.order.latest(pipe) : state.order.tick(pipe),
                  state.order.laneOf(pipe),
                  {}};
    for (const Operand& operand : instruction.operands()) {
      access.role = operand.role;
      if (operand.space == Space::GM) {
        // Under the ticket lock, a load and a store are the halves of an atomic.
        bool isInside = core.ticket == Ticket::Inside;
        if (isInside)
          access.role = writes(operand.role) ? Role::Atomic : Role::Poll;
        if (node)
          watchAcrossRanks(operand, access, clock, operand.role);
        if (!core.isAtLock())
          global.access(operand, access, clock, access.role == Role::Poll, state.writes);
      } else if (operand.space < Space::Registers && operand.count() > 0) {
        // The vector unit orders the uses of its own registers.
        requireAligned(instruction, operand, chip);
        requireNoRace(stateOf(core.ownerOf(operand)), operand, access, clock);
      }
    }
    for (const Operand& operand : instruction.operands()) {
      access.role = operand.role;
      if (isOnChip(operand.space) && operand.count() > 0)
        stateOf(core.ownerOf(operand)).accesses.record(operand, access);
    }
  }

  void executed(Core& core, const Instruction&) override {
    if (launch.memory.standIns)
      launch.memory.standIns->settle();
    settleWrites(stateOf(core));
    thinReleases();
  }

  void touching(Core& core, const Instruction& call, const Site& site,
                const Operand& operand) override {
    CheckedCore& state = stateOf(core);
    Pipe pipe = call.pipe();
    Clock& clock = state.order.clockOf(pipe);
    Access access{&site,
                  {core.block->index, call.program},
                  state.order.latest(pipe),
                  state.order.laneOf(pipe),
                  operand.role};
    if (operand.space == Space::GM) {
      settleWrites(state);
      thinReleases();
      if (node)
        watchAcrossRanks(operand, access, clock, operand.role);
      return global.access(operand, access, clock, acquires(site), state.writes);
    }
    requireNoRace(state, operand, access, clock);
    state.accesses.record(operand, access);
  }

  std::byte* shadowOf(Core& core, const Operand& operand) override {
    return stateOf(core).definedness.shadowOf(operand);
  }

  Buffer& shadowOfUb(Core& core) override { return stateOf(core).definedness.shadowOf(Space::UB); }

  void readUndefined(Core& core, const Site& site) override {
    stateOf(core).definedness.noteOrigin(site);
  }

  void signalled(Core& core, const Instruction& instruction, Signal signal) override {
    if (instruction.control() == Control::SetCrossCore)
      setSignal(core, instruction, signal);
    else
      takeSignal(core, instruction.pipe(), signal);
  }

  bool accessing(Core& core, const Site& site, const Operand& element) override {
    CheckedCore& state = stateOf(core);
    Access access{&site,
                  {core.block->index, core.program},
                  state.order.tick(Pipe::S),
                  state.order.laneOf(Pipe::S),
                  element.role};
    Clock& clock = state.order.clockOf(Pipe::S);
    if (element.space == Space::GM) {
      thinReleases();
      if (node)
        watchAcrossRanks(element, access, clock, element.role);
      global.access(element, access, clock, acquires(site), state.writes);
      global.settle(state.writes, [&](int64_t address) {
        auto* bits = reinterpret_cast<const std::byte*>(&element.bits);
        return bits + (address - reinterpret_cast<int64_t>(element.first()));
      });
      if (element.role == Role::Write || site.has(AccessFact::WritesLine))
        lines.store(launch, releases, element, access, clock);
    } else {
      requireNoRace(state, element, access, clock);
      if (element.role == Role::Write && element.space == Space::UB)
        state.posted.record(element.span(), access, state.order.storeBatch());
      // Apart from that, all that this core issues later is ordered after it.
      if (core.hasHeldInstructions() || core.block->cores.size() > 1)
        state.accesses.record(element, access);
    }
    return state.definedness.access(site, element);
  }

  void notifying(Core& core, const Operand& element, node::Change change) override {
    node->publish(node::channelOf(*launch.port, reinterpret_cast<int64_t>(element.first())),
                  {core.block->index, core.program}, stateOf(core).order.clockOf(Pipe::S), change);
  }

  void polled(Core& core, const Operand& element) override {
    if (!isSymmetric(element))
      return;
    if (auto* channel = node::findChannel(*launch.port, reinterpret_cast<int64_t>(element.first())))
      node->acquire(*channel, stateOf(core).order.clockOf(Pipe::S));
  }

  void reachedBarrier(Core& core, int64_t step) override {
    std::lock_guard lock(*launch.port);
    node->publish(node::barrierChannel(*launch.port, step), {core.block->index, core.program},
                  stateOf(core).order.clockOf(Pipe::S));
  }

  void passedBarrier(Core& core, int64_t step) override {
    std::lock_guard lock(*launch.port);
    node->passBarrier(node::barrierChannel(*launch.port, step), step,
                      stateOf(core).order.clockOf(Pipe::S));
  }

  void usedUndefined(Core& core, const Site& site) override {
    // Unless it is in a function, which was started like any instruction.
    if (!core.blamedSite || !core.blamedSite->function)
      core.blamedProgram = core.program;
    stateOf(core).definedness.reportUse(site);
  }

private:
  static CheckedCore& stateOf(const Core& core) { return *core.checked; }
  static std::map<Signal, PendingSignal>& signalsOf(const Block& block) {
    return stateOf(*block.cores[0]).signals;
  }

  CheckedCore* stateFor(const Core* core) {
    std::lock_guard lock(mutex);
    if (auto known = states.find(core); known != states.end())
      return known->second.get();
    if (spare.empty())
      spare.push_back(std::make_unique<CheckedCore>());
    CheckedCore* state = states.emplace(core, std::move(spare.back())).first->second.get();
    spare.pop_back();
    return state;
  }

  bool isSymmetric(const Operand& operand) const {
    return operand.space == Space::GM && launch.memory.regions[operand.region].firstPeer >= 0;
  }

  /// The ticket lock means nothing to other chips, so `role` is that of the instruction itself.
  void watchAcrossRanks(const Operand& operand, Access access, const Clock& clock, Role role) {
    if (!isSymmetric(operand) || role == Role::Poll)
      return;
    access.role = role;
    checkAcrossRanks(launch, *node, operand, access, clock);
    if (role == Role::Atomic && operand.count() == 1 && !access.site->has(AccessFact::Notifies)) {
      std::lock_guard lock(*launch.port);
      node->publish(node::channelOf(*launch.port, reinterpret_cast<int64_t>(operand.first())),
                    access.agent, clock);
    }
  }

  void settleWrites(CheckedCore& state) const {
    global.settle(state.writes,
                  [](int64_t address) { return reinterpret_cast<std::byte*>(address); });
  }

  /// Only while no clock has a copy on the stack.
  void thinReleases() {
    if (!releases.areWorthThinning())
      return;
    std::vector<const Release**> holders;
    global.listReleases(holders);
    if (node)
      node->listReleases(holders);
    for (auto& [core, state] : states) {
      state->order.listReleases(holders);
      for (auto& [signal, pending] : state->signals)
        holders.push_back(&pending.clock.known);
    }
    for (auto& [signal, release] : gridSignals)
      holders.push_back(&release);
    for (auto& [lock, release] : locks)
      holders.push_back(&release);
    releases.thin(holders);
  }

  void requireNoRace(const CheckedCore& state, const Operand& operand, const Access& access,
                     const Clock& clock) const {
    if (auto conflict = state.accesses.findConflict(operand, access, clock))
      reportFault(describeRace(launch, conflict->earlier, access, nameOf(operand.space),
                               conflict->bytes, true));
    if (operand.space == Space::UB && access.role == Role::Read && access.lane.pipe != Pipe::S)
      state.posted.requireLanded(launch, operand, access, clock);
  }

  void setSignal(Core& core, const Instruction& instruction, Signal signal) {
    Clock finished = stateOf(core).order.drained(instruction.pipe());
    PendingSignal& pending = signalsOf(*core.block)[signal];
    releases.join(pending.clock, finished);
    pending.set = instruction.site;
    pending.setter = core.position;
    if (signal.mode == SyncMode::AllBlocks) {
      const Release*& all = gridSignals[signal];
      all = releases.add({core.block->index, kNoProgram}, finished, all);
    }
    for (const Core* receiver : core.block->cores) {
      int id = receiver->isCube ? signal.id : signal.id % kCrossCoreIds;
      if (crossCoreCount(*receiver, id) > chip.crossCoreLimit)
        reportFault({FaultKind::FlagMisuse,
                     text("cross-core flag ", id, " of ", receiver->name(),
                          " overflows: it can be set ", chip.crossCoreLimit + 1,
                          " times before a wait, but counts only to ", chip.crossCoreLimit)});
    }
  }

  void takeSignal(Core& core, Pipe pipe, Signal signal) {
    Clock& clock = stateOf(core).order.clockOf(pipe);
    auto& signals = signalsOf(*core.block);
    auto pending = signals.find(signal);
    releases.join(clock, pending->second.clock);
    if (signal.mode == SyncMode::AllBlocks)
      clock.known = releases.merge(clock.known, gridSignals.at(signal));
    bool takesAlone = core.isCube || signal.mode == SyncMode::CubeAndOneVector;
    if (++pending->second.takers == (takesAlone ? 1 : launch.kernel.subBlocks))
      signals.erase(pending);
  }

  Launch& launch;
  const Chip& chip;
  Releases releases;
  std::unique_ptr<NodeOrder> node; ///< Null unless the launch has a port.
  GlobalAccesses global;
  CachedLines lines;
  GlobalShadow globalShadow;
  std::mutex mutex; ///< For the next two.
  std::vector<std::unique_ptr<CheckedCore>>& spare;
  std::unordered_map<const Core*, std::unique_ptr<CheckedCore>> states;
  // Like `releases`, these are used only where blocks interact, and so on one thread.
  std::map<Signal, const Release*> gridSignals;
  std::map<const std::byte*, const Release*> locks;
};

} // namespace

void runChecked(Launch& launch, int threads, bool keepsGoing, const std::function<void(int)>& run) {
  if (threads > 1 && !launch.port && !blocksCanInteract(launch.kernel)) {
    Checker trial(launch, true);
    try {
      return run(threads);
    } catch (const Fault&) {
      trial.undo();
      launch.printed.clear();
    }
  }
  StandIns standIns;
  launch.keepsGoing = keepsGoing;
  launch.memory.standIns = keepsGoing ? &standIns : nullptr;
  Checker checker(launch, false);
  run(1);
}

} // namespace tilenpu
