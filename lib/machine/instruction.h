// Sites, which describe the ops of a kernel, and instructions, which are their executions.
#pragma once

#include "data/view.h"
#include "machine/pipes.h"
#include "machine/row_loads.h"

#include <cstdarg>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tilenpu {

class Core;
class Function;
struct Instruction;

namespace vendor {
class LibraryCall;
}

/// What an instruction does with an operand.
enum class Role : uint8_t {
  Read,
  Write,
  Update,  ///< Reads, then writes.
  Scratch, ///< Leaves garbage.
  Atomic,  ///< Reads and writes in one step.
  Poll,    ///< Reads what another core may be changing atomically.
};

constexpr bool reads(Role role) { return role != Role::Write && role != Role::Scratch; }
constexpr bool writes(Role role) { return role != Role::Read && role != Role::Poll; }

/// The instructions that the core itself carries out. Their parameters are listed.
enum class Control : uint8_t {
  None,
  SetFlag,  ///< The other pipe, the event id, and whether it is internal to an op.
  WaitFlag, ///< Likewise.
  Barrier,
  SetCrossCore,  ///< The flag id, and the SyncMode.
  WaitCrossCore, ///< Likewise.
  Lock,          ///< Waits until its operand holds the block's index.
  Unlock,
  Ticket,     ///< The Ticket that the core has from now on.
  Invalidate, ///< Empties the scalar unit's cache, which only the timing model has.
};

/// How far a core has come with the lock under which compiled code emulates atomics. That code runs
/// as it stands. This only tells the scheduler, the checker and the timing model what it is for.
enum class Ticket : uint8_t { None, Drawing, Waiting, Inside, Leaving };

/// One entry of the device library.
struct Operation {
  const char* name;
  void (*execute)(Core&, const Instruction&) = nullptr;
  /// Makes the operands describe exactly the elements touched. Runs before they are checked.
  void (*shape)(Instruction&) = nullptr;
  /// Given an instruction and its shadow, whose operands have bits set where the values are
  /// uninitialised, writes the shadows of the outputs. Runs only if some input is uninitialised.
  /// Without it, all outputs then are.
  void (*propagate)(Core&, const Instruction& values, const Instruction& shadow) = nullptr;
  /// `propagate` runs even if every input is initialised.
  bool alwaysPropagates = false;
  /// Only its buffers must be aligned: it may start anywhere inside them.
  bool startsAnywhere = false;
  /// Its output may overlap an input in any way.
  bool readsBeforeWriting = false;
  Control control = Control::None;
};

/// Marks a word of a site whose value is passed when the site is issued.
constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();

struct OperandSite {
  Role role;
  Type type;
  Space space;
  /// An immediate: its bits, and whether they are uninitialised. Otherwise: the region, the address
  /// in it, the offset, then the size and stride of each axis.
  std::vector<int64_t> words;
};

struct OperandPlace {
  Role role;
  Space space;
  int64_t region;  ///< In GM: which argument. Elsewhere, if positive: 1 + whose buffer it is.
  int64_t address; ///< Of `base`, in bytes from the start of its buffer or argument.
  int64_t bits;    ///< Of an immediate.
  int64_t undefined;
};

/// The axes come last, so that an operand of low rank is the first two cache lines of this.
struct alignas(64) Operand : OperandPlace, View {
  /// Its bytes, counted from the start of its buffer or argument.
  Range span() const {
    Range range = bytes();
    return {address + range.begin, address + range.end};
  }
};

/// The parameters of a site at which the scalar unit, or a thread, accesses one element.
enum class AccessFact { UsesResult, Exchanges, AnyLaneWins, WritesLine, Notifies };

struct Site {
  int index;
  Pipe pipe;
  Control control;
  int inputs;
  int outputs;
  const Operation* operation;
  const Function* function = nullptr; ///< Of a call. Its arguments are the `parameters`.
  std::vector<int64_t> parameters;
  std::vector<OperandSite> operands; ///< Inputs, then outputs, then scratch buffers.
  std::string name;                  ///< Of the op in the IR.
  std::string text;                  ///< What a print or an assertion says.

  /// For each operand, the bytes from its address to the end of its buffer, or 0 if unknown.
  std::vector<int64_t> bufferSizes = {};
  /// Of a call into the vendor's library. Its operands are those in GM that it writes.
  std::shared_ptr<const vendor::LibraryCall> libraryCall = {};
  /// It stands for instructions of the chip, and shares the index of the site that issues them.
  bool isOfChip = false;

  // What `precompute` derives from `operands`.
  std::vector<Operand> blanks = {};        ///< The operands, less their dynamic words.
  std::vector<uint16_t> dynamicWords = {}; ///< Where each goes, in bytes from the first operand.
  bool hasPlainShapes = false; ///< All sizes and strides are known and modest, and no size is zero.
  std::optional<RowLoad> rowLoad = {};

  void precompute();
  bool has(AccessFact fact) const {
    auto position = static_cast<size_t>(fact);
    return position < parameters.size() && parameters[position];
  }
};

constexpr int kMaxOperands = 6;
constexpr int kMaxParameters = kMaxRank + 4;

/// What `program` is outside the loop over the programs of a folded grid.
constexpr int64_t kNoProgram = -1;

struct Instruction {
  const Site* site;
  int64_t program;
  bool wasHeld;    ///< It has been in its pipe's queue.
  bool continues;  ///< It and the record before it are parts of one instruction of the chip.
  int32_t repeats; ///< Of that instruction: the vector unit's, or the fractals it loads.
  int64_t wanted;  ///< Of that instruction: how many elements of a flat input matter.
  int64_t ticket;  ///< What the timing model knows it by.
  int64_t parameters[kMaxParameters]; ///< Of a call: where the core keeps its arguments.
  Operand slots[kMaxOperands];

  /// Fills in the site's dynamic words from `words`. Those of a call are left to the core.
  void decode(const Site& from, va_list& words);

  Pipe pipe() const { return site->pipe; }
  Control control() const { return site->control; }
  std::span<Operand> operands() { return {slots, site->operands.size()}; }
  std::span<const Operand> operands() const { return {slots, site->operands.size()}; }
  std::span<Operand> inputs() { return operands().first(site->inputs); }
  std::span<const Operand> inputs() const { return operands().first(site->inputs); }
  std::span<const Operand> outputs() const {
    return operands().subspan(site->inputs, site->outputs);
  }
  Operand& in(int index = 0) { return slots[index]; }
  const Operand& in(int index = 0) const { return slots[index]; }
  Operand& out(int index = 0) { return slots[site->inputs + index]; }
  const Operand& out(int index = 0) const { return slots[site->inputs + index]; }
};

} // namespace tilenpu
