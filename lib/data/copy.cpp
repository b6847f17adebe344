#include "data/copy.h"

#include "data/scratch.h"

#include <cstring>

namespace tilenpu {
namespace {

/// One loop of a copy. Strides are in bytes.
struct Loop {
  int64_t size;
  int64_t to;
  int64_t from;
};

template <int Bytes>
void copyPieces(std::byte* to, const std::byte* from, Loop loop) {
  for (int64_t i = 0; i < loop.size; ++i) {
    // A memmove of more than one register would be a call.
    std::byte piece[Bytes];
    std::memcpy(piece, from + i * loop.from, Bytes);
    std::memcpy(to + i * loop.to, piece, Bytes);
  }
}

template <typename T>
TILENPU_WIDE void splatRows(std::byte* to, const std::byte* from, Loop rows, int64_t length) {
  for (int64_t row = 0; row < rows.size; ++row) {
    T value;
    std::memcpy(&value, from + row * rows.from, sizeof(T));
    std::byte* out = to + row * rows.to;
    for (int64_t i = 0; i < length; ++i)
      std::memcpy(out + i * sizeof(T), &value, sizeof(T));
  }
}

template <typename T>
void copyPlane(std::byte* to, const std::byte* from, Loop rows, Loop row) {
  constexpr int64_t element = sizeof(T);
  if (row.to == element && row.from == 0)
    return splatRows<T>(to, from, rows, row.size);
  bool contiguous = row.to == element && row.from == element;
  // The rows of fractals are too short to be worth a call each.
  if (contiguous && row.size * element == 32)
    return copyPieces<32>(to, from, rows);
  if (contiguous && row.size * element == 64)
    return copyPieces<64>(to, from, rows);
  for (int64_t i = 0; i < rows.size; ++i, to += rows.to, from += rows.from) {
    if (contiguous)
      std::memmove(to, from, row.size * element);
    else
      copyPieces<element>(to, from, row);
  }
}

void copyNest(std::byte* to, const std::byte* from, const Loop* loops, int depth, int64_t element) {
  if (depth > 2) {
    for (int64_t i = 0; i < loops->size; ++i)
      copyNest(to + i * loops->to, from + i * loops->from, loops + 1, depth - 1, element);
    return;
  }
  Loop rows = depth == 2 ? loops[0] : Loop{1, 0, 0};
  Loop row = depth > 0 ? loops[depth - 1] : Loop{1, element, element};
  switch (element) {
  case 1:
    return copyPlane<uint8_t>(to, from, rows, row);
  case 2:
    return copyPlane<uint16_t>(to, from, rows, row);
  case 4:
    return copyPlane<uint32_t>(to, from, rows, row);
  default:
    return copyPlane<uint64_t>(to, from, rows, row);
  }
}

void copyBytes(const View& to, const View& from) {
  int64_t element = width(to.type);
  Loop loops[kMaxRank];
  int depth = 0;
  for (int axis = 0; axis < to.rank; ++axis) {
    Loop next{to.axes[axis].size, to.axes[axis].stride * element, from.axes[axis].stride * element};
    if (next.size == 1)
      continue;
    Loop* outer = depth > 0 ? &loops[depth - 1] : nullptr;
    if (outer && outer->to == next.size * next.to && outer->from == next.size * next.from)
      *outer = {outer->size * next.size, next.to, next.from};
    else
      loops[depth++] = next;
  }
  copyNest(to.first(), from.first(), loops, depth, element);
}

/// A view like `bits` of a copy of its bytes in which each bit has become a byte.
View unpack(const View& bits) {
  Range bytes = bits.bytes();
  auto* lanes = scratch<uint64_t>(bytes.size());
  for (int64_t i = 0; i < bytes.size(); ++i) {
    // Byte k of `picked` keeps bit k alone; the addition carries it to that byte's top bit.
    uint64_t byte = std::to_integer<uint64_t>(bits.base[bytes.begin + i]);
    uint64_t picked = byte * 0x0101010101010101 & 0x8040201008040201;
    lanes[i] = (picked + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
  }
  View view = bits;
  view.base = reinterpret_cast<std::byte*>(lanes);
  view.offset -= bytes.begin * 8;
  view.type = Type::U8;
  return view;
}

/// Writes what `unpack` gave back to `bits`. A byte that is not zero becomes a one.
void pack(const View& bits, const View& unpacked) {
  Range bytes = bits.bytes();
  constexpr uint64_t low = 0x7f7f7f7f7f7f7f7f;
  for (int64_t i = 0; i < bytes.size(); ++i) {
    uint64_t lanes;
    std::memcpy(&lanes, unpacked.base + 8 * i, 8);
    uint64_t ones = (((lanes & low) + low) | lanes) >> 7 & 0x0101010101010101;
    bits.base[bytes.begin + i] = static_cast<std::byte>(ones * 0x0102040810204080 >> 56);
  }
}

TILENPU_WIDE bool anyByteSet(const std::byte* bytes, int64_t count) {
  uint8_t any = 0;
  for (int64_t i = 0; i < count; ++i)
    any |= std::to_integer<uint8_t>(bytes[i]);
  return any != 0;
}

} // namespace

void copy(const View& to, const View& from) {
  if (to.count() == 0)
    return;
  if (from.type == Type::I1)
    return copy(to, unpack(from));
  if (to.type != Type::I1)
    return copyBytes(to, from);
  View unpacked = unpack(to);
  copyBytes(unpacked, from);
  pack(to, unpacked);
}

void fill(const View& view, uint64_t bits) {
  View value = View::of(&bits, view.type == Type::I1 ? Type::U8 : view.type, {});
  value.broadcastTo(view);
  copy(view, value);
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
  if (view.type == Type::I1)
    return anyBitSet(unpack(view));
  bool any = false;
  forEachRun(view, [&](Range run) { any = any || anyByteSet(view.base + run.begin, run.size()); });
  return any;
}

} // namespace tilenpu
