// Copies between GM and the buffers, and within UB.
#include "isa/copies.h"

#include "data/dense.h"
#include "isa/lanes.h"
#include "ops/library.h"

namespace tilenpu::isa {
namespace {

using enum Role;

constexpr int64_t kMaxBursts = 4095;

/// The whole source is read before anything is written.
void moveAtOnce(Core&, const Instruction& instruction) {
  const View& in = instruction.in();
  View held = View::dense(scratchBytes(in.count() * width(in.type)), in.type, in);
  copy(held, in);
  scatter(instruction.out(), held.base);
}

/// Rows of bytes.
struct Side {
  Pointer start;
  int64_t pitch;
};

void emitRows(Emitter& e, Pipe pipe, Type type, Side to, Side from, int64_t count, int64_t length) {
  std::optional<Type> atomic = to.start.space == Space::GM ? atomicType(e) : std::nullopt;
  int64_t all = to.start.address | to.pitch | from.start.address | from.pitch | length;
  type = atomic.value_or(type);
  if (all % width(type) != 0) {
    if (atomic)
      e.refuse("an atomic operation on parts of elements", FaultKind::Misaligned);
    type = Type::U8;
  }
  auto rowsOf = [&](Side side) {
    return operandAt(side.start, type,
                     {{count, side.pitch / width(type)}, {length / width(type), 1}});
  };
  Operand both[] = {rowsOf(from), rowsOf(to)};
  joinAxes(both);
  // Bursts run in order, so within UB they may move data down over what has been read.
  bool movesDown =
      pipe == Pipe::V && to.start.address <= from.start.address && to.pitch <= from.pitch;
  e.emit(atomic ? atomicOn(e, pipe) : movesDown ? moveInUB() : copyOn(pipe), both);
}

void requireByteBursts(const Emitter& e, Type type, Bursts bursts) {
  e.requireType(type, kOf8Bits | kOf16Bits | kOf32Bits);
  e.requireRange("a number of bursts", bursts.count, 0, kMaxBursts);
  e.requireRange("a burst length", bursts.length, 0, (1 << 21) - 1);
  e.requireRange("a gap", bursts.fromGap, 0, UINT32_MAX);
  e.requireRange("a gap", bursts.toGap, 0, UINT32_MAX);
}

} // namespace

const Form& copyOn(Pipe pipe) {
  auto on = [](Pipe pipe) { return Form("copy", pipe, {Read, Write}); };
  static const Form forms[] = {on(Pipe::V),    on(Pipe::M),    on(Pipe::MTE1),
                               on(Pipe::MTE2), on(Pipe::MTE3), on(Pipe::FIX)};
  return forms[static_cast<int>(pipe) - static_cast<int>(Pipe::V)];
}

const Form& moveInUB() {
  static const Form form(
      {.name = "move", .execute = moveAtOnce, .propagate = moveShadows, .readsBeforeWriting = true},
      Pipe::V, {Read, Write});
  return form;
}

std::optional<Type> atomicType(const Emitter& e) {
  using enum Type;
  constexpr Type types[] = {F32, F16, I16, I32, I8, BF16};
  int64_t code = e.core.isa.control >> State::kAtomicTypeShift & 7;
  e.requireRange("an atomic type", code, 0, std::ssize(types));
  return code ? std::optional(types[code - 1]) : std::nullopt;
}

const Form& atomicOn(const Emitter& e, Pipe pipe) {
  auto on = [](Pipe pipe) {
    return std::array{Form("store_add", pipe, {Read, Atomic}),
                      Form("store_max", pipe, {Read, Atomic}),
                      Form("store_min", pipe, {Read, Atomic})};
  };
  static const std::array forms = {on(Pipe::MTE3), on(Pipe::FIX)};
  int64_t kind = e.core.isa.control >> State::kAtomicKindShift & 3;
  e.requireRange("an atomic operation", kind, 0, 2);
  return forms[pipe == Pipe::FIX][kind];
}

void copyBlocks(Type type, Pointer to, Pointer from, Bursts bursts) {
  Emitter e("a copy of blocks");
  auto isBuffer = [](Space space) { return space == Space::UB || space == Space::L1; };
  bool loads = from.space == Space::GM && isBuffer(to.space);
  bool stores = to.space == Space::GM && isBuffer(from.space);
  if (!loads && !stores && (from.space != Space::UB || to.space != Space::UB))
    e.refuse(text("no path from ", nameOf(from.space), " to ", nameOf(to.space)));
  e.requireRange("a number of bursts", bursts.count, 0, kMaxBursts);
  for (int64_t blocks : {bursts.length, bursts.fromGap, bursts.toGap})
    e.requireRange("a length or a gap", blocks, 0, 65535);
  for (Pointer pointer : {to, from})
    e.requireAligned(pointer, isOnChip(pointer.space) ? kBlock : 1);
  e.repeats = bursts.count * ceilDiv(bursts.length * kBlock, kRepeat);
  emitRows(e,
           loads    ? Pipe::MTE2
           : stores ? Pipe::MTE3
                    : Pipe::V,
           type, {to, (bursts.length + bursts.toGap) * kBlock},
           {from, (bursts.length + bursts.fromGap) * kBlock}, bursts.count, bursts.length * kBlock);
}

void loadPadded(Type type, int64_t to, Pointer from, Bursts bursts, int64_t left, int64_t right) {
  Emitter e("copy_gm_to_ubuf_align");
  requireByteBursts(e, type, bursts);
  int64_t size = width(type);
  e.requireRange("a left padding", left, 0, kBlock / size);
  e.requireRange("a right padding", right, 0, kBlock / size);
  e.requireAligned(inUB(to));
  if (bursts.length % size != 0)
    e.refuse("a burst that ends inside an element", FaultKind::Misaligned);
  if (bursts.length == 0)
    return;
  int64_t end = left * size + bursts.length, row = roundUp(end + right * size, kBlock);
  int64_t toPitch = row + bursts.toGap * kBlock, fromPitch = bursts.length + bursts.fromGap;
  emitRows(e, Pipe::MTE2, type, {inUB(to + left * size), toPitch}, {from, fromPitch}, bursts.count,
           bursts.length);
  Axis rows{bursts.count, toPitch / size}, rest{(row - end) / size, 1};
  // Without padding, the rest of the last block repeats the first element.
  Operand padding = left || right ? immediate({e.core.isa.padding}, type)
                                  : operandAt(inUB(to), type, {rows, {rest.size, 0}});
  e.emit(copyOn(Pipe::MTE2), {padding, operandAt(inUB(to + end), type, {rows, rest})});
  e.emit(copyOn(Pipe::MTE2), {padding, operandAt(inUB(to), type, {rows, {left, 1}})});
}

void storeUnpadded(Type type, Pointer to, int64_t from, Bursts bursts) {
  Emitter e("copy_ubuf_to_gm_align");
  requireByteBursts(e, type, bursts);
  e.requireAligned(inUB(from));
  emitRows(e, Pipe::MTE3, type, {to, bursts.length + bursts.toGap},
           {inUB(from), roundUp(bursts.length, kBlock) + bursts.fromGap * kBlock}, bursts.count,
           bursts.length);
}

void fillMatrix(Type type, Pointer to, Scalar pattern, Bursts bursts) {
  Emitter e("create_matrix");
  e.requireType(type, kOf16Bits | kOf32Bits);
  for (int64_t number : {bursts.count, bursts.length, bursts.toGap})
    e.requireRange("a count, a length or a gap", number, 0, 32767);
  bool isInL1 = to.space == Space::L1;
  int64_t bytes = isInL1 ? kBlock : kFractal, unit = bytes / width(type);
  e.requireAligned(to, bytes);
  e.emit(
      copyOn(isInL1 ? Pipe::MTE2 : Pipe::MTE1),
      {immediate(pattern, type), operandAt(to, type,
                                           {{bursts.count, (bursts.length + bursts.toGap) * unit},
                                            {bursts.length * unit, 1}})});
}

void loadNd2Nz(Type type, int64_t to, Pointer from, const Nd2Nz& shape) {
  static const Form form(findOperation("nd2nz"), Pipe::MTE2, {Read, Write});
  Emitter e("copy_gm_to_cbuf_multi_nd2nz");
  e.requireType(type, kOf8Bits | kOf16Bits | kOf32Bits);
  e.requireRange("a number of matrices", shape.matrices, 0, kMaxBursts);
  e.requireRange("a number of rows", shape.rows, 0, 16384);
  e.requireRange("a number of columns", shape.columns, 0, 65535);
  e.requireRange("a row stride", shape.fromRowStride, shape.rows > 1, 65535);
  e.requireRange("a matrix stride", shape.fromMatrixStride, 0, 65535);
  e.requireRange("a matrix stride", shape.toMatrixStride, 0, 65535);
  e.requireRange("a stride of strips in L1", shape.toStripStride, 0, 16384);
  e.requireRange("a stride of rows in L1", shape.toRowStride, 0, 16384);
  e.requireAligned(inL1(to));
  int64_t perBlock = kBlock / width(type);
  for (int64_t matrix = 0; matrix < shape.matrices; ++matrix)
    e.emit(form, {operandAt(from, type, {{shape.rows, shape.fromRowStride}, {shape.columns, 1}},
                            matrix * shape.fromMatrixStride),
                  operandAt(inL1(to), type,
                            {{1, shape.toStripStride * perBlock},
                             {1, 0},
                             {1, shape.toRowStride * perBlock},
                             {perBlock, 1}},
                            matrix * shape.toMatrixStride)});
}

} // namespace tilenpu::isa
