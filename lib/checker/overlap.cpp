#include "checker/overlap.h"

#include "data/geometry.h"
#include "machine/fault.h"

#include <algorithm>

namespace tilenpu {
namespace {

constexpr int64_t kNoLane = -1;

bool haveSame(int64_t Axis::* member, const View& a, const View& b) {
  return std::equal(a.axes, a.axes + a.rank, b.axes, b.axes + b.rank, [&](Axis x, Axis y) {
    return x.size == y.size && (x.size == 1 || x.*member == y.*member);
  });
}

/// Whether each lane writes over its own input, or over a narrower part of earlier ones.
bool isInPlace(const Operand& in, const Operand& out) {
  if (in.first() != out.first())
    return false;
  if (in.isDense() && out.isDense())
    return width(out.type) <= width(in.type);
  return width(out.type) == width(in.type) && haveSame(&Axis::stride, in, out);
}

/// Calls `visit(bytes)` with each run of `operand` that is in `window`, counted from its start.
template <typename Visit>
void forEachRunIn(const Operand& operand, Range window, Visit visit) {
  forEachRun(operand, [&](Range run) {
    Range part = Range{operand.address + run.begin, operand.address + run.end} & window;
    if (!part.empty())
      visit(Range{part.begin - window.begin, part.end - window.begin});
  });
}

/// The halves of each row of one tile interleave, but have no byte in common.
bool shareBytes(const Operand& in, const Operand& out, Range window) {
  std::vector<char> written(window.size());
  forEachRunIn(out, window, [&](Range run) { std::fill_n(&written[run.begin], run.size(), 1); });
  bool shared = false;
  forEachRunIn(in, window, [&](Range run) {
    shared |= std::ranges::count(std::span(&written[run.begin], run.size()), 1) > 0;
  });
  return shared;
}

/// Calls `visit(lane, byte)` with each byte of `operand` in `window`, counted from its start.
template <typename Visit>
void forEachByteIn(const Operand& operand, Range window, Visit visit) {
  int64_t lane = 0, size = width(operand.type);
  forEachOffset(operand.axes, operand.rank, operand.offset, [&](int64_t offset) {
    int64_t first = operand.address + offset * size;
    Range part = Range{first, first + size} & window;
    for (int64_t byte = part.begin; byte < part.end; ++byte)
      visit(lane, byte - window.begin);
    ++lane;
  });
}

void requireLanesApart(const Site& site, const Operand& in, const Operand& out, Range window) {
  std::vector<int64_t> writers(window.size(), kNoLane);
  forEachByteIn(out, window, [&](int64_t lane, int64_t byte) { writers[byte] = lane; });
  int64_t perRepeat = kRepeatBytes / std::max(width(in.type), width(out.type));
  forEachByteIn(in, window, [&](int64_t lane, int64_t byte) {
    int64_t writer = writers[byte];
    if (writer == kNoLane || writer == lane || writer / perRepeat > lane / perRepeat)
      return;
    throw Fault{FaultKind::Race,
                text("the operands of '", site.name, "' partly overlap: element ", writer,
                     " of the output is written to byte ", window.begin + byte,
                     " of UB, where element ", lane, " of an input is read"),
                {{nullptr, "put the output at exactly the input's address, or apart from it"}}};
  });
}

} // namespace

void requireSafeOverlap(const Instruction& instruction) {
  // With a scratch buffer it is several instructions, which may copy an input first.
  auto isScratch = [](const Operand& operand) { return operand.role == Role::Scratch; };
  if (instruction.pipe() != Pipe::V || instruction.site->operation->readsBeforeWriting ||
      std::ranges::any_of(instruction.operands(), isScratch))
    return;
  auto hasLanes = [](const Operand& operand) {
    return operand.space == Space::UB && operand.type != Type::I1;
  };
  for (const Operand& out : instruction.outputs()) {
    for (const Operand& in : instruction.inputs()) {
      if (!hasLanes(in) || !hasLanes(out))
        continue;
      Range window = in.span() & out.span();
      if (!window.empty() && haveSame(&Axis::size, in, out) && !isInPlace(in, out) &&
          shareBytes(in, out, window))
        requireLanesApart(*instruction.site, in, out, window);
    }
  }
}

} // namespace tilenpu
