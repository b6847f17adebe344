#include "data/copy.h"

#include "data/bytes.h"
#include "data/scratch.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>

namespace tilenpu {
namespace {

/// One loop of a copy. Strides are in bytes.
struct Loop {
  int64_t size;
  int64_t to;
  int64_t from;
};

/// The two innermost loops of a copy of pieces of `bytes` contiguous bytes.
using CopyPlane = void (*)(std::byte* to, const std::byte* from, const Loop* loops, int64_t bytes);

/// Elements, and the rows of fractals, are too short to be worth a call each.
template <int Bytes>
TILENPU_WIDE void copyShortPieces(std::byte* to, const std::byte* from, const Loop* loops,
                                  int64_t) {
  Loop rows = loops[0], row = loops[1];
  for (int64_t i = 0; i < rows.size; ++i, to += rows.to, from += rows.from) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < row.size; ++j)
      copyFixed<Bytes>(to + j * row.to, from + j * row.from);
  }
}

void copyPieces(std::byte* to, const std::byte* from, const Loop* loops, int64_t bytes) {
  Loop rows = loops[0], row = loops[1];
  for (int64_t i = 0; i < rows.size; ++i, to += rows.to, from += rows.from) {
    for (int64_t j = 0; j < row.size; ++j)
      std::memmove(to + j * row.to, from + j * row.from, bytes);
  }
}

template <typename T>
TILENPU_WIDE void splatRows(std::byte* to, const std::byte* from, const Loop* loops, int64_t) {
  Loop rows = loops[0];
  int64_t length = loops[1].size;
  for (int64_t row = 0; row < rows.size; ++row, to += rows.to, from += rows.from) {
    T value;
    std::memcpy(&value, from, sizeof(T));
    for (int64_t i = 0; i < length; ++i)
      std::memcpy(to + i * sizeof(T), &value, sizeof(T));
  }
}

// Both by the logarithm of the bytes.
constexpr CopyPlane kShortCopies[] = {copyShortPieces<1>, copyShortPieces<2>,  copyShortPieces<4>,
                                      copyShortPieces<8>, copyShortPieces<16>, copyShortPieces<32>,
                                      copyShortPieces<64>};
constexpr CopyPlane kSplats[] = {splatRows<uint8_t>, splatRows<uint16_t>, splatRows<uint32_t>,
                                 splatRows<uint64_t>};

void copyNest(std::byte* to, const std::byte* from, const Loop* loops, int depth, CopyPlane plane,
              int64_t bytes) {
  if (depth == 2)
    return plane(to, from, loops, bytes);
  for (int64_t i = 0; i < loops->size; ++i)
    copyNest(to + i * loops->to, from + i * loops->from, loops + 1, depth - 1, plane, bytes);
}

void copyBytes(const View& to, const View& from) {
  int64_t element = width(to.type);
  // Two loops of one iteration make up a plane if the views have too few axes.
  Loop padded[2 + kMaxRank];
  padded[0] = padded[1] = {1, 0, 0};
  Loop* loops = padded + 2;
  int depth = 0;
  for (int axis = 0; axis < to.rank; ++axis) {
    Loop next{to.axes[axis].size, to.axes[axis].stride * element, from.axes[axis].stride * element};
    if (next.size == 1)
      continue;
    Loop& outer = loops[depth - 1];
    if (depth > 0 && outer.to == next.size * next.to && outer.from == next.size * next.from)
      outer = {outer.size * next.size, next.to, next.from};
    else
      loops[depth++] = next;
  }
  const Loop& row = loops[depth - 1];
  bool splats = row.to == element && row.from == 0;
  uint64_t bytes = element;
  if (row.to == element && row.from == element)
    bytes *= loops[--depth].size;
  int log = std::countr_zero(bytes);
  bool isShort = bytes == uint64_t{1} << log && log < std::ssize(kShortCopies);
  CopyPlane plane = splats ? kSplats[log] : isShort ? kShortCopies[log] : copyPieces;
  int padding = std::max(2 - depth, 0);
  copyNest(to.first(), from.first(), loops - padding, depth + padding, plane, bytes);
}

TILENPU_WIDE void bitsToBytes(uint64_t* __restrict lanes, const std::byte* bits, int64_t bytes) {
  for (int64_t i = 0; i < bytes; ++i) {
    // Byte k of `picked` keeps bit k alone; the addition carries it to that byte's top bit.
    uint64_t picked = std::to_integer<uint64_t>(bits[i]) * 0x0101010101010101 & 0x8040201008040201;
    lanes[i] = (picked + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
  }
}

/// A byte that is not zero becomes a one.
TILENPU_WIDE void bytesToBits(std::byte* bits, const std::byte* unpacked, int64_t bytes) {
  constexpr uint64_t low = 0x7f7f7f7f7f7f7f7f;
  for (int64_t i = 0; i < bytes; ++i) {
    uint64_t lanes;
    std::memcpy(&lanes, unpacked + 8 * i, 8);
    uint64_t ones = (((lanes & low) + low) | lanes) >> 7 & 0x0101010101010101;
    bits[i] = static_cast<std::byte>(ones * 0x0102040810204080 >> 56);
  }
}

/// A view like `bits` of a copy of its bytes in which each bit has become a byte.
View unpack(const View& bits) {
  Range bytes = bits.bytes();
  auto* lanes = scratch<uint64_t>(bytes.size());
  bitsToBytes(lanes, bits.base + bytes.begin, bytes.size());
  View view = bits;
  view.base = reinterpret_cast<std::byte*>(lanes);
  view.offset -= bytes.begin * 8;
  view.type = Type::U8;
  return view;
}

/// Whether a view of bits is all the bits of its bytes, in order.
bool isWholeBytes(const View& bits) {
  return bits.isDense() && bits.offset % 8 == 0 && bits.count() % 8 == 0;
}

void copyToBits(const View& to, const View& from) {
  Range bytes = to.bytes();
  if (isWholeBytes(to))
    return bytesToBits(to.base + bytes.begin, static_cast<const std::byte*>(gather(from)),
                       bytes.size());
  View unpacked = unpack(to);
  copyBytes(unpacked, from);
  bytesToBits(to.base + bytes.begin, unpacked.base, bytes.size());
}

} // namespace

void copy(const View& to, const View& from) {
  int64_t count = to.count();
  if (count == 0)
    return;
  if (from.type == Type::I1)
    copy(to, unpack(from));
  else if (to.type == Type::I1)
    copyToBits(to, from);
  else if (to.isDense() && from.isDense())
    std::memmove(to.first(), from.first(), count * width(to.type));
  else
    copyBytes(to, from);
}

void fill(const View& view, uint64_t bits) {
  if (view.count() == 0)
    return;
  bool isBits = view.type == Type::I1;
  if ((bits == 0 || bits == ~uint64_t{0}) && (isBits ? isWholeBytes(view) : view.isDense())) {
    Range bytes = view.bytes();
    std::memset(view.base + bytes.begin, bits & 0xff, bytes.size());
    return;
  }
  View ordered = view.footprint();
  View value = View::of(&bits, isBits ? Type::U8 : view.type, {});
  value.broadcastTo(ordered);
  copy(ordered, value);
}

const void* gather(const View& view) {
  if (view.type == Type::I1)
    return gather(unpack(view));
  if (view.isDense())
    return view.first();
  void* elements = scratchBytes(view.count() * width(view.type));
  copyBytes(View::dense(elements, view.type, view), view);
  return elements;
}

void scatter(const View& view, const void* elements) {
  copy(view, View::dense(elements, view.type == Type::I1 ? Type::U8 : view.type, view));
}

bool anyBitSet(const View& view) {
  if (view.type == Type::I1 && !isWholeBytes(view))
    return anyBitSet(unpack(view));
  bool any = false;
  forEachRun(view, [&](Range run) { any = any || anyByteSet(view.base + run.begin, run.size()); });
  return any;
}

} // namespace tilenpu
