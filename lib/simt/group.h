// Warps that run in step with each other.
#pragma once

#include "machine/footprint.h"
#include "simt/arithmetic.h"

namespace tilenpu::simt {

class ThreadRaces;

/// The storage that an access was last in. Most never leave it, and so are bound once in a call.
struct Window {
  int64_t given = kAnyRegion; ///< The region, as the threads have it.
  Range valid = {0, 0};       ///< The addresses at which an element may start.
  std::byte* base = nullptr;
  std::byte* shadow = nullptr; ///< For the checker: what stands for `base`, if anything does.
  int64_t region = kAnyRegion;
  int64_t shift = 0; ///< From an address as the thread has it to one in `region`.
  bool canRace = false;
};

/// What the threads of one call share.
struct Context {
  const Call& call;
  Core& core;
  const Program& program;
  int64_t programIndex;
  Tally* tally;       ///< Null unless the launch is timed.
  ThreadRaces* races; ///< Null unless it is checked.
  std::byte* stacks;
  std::byte* stackShadows;
  Footprint* footprints; ///< In UB, by access.
  Window* windows;       ///< By access, and then one for all accesses to the stack.

  bool readGlobalMemory = false;
  bool changedMemory = false;
  const Site* firstUndefinedRead = nullptr;
};

/// A call starts as one group of all its warps, which is fast. If some of them have to wait for
/// others, it is split into a group for each warp.
class Group {
public:
  enum class State { Ready, AtBarrier, Retrying, Done };

  /// Makes it all the threads of `call`, at the first step. `storage` has room for the registers.
  void start(Context& context, std::span<const int64_t> words, std::byte* storage);
  Group splitOff(int warp) const;

  /// Runs until it is done, reaches a barrier, or is about to try a `while` loop again.
  void run();

  /// The step that it has stopped at.
  const Step& lastStep() const { return context->program.steps[next - 1]; }
  bool isWhole() const {
    return active.isSpan && active.begin == threads.begin && active.end == threads.end;
  }
  /// A hash of all that decides what it does next, but for memory.
  uint64_t fingerprint() const;

  // For the steps.
  Value& in(const Step& step, int index) { return values[step.inputs[index]]; }
  Value& out(const Step& step) { return values[step.output]; }
  void count(Work work, int instructions = 1) {
    if (context->tally)
      context->tally->add(work, instructions * active.warps());
  }
  /// Throws if inputs from `first` up to `end`, which are `what` of the step, are uninitialised.
  void requireDefined(const Step& step, int first, int end, const char* what) const;
  void reportUndefined(const Step& step, std::string message) const;

  Context* context;
  State state;
  Mask threads;
  Mask active;
  /// By register, the threads in which it is uninitialised. Kept only if the launch is checked.
  std::vector<Mask> undefined;

private:
  /// A branch or a loop that has been entered.
  struct Frame {
    Frame(const Mask& outer, int64_t exit) : outer(outer), exit(exit) {}

    Mask outer;
    Mask otherwise; ///< The threads that have yet to take a branch's other side.
    int64_t exit;   ///< Where to go when no thread is left.
    bool hasDiverged = false;
  };

  void execute(const Step& step);
  void compute(const Step& step);
  void computeInGeneral(const Step& step);
  void traceUndefined(const Step& step);
  void move(const Step& step, bool keepsOthers);
  void narrow(const Step& step);
  void become(const Mask& chosen);

  int64_t next;
  std::vector<Value> values;
  std::vector<Frame> frames;
};

// The steps that reach beyond the registers of a thread.
void load(Group& group, const Step& step);
void store(Group& group, const Step& step);
void atomic(Group& group, const Step& step);
void beginAtomic(Group& group, const Step& step);
void endAtomic(Group& group, const Step& step);
void shuffle(Group& group, const Step& step);
void reduce(Group& group, const Step& step);
void query(Group& group, const Step& step);
void print(Group& group, const Step& step);
void assertAll(Group& group, const Step& step);

} // namespace tilenpu::simt
