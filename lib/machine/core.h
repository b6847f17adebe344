// One cube or vector core: a scalar unit that runs the kernel's code and feeds the other pipes.
#pragma once

#include "isa/state.h"
#include "machine/buffer.h"
#include "machine/cross_core.h"
#include "machine/fault.h"
#include "machine/fiber.h"
#include "machine/instruction.h"
#include "machine/spin.h"
#include "machine/staging.h"

#include <deque>
#include <exception>
#include <functional>

namespace tilenpu {

struct Block;
struct CheckedCore;
struct Launch;
class Observer;
class TimingHooks;

namespace ascendc {
class Run;
}

namespace vendor {
struct Frame;
}

constexpr int kEventIds = 8;

/// The flag from MTE1 to M inside a matrix multiplication. No id in a kernel reaches it.
constexpr int kInternalEvent = kEventIds;

/// The flag that a SetFlag or WaitFlag instruction names.
struct Flag {
  Pipe from;
  Pipe to;
  int64_t id;
  bool internal;

  static constexpr int kCount = kPipes * kPipes * (kEventIds + 1);

  static Flag of(const Instruction& instruction) {
    auto other = static_cast<Pipe>(instruction.parameters[0]);
    bool sets = instruction.control() == Control::SetFlag;
    return {sets ? instruction.pipe() : other, sets ? other : instruction.pipe(),
            instruction.parameters[1], instruction.parameters[2] != 0};
  }

  /// Below kCount. The chip keeps only the low bits of the id.
  int index() const {
    int pair = static_cast<int>(from) * kPipes + static_cast<int>(to);
    return pair * (kEventIds + 1) + (internal ? kInternalEvent : id & (kEventIds - 1));
  }

  bool operator==(const Flag&) const = default;
  std::string name() const;
};

class Core {
public:
  enum class State {
    Ready,    ///< It can go on.
    Waiting,  ///< For a cross-core flag or a lock.
    Spinning, ///< It is in a loop that reads GM, and lets the others run.
    Stuck,    ///< Likewise, and the loop has stopped changing anything.
    Failed,
    Done
  };

  /// The core whose code is running on this thread.
  static Core& current() { return *running; }
  /// Between two turns it is the last that ran, or null.
  static thread_local Core* running;

  // For the scheduler.
  void start(Launch& launch, Block& block, int position);
  /// Runs until the core has to wait, or has had its turn of so many loop iterations.
  void resume(int64_t turn);
  bool canResume() const;
  /// What each of its pipes is waiting for.
  std::vector<Note> describeWaits() const;

  // For the kernel's code. Each may suspend the core.
  void issue(Instruction& instruction);
  /// Does what `issue` would for such a site, unless it is watched, ragged or at fault.
  bool tryLoadRow(const RowLoad& load, const int64_t* words);
  /// Binds one element for the scalar unit, and returns whether it is uninitialised.
  bool access(const Site& site, Operand& element);
  /// Keeps the arguments of a call that is about to be issued, given its dynamic words.
  void passArguments(Instruction& call, va_list& words);
  /// Runs what was held behind flags that have since been set.
  void releaseHeld();
  void enterProgram(int64_t next);
  void spend(int64_t work) {
    // A core that stopped with a ticket would have all the others queue behind it.
    constexpr int64_t kOverdraft = 1 << 24;
    if ((fuel -= work) < 0 && (ticket == Ticket::None || fuel < -kOverdraft))
      suspend(State::Ready);
  }
  void suspend(State reason);
  /// Runs `body`. If it throws, the core fails at `site` and this never returns.
  template <typename Body>
  auto guarded(const Site* site, Body&& body) {
    try {
      return body();
    } catch (...) {
      recordFailure(site, program);
    }
    for (;;)
      suspend(State::Failed);
  }

  // For operations and functions.
  /// Sets the base of an operand. Throws a Fault if it is not wholly inside its memory.
  void bind(Operand& operand, const Site& site);
  /// The core of the block that has the on-chip buffer of `operand`.
  Core& ownerOf(const Operand& operand);
  std::span<const int64_t> argumentsOf(const Instruction& call) const {
    return {callArguments.data() + call.parameters[0], call.site->parameters.size()};
  }

  /// Fills in what the thrower has left out.
  void attribute(Fault& fault, const Site* site, int64_t inProgram) const;

  std::string name() const;
  bool hasHeldInstructions() const { return heldCount > 0; }

  Launch* launch;
  Block* block;
  const Site* const* sites; ///< Those of the kernel, by index.
  Observer* observer;
  CheckedCore* checked;          ///< What the checker keeps for this core.
  TimingHooks* timing = nullptr; ///< Null unless the launch is timed.
  int position;                  ///< In its block.
  bool isCube;
  int64_t program;
  /// In a checked launch, what is running: for a fault that is not thrown.
  const Site* blamedSite;
  int64_t blamedProgram;
  State state;
  std::exception_ptr failure;
  Buffer buffers[kOnChipSpaces];
  CrossCoreCounts crossCore;
  LateCopies lateCopies;
  SpinDetector spin;
  /// While it waits for a signal or for other ranks: where, and how to say for what.
  struct {
    const Site* site = nullptr;
    std::function<std::string()> describe;
  } awaitedRanks;
  Ticket ticket = Ticket::None;
  /// Whether its accesses to GM are those of the ticket lock itself.
  bool isAtLock() const { return ticket != Ticket::None && ticket != Ticket::Inside; }
  isa::State isa;
  vendor::Frame* libraryFrame;           ///< Of the call into the vendor's library that is running.
  ascendc::Run* foreign = nullptr;       ///< While it is in a kernel that is written in C++.
  Staging staged[3];                     ///< L0A, L0B and the bias table.
  std::vector<std::byte> functionMemory; ///< For the registers of the function that is running.

private:
  static void run();
  void finish();
  bool isBlocked(const Instruction& instruction) const;
  void waitUntilReady(const Instruction& instruction);
  bool isReleased() const;
  bool awaitsOtherCore() const;
  void waitForOthers();
  bool passesAtOnce(const Instruction& instruction);
  void execute(Instruction& instruction);
  void compute(Instruction& instruction);
  void recordFailure(const Site* site, int64_t inProgram);
  [[noreturn]] void throwOutside(const Operand& operand, const Site& site);
  [[noreturn]] void throwDeadlock() const;

  Fiber fiber;
  bool isIdle = false; ///< The fiber is between two blocks.
  int64_t fuel;
  const Instruction* awaited; ///< What holds the scalar unit.
  std::deque<Instruction> held[kPipes];
  int64_t heldCount;
  bool isYielding; ///< It could issue past a cross-core wait, but lets its partners go first.
  std::vector<int64_t> callArguments;
  int32_t flags[Flag::kCount];
};

} // namespace tilenpu
