#include "checker/library_limits.h"

#include "data/rounding.h"
#include "machine/fault.h"
#include "machine/global_memory.h"
#include "ops/library.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <unordered_map>

namespace tilenpu {
namespace {

constexpr int64_t kBlockBits = 256;

int64_t bitWidth(Type type) { return type == Type::I1 ? 1 : 8 * width(type); }
int64_t perBlock(const View& view) { return kBlockBits / bitWidth(view.type); }
std::span<const Axis> axesOf(const View& view) { return {view.axes, size_t(view.rank)}; }

bool stepsByBlocks(const View& view, Axis axis) {
  return axis.size == 1 || axis.stride % perBlock(view) == 0;
}

bool startsBlock(const Operand& operand) {
  return (8 * operand.address + operand.offset * bitWidth(operand.type)) % kBlockBits == 0;
}

bool hasGapsInRows(const View& view) { return view.last().size > 1 && view.last().stride != 1; }

bool rowsStartBlocks(const View& view) {
  return std::all_of(view.axes, view.axes + view.rank - 1,
                     [&](Axis axis) { return stepsByBlocks(view, axis); });
}

auto tiles(std::span<const Operand> operands) {
  return std::views::filter(operands, [](const Operand& operand) {
    return operand.space == Space::UB && operand.role != Role::Scratch;
  });
}

class Rules {
public:
  Rules(const Instruction& instruction, const Chip& chip)
      : instruction(instruction), site(*instruction.site), chip(chip) {}

  void load() const {
    const Operand &far = instruction.in(), &near = instruction.out();
    if (near.space == Space::UB && near.rank > 1 && far.last().stride <= 0 &&
        !goesByElements(near, far))
      requireBurstsOnBlocks(near, far);
  }

  void store() const {
    const Operand &near = instruction.in(), &far = instruction.out();
    bool byElements = goesByElements(near, far);
    if (far.role == Role::Atomic && (byElements || !startsBlock(near)))
      refuse(FaultKind::Misaligned, "is atomic only if each row starts a 32-byte block of UB",
             "otherwise the vendor's library stores nothing, or stores plainly");
    if (!byElements)
      requireBurstsOnBlocks(near, far);
  }

  void elementwise() const {
    const Operand& out = instruction.out();
    bool broadcasts = std::ranges::any_of(instruction.inputs(), [&](const Operand& in) {
      return in.space == Space::UB && in.count() < out.count();
    });
    // Comparisons and selections fall back on the scalar unit, but logic on masks does not.
    bool isOnMasks = out.type == Type::I1 && instruction.in().type == Type::I1;
    if (!broadcasts && out.last().size > 1 && !isOnMasks)
      return;
    for (const Operand& tile : tiles(instruction.operands())) {
      if (tile.last().size == out.last().size)
        requireAlignedRows(tile);
    }
  }

  void cast() const {
    const Operand &in = instruction.in(), &out = instruction.out();
    auto mode = static_cast<Rounding>(instruction.parameters[0]);
    // The scalar unit, which takes over otherwise, lacks these.
    if (in.type == Type::BF16 || out.type == Type::BF16 || mode == Rounding::Odd)
      alignedRows();
    if (mode != Rounding::TruncateAndWrap || width(out.type) != 1 || isFloat(in.type))
      return;
    alignedRows();
    // It transposes squares of 32 x 32 bytes.
    requireRoom(out, std::max(out.rank - 2, 0), out.rank == 1 ? 1024 : 32);
  }

  void broadcast() const {
    const Operand &in = instruction.in(), &out = instruction.out();
    if (out.space != Space::UB)
      return;
    requireContiguousRows(out);
    if (in.space == Space::UB && width(in.type) == 1 && in.type != Type::I1 &&
        in.last().size < out.last().size)
      refuse(FaultKind::Misaligned, "cannot repeat bytes along the last axis",
             "cast the tile to f16 and back");
  }

  void transpose() const {
    const Operand &in = instruction.in(), &out = instruction.out();
    contiguousRows();
    const int64_t* order = instruction.parameters;
    int last = in.rank - 1, rows = std::find(order, order + last, last) - order;
    if (rows == last)
      return;
    Axis across = in.axes[order[last]], down = out.axes[rows];
    int64_t block = perBlock(in), tile = block;
    bool isAligned = startsBlock(in) && startsBlock(out) && across.stride % block == 0 &&
                     down.stride % block == 0;
    if (width(in.type) == 4) {
      isAligned &= across.stride % 16 == 0 || down.stride % 16 == 0;
      tile = roundUp(across.size, block) % 16 == 0 ? block : 16;
    }
    if (isAligned && down.size > 1)
      requireRoom(out, rows, tile);
    else if (isAligned && across.size > 1)
      requireRoom(out, tile * roundUp(across.size, block));
  }

  void sort() const {
    constexpr int64_t kRow = 32;
    if (instruction.in().last().size == 1)
      return;
    alignedRows();
    for (const Operand& tile : tiles(instruction.operands())) {
      int64_t length = roundUp(tile.last().size, kRow);
      if (std::any_of(tile.axes, tile.axes + tile.rank - 1,
                      [&](Axis axis) { return axis.size > 1 && axis.stride < length; }))
        refuse(FaultKind::OutOfBounds,
               text("pads each row to ", length, " elements in place, over the next row"),
               "give the rows of its operands that stride");
      requireRoom(tile, tile.rank - 1, kRow);
    }
  }

  void exclusiveOr() const {
    elementwise();
    auto hasGaps = [](const Operand& tile) { return tile.type == Type::I1 && !tile.isDense(); };
    if (std::ranges::any_of(tiles(instruction.operands()), hasGaps))
      refuse(FaultKind::Misaligned, "takes a mask as one row, whatever its strides",
             "apply it to whole rows, with their padding");
  }

  /// The parameters are the start, and then the step along each axis.
  void arange() const {
    const Operand& out = instruction.out();
    const int64_t* words = instruction.parameters;
    contiguousRows();
    if (out.rank == 1 && out.last().stride != 1 && words[0] != 0)
      refuse(FaultKind::Misaligned, "multiplies its start by the stride of its output",
             "give the output a stride of 1");
    if (out.rank != 2 || words[2] == 0 || words[2] == -1 || out.count() <= perBlock(out))
      return;
    bool isOneRow = out.isDense() && words[1] % words[2] == 0;
    if (words[1] / words[2] == out.last().size && !isOneRow)
      refuse(FaultKind::Race, "first fills this tile as one row, and does not wait for that",
             "count along each row with a varange of its own");
  }

  void reduce() const {
    const Operand &in = instruction.in(), &scratch = instruction.operands().back();
    requireContiguousRows(in);
    std::string_view name = site.operation->name;
    bool foldsInScratch = !name.ends_with("index") && (!isFloat(in.type) || name.ends_with("prod"));
    int64_t length = in.last().size, block = perBlock(in);
    if (scratch.role != Role::Scratch || !foldsInScratch || length == 1 || length > block ||
        instruction.out().last().size != 1)
      return;
    int64_t rows = in.rank > 1 ? in.axes[in.rank - 2].size : 1;
    requireScratch((name.ends_with("xor") ? 3 : 2) * rows * block);
  }

  void contiguousRows() const {
    for (const Operand& tile : tiles(instruction.operands()))
      requireContiguousRows(tile);
  }

  void alignedRows() const {
    contiguousRows();
    for (const Operand& tile : tiles(instruction.operands()))
      requireAlignedRows(tile);
  }

  void nd2nz() const { requireRowMajor(instruction.in(), 16384, 65535); }

  void fixpipe() const {
    if (site.pipe == Pipe::FIX)
      requireRowMajor(instruction.out(), 8192, 4095);
    else
      nz2nd();
  }

  void nz2nd() const {
    const Operand &in = instruction.in(), &out = instruction.out();
    if (!out.isDense() || in.axes[0].size != out.last().size / in.last().size + 1)
      refuse(
          FaultKind::OutOfBounds,
          "ignores the strides in GM, and writes past the matrix unless its last strip is ragged",
          "store the matrix through the vector unit, or as a product with fixpipe");
  }

  void wideProduct() const { requireScratch(3 * roundUp(instruction.out().last().size, 16)); }

  /// The parameters are those that lib/ops/cube.cpp lists.
  template <Space To>
  void stage() const {
    const Operand& in = instruction.in();
    const int64_t* words = instruction.parameters;
    if (in.rank != 4 || words[0] <= 0 || words[1] <= 0 || words[2] <= 0)
      return;
    bool isAlongRows = To == Space::L0A ? !words[4] : words[5];
    int64_t extent =
        isAlongRows ? in.axes[1].size * in.axes[2].size : in.axes[0].size * in.axes[3].size;
    int64_t depth = std::max<int64_t>(perBlock(in), 16);
    requireFit(To, roundUp(extent, depth) * depth * width(in.type), "one step of k");
    if (To == Space::L0B && words[7])
      requireFit(Space::BiasTable, 4 * extent, "the bias");
  }

private:
  [[noreturn]] void refuse(FaultKind kind, const std::string& what, const char* advice) const {
    throw Fault{kind, text("on the 910B, '", site.name, "' ", what), {{nullptr, advice}}};
  }

  /// Whether the library has the scalar unit do a copy between UB and GM.
  static bool goesByElements(const Operand& near, const Operand& far) {
    auto suitsBursts = [&](Axis axis) { return axis.stride == 1 || stepsByBlocks(near, axis); };
    if (!std::ranges::all_of(axesOf(near).last(std::min(near.rank, 3)), suitsBursts) ||
        (!startsBlock(near) && near.last().stride != 1))
      return true;
    if (near.rank != 2 || (near.last().stride == 1 && far.last().stride == 1))
      return false;
    auto isTransposed = [](const View& view) { return view.axes[0].stride < view.axes[1].stride; };
    return (isTransposed(near) || isTransposed(far)) &&
           (near.axes[0].stride | near.axes[1].stride) % perBlock(near) != 0;
  }

  /// A burst is a contiguous row of GM, or else one element.
  void requireBurstsOnBlocks(const Operand& near, const Operand& far) const {
    for (int axis = std::max(near.rank - 3, 0); axis < near.rank; ++axis) {
      Axis steps{instruction.in().axes[axis].size, near.axes[axis].stride};
      bool isBurst = axis == near.rank - 1 && far.last().stride == 1;
      if (!isBurst && !stepsByBlocks(near, steps))
        refuse(FaultKind::Misaligned,
               text("moves each element as a burst, since its last stride in GM is ",
                    far.last().stride, " or its rows are single elements, but bursts are ",
                    "32 bytes apart in UB, not ", steps.stride * width(near.type)),
               "give each element a block of UB, or make the copy contiguous in GM");
    }
  }

  void requireContiguousRows(const Operand& tile) const {
    if (tile.space == Space::UB && hasGapsInRows(tile))
      refuse(FaultKind::Misaligned, text("needs a last stride of 1, not ", tile.last().stride),
             "copy the tile into a buffer with contiguous rows");
  }

  void requireAlignedRows(const Operand& tile) const {
    if (!rowsStartBlocks(tile))
      refuse(FaultKind::Misaligned,
             text(verbFor(tile.role), " rows that do not each start a 32-byte block of UB"),
             "pad the rows, or collapse the tile to one axis");
  }

  /// The library rounds the size of `axis` up to a multiple of `unit`.
  void requireRoom(const Operand& tile, int axis, int64_t unit) const {
    View padded = tile;
    padded.axes[axis].size = roundUp(tile.axes[axis].size, unit);
    requireRoom(tile, padded.elements().end - tile.offset);
  }

  void requireRoom(const Operand& tile, int64_t elements) const {
    size_t position = &tile - instruction.slots;
    int64_t needed = (tile.offset + elements) * width(tile.type);
    int64_t room = position < site.bufferSizes.size() ? site.bufferSizes[position] : 0;
    if (room > 0 && needed > roundUp(room, kBlockBits / 8))
      refuse(FaultKind::OutOfBounds,
             text("works on whole squares or rows, and so writes ", needed,
                  " bytes of a buffer of ", room, " at byte ", tile.address, " of UB"),
             "make the buffer that large, and give the op a subview of it");
  }

  /// For the ops that the vendor's own compiler gives too little.
  void requireScratch(int64_t elements) const {
    const Operand& scratch = instruction.operands().back();
    if (scratch.role == Role::Scratch && roundUp(scratch.count(), perBlock(scratch)) < elements)
      refuse(FaultKind::OutOfBounds,
             text("writes ", elements, " elements of a temp_buffer of ", scratch.count()),
             "make the buffer that large");
  }

  void requireRowMajor(const Operand& matrix, int64_t mostRows, int64_t mostColumns) const {
    if (matrix.rank != 2 || matrix.space != Space::GM)
      return;
    Axis row = matrix.axes[0];
    if (hasGapsInRows(matrix) || (row.size > 1 && row.stride <= 0))
      refuse(FaultKind::OutOfBounds,
             text("needs contiguous rows a positive stride apart, but has the strides ", row.stride,
                  " and ", matrix.last().stride),
             "move such a matrix a row at a time, or through the vector unit");
    if (row.size > mostRows || matrix.last().size > mostColumns)
      refuse(FaultKind::OutOfBounds,
             text("moves at most ", mostRows, " rows of ", mostColumns, " elements"),
             "split the matrix");
  }

  void requireFit(Space space, int64_t bytes, const char* what) const {
    int64_t size = chip.size[static_cast<int>(space)];
    if (bytes > size)
      refuse(
          FaultKind::OutOfBounds,
          text("needs ", bytes, " bytes of ", nameOf(space), " for ", what, ", but it has ", size),
          "split the product into smaller tiles");
  }

  const Instruction& instruction;
  const Site& site;
  const Chip& chip;
};

using Rule = void (Rules::*)() const;

Rule ruleFor(const Operation& operation) {
  static const auto rules = [] {
    std::unordered_map<const Operation*, Rule> byOperation;
    for (auto [name, rule] : std::initializer_list<std::pair<const char*, Rule>>{
             {"load", &Rules::load},
             {"store", &Rules::store},
             {"store_add", &Rules::store},
             {"store_max", &Rules::store},
             {"store_min", &Rules::store},
             {"vcast", &Rules::cast},
             {"vbrc", &Rules::broadcast},
             {"vtranspose", &Rules::transpose},
             {"vsort", &Rules::sort},
             {"vcumsum", &Rules::alignedRows},
             {"vcumprod", &Rules::alignedRows},
             {"vxor", &Rules::exclusiveOr},
             {"varange", &Rules::arange},
             {"vflip", &Rules::contiguousRows},
             {"vgather", &Rules::contiguousRows},
             {"vmulext", &Rules::wideProduct},
             {"nd2nz", &Rules::nd2nz},
             {"fixpipe", &Rules::fixpipe},
             {"load_l0a", &Rules::stage<Space::L0A>},
             {"load_l0b", &Rules::stage<Space::L0B>}})
      byOperation[&findOperation(name)] = rule;
    return byOperation;
  }();
  if (auto found = rules.find(&operation); found != rules.end())
    return found->second;
  if (operation.shape == broadcastInputs || operation.shape == broadcastBits)
    return &Rules::elementwise;
  return std::string_view(operation.name).starts_with("vreduce") ? &Rules::reduce : nullptr;
}

} // namespace

void requireWithinLibrary(const Instruction& instruction, const Chip& chip) {
  // An empty operand cancels the op, and the core reports sizes that are not sane.
  for (const Operand& operand : instruction.operands()) {
    auto isOdd = [](Axis axis) { return axis.size <= 0 || axis.size >> 28; };
    if (operand.role != Role::Scratch && operand.space != Space::Immediate &&
        (operand.rank == 0 || std::ranges::any_of(axesOf(operand), isOdd)))
      return;
  }
  if (Rule rule = ruleFor(*instruction.site->operation))
    (Rules(instruction, chip).*rule)();
}

bool spoilsInputs(const Site& site) {
  static const Operation* power = &findOperation("vpow");
  return site.operation == power;
}

} // namespace tilenpu
