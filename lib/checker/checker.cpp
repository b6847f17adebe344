#include "checker/checker.h"

#include "checker/definedness.h"
#include "checker/flag_rules.h"
#include "checker/global_races.h"
#include "checker/on_chip_races.h"
#include "checker/overlap.h"
#include "checker/pipe_order.h"
#include "checker/race_report.h"

#include <unordered_map>

namespace tilenpu {
namespace {

struct CoreState {
  PipeOrder order;
  OnChipAccesses accesses;
  Definedness definedness;
  FlagRules flags;
};

/// Shadows are kept from one launch to the next, as the buffers are.
thread_local std::vector<std::unique_ptr<CoreState>> spareStates;

/// A step of a cross-core flag that some core of the block has yet to take.
struct PendingSignal {
  Clock clock;
  const Site* set;
  int setter;
  int takers = 0;
};

void requireAligned(const Instruction& instruction, const Operand& operand, const Chip& chip) {
  int64_t alignment = chip.alignment[static_cast<int>(operand.space)];
  int64_t bits = 8 * operand.address;
  if (!instruction.site->operation->startsAnywhere)
    bits += operand.offset * (operand.type == Type::I1 ? 1 : 8 * width(operand.type));
  if (bits % (8 * alignment) != 0)
    throw Fault{FaultKind::Misaligned,
                text("'", instruction.site->name, "' ", verbFor(operand.role), " ",
                     nameOf(operand.space), " from byte ", bits / 8,
                     bits % 8 ? text(", bit ", bits % 8) : "", ", which is not a multiple of ",
                     alignment)};
}

class Checker final : public Observer {
public:
  explicit Checker(const Launch& launch)
      : launch(launch), chip(launch.chip), global(launch, releases), globalShadow(launch.memory) {}

  ~Checker() override {
    for (auto& [core, state] : states)
      spareStates.push_back(std::move(state));
  }

  void blockStarted(Block& block) override {
    Definedness* peers[kCoresInBlock];
    for (Core* core : block.cores) {
      std::unique_ptr<CoreState>& state = states[core];
      if (!state && spareStates.empty()) {
        state = std::make_unique<CoreState>();
      } else if (!state) {
        state = std::move(spareStates.back());
        spareStates.pop_back();
      }
      state->order.reset(core->position, chip.vectorPipeIsOrdered, releases);
      state->accesses.reset(core->position);
      state->flags.reset();
      peers[core->position] = &state->definedness;
    }
    for (Core* core : block.cores)
      peers[core->position]->reset(*core, globalShadow, {peers, block.cores.size()});
  }

  void blockFinished(Block& block) override {
    auto left = signals.lower_bound({block.index, {}});
    if (left == signals.end() || left->first.first != block.index)
      return;
    throw Fault{
        FaultKind::FlagMisuse,
        text("cross-core flag ", left->first.second.id, " is left set when the kernel ends"),
        {{nullptr, "it would release a wait in the next kernel"}},
        left->second.set,
        block.cores[left->second.setter]->name(),
        block.index};
  }

  void programChanged(Core& core, int64_t previous) override {
    CoreState& state = stateOf(core);
    if (previous != kNoProgram && core.program != kNoProgram)
      state.order.forgetOtherPrograms();
    state.definedness.forgetOrigin();
  }

  void coreFinished(Core& core) override { stateOf(core).flags.finish(); }

  void issued(Core& core, const Instruction& instruction) override {
    CoreState& state = stateOf(core);
    state.flags.issue(core, instruction, chip);
    if (instruction.wasHeld)
      state.order.hold(instruction.pipe());
  }

  void started(Core& core, const Instruction& instruction) override {
    PipeOrder& order = stateOf(core).order;
    order.start(instruction);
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
    CoreState& state = stateOf(core);
    Pipe pipe = instruction.pipe();
    Clock& clock = state.order.clockOf(pipe);
    Access access{instruction.site,
                  {core.block->index, instruction.program},
                  state.order.tick(pipe),
                  state.order.laneOf(pipe),
                  {}};
    for (const Operand& operand : instruction.operands()) {
      access.role = operand.role;
      if (operand.space == Space::GM) {
        global.access(operand, access, clock, false);
      } else if (isOnChip(operand.space) && operand.count() > 0) {
        requireAligned(instruction, operand, chip);
        requireNoRace(stateOf(core.ownerOf(operand)), operand, access, clock);
      }
    }
    for (const Operand& operand : instruction.operands()) {
      access.role = operand.role;
      if (isOnChip(operand.space) && operand.count() > 0)
        stateOf(core.ownerOf(operand)).accesses.record(operand, access);
    }
    requireSafeOverlap(instruction);
    state.definedness.propagate(instruction);
  }

  void executed(Core&, const Instruction&) override { settleWrites(); }

  void touching(Core& core, const Instruction& call, const Site& site,
                const Operand& operand) override {
    CoreState& state = stateOf(core);
    Pipe pipe = call.pipe();
    Clock& clock = state.order.clockOf(pipe);
    Access access{&site,
                  {core.block->index, call.program},
                  state.order.latest(pipe),
                  state.order.laneOf(pipe),
                  operand.role};
    if (operand.space == Space::GM) {
      settleWrites();
      return global.access(operand, access, clock, acquires(site));
    }
    requireNoRace(state, operand, access, clock);
    state.accesses.record(operand, access);
  }

  std::byte* shadowOf(Core& core, const Operand& operand) override {
    Operand shadow = operand;
    return stateOf(core).definedness.redirect(shadow) ? shadow.base : nullptr;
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
    CoreState& state = stateOf(core);
    Access access{&site,
                  {core.block->index, core.program},
                  state.order.tick(Pipe::S),
                  state.order.laneOf(Pipe::S),
                  element.role};
    Clock& clock = state.order.clockOf(Pipe::S);
    if (element.space == Space::GM) {
      global.access(element, access, clock, acquires(site));
      global.settleWrites([&](int64_t address) {
        auto* bits = reinterpret_cast<const std::byte*>(&element.bits);
        return bits + (address - reinterpret_cast<int64_t>(element.first()));
      });
    } else {
      requireNoRace(state, element, access, clock);
      // All that this core issues later is ordered after it.
      if (core.hasHeldInstructions() || core.block->cores.size() > 1)
        state.accesses.record(element, access);
    }
    return state.definedness.access(site, element);
  }

  void usedUndefined(Core& core, const Site& site) override {
    stateOf(core).definedness.reportUse(site);
  }

private:
  CoreState& stateOf(const Core& core) {
    if (&core != lastCore) {
      lastCore = &core;
      lastState = states.at(&core).get();
    }
    return *lastState;
  }

  void settleWrites() {
    global.settleWrites([](int64_t address) { return reinterpret_cast<std::byte*>(address); });
  }

  void requireNoRace(const CoreState& state, const Operand& operand, const Access& access,
                     const Clock& clock) const {
    if (auto conflict = state.accesses.findConflict(operand, clock))
      throw describeRace(launch, conflict->earlier, access, nameOf(operand.space), conflict->bytes,
                         true);
  }

  void setSignal(Core& core, const Instruction& instruction, Signal signal) {
    Clock finished = stateOf(core).order.drained(instruction.pipe());
    PendingSignal& pending = signals[{core.block->index, signal}];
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
        throw Fault{FaultKind::FlagMisuse,
                    text("cross-core flag ", id, " of ", receiver->name(),
                         " overflows: it can be set ", chip.crossCoreLimit + 1,
                         " times before a wait, but counts only to ", chip.crossCoreLimit)};
    }
  }

  void takeSignal(Core& core, Pipe pipe, Signal signal) {
    Clock& clock = stateOf(core).order.clockOf(pipe);
    auto pending = signals.find({core.block->index, signal});
    releases.join(clock, pending->second.clock);
    if (signal.mode == SyncMode::AllBlocks)
      clock.known = releases.merge(clock.known, gridSignals.at(signal));
    bool takesAlone = core.isCube || signal.mode == SyncMode::CubeAndOneVector;
    if (++pending->second.takers == (takesAlone ? 1 : launch.kernel.subBlocks))
      signals.erase(pending);
  }

  const Launch& launch;
  const Chip& chip;
  Releases releases;
  GlobalAccesses global;
  GlobalShadow globalShadow;
  std::unordered_map<const Core*, std::unique_ptr<CoreState>> states;
  const Core* lastCore = nullptr;
  CoreState* lastState = nullptr;
  std::map<std::pair<int64_t, Signal>, PendingSignal> signals; ///< By block.
  std::map<Signal, const Release*> gridSignals;
  std::map<const std::byte*, const Release*> locks;
};

} // namespace

std::unique_ptr<Observer> makeChecker(const Launch& launch) {
  return std::make_unique<Checker>(launch);
}

} // namespace tilenpu
