// Loads, stores and atomics. Threads act in the order of their numbers.
#include "data/float16.h"
#include "machine/core.h"
#include "machine/launch.h"
#include "ops/combiners.h"
#include "simt/access.h"

#include <cstring>

namespace tilenpu::simt {
namespace {

template <typename T>
using LaneOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

/// Calls `body<T>()` with the signed integer of an element's size.
template <typename Body>
void withBits(int64_t bytes, Body&& body) {
  switch (bytes) {
  case 1:
    return body.template operator()<int8_t>();
  case 2:
    return body.template operator()<int16_t>();
  case 4:
    return body.template operator()<int32_t>();
  default:
    return body.template operator()<int64_t>();
  }
}

template <typename T>
T get(const std::byte* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

template <typename T>
void put(std::byte* data, T value) {
  std::memcpy(data, &value, sizeof value);
}

template <typename T>
TILENPU_WIDE void gather(LaneOf<T>* lanes, const std::byte* data, int64_t stride, int count) {
  if (stride == sizeof(T)) {
#pragma omp simd
    for (int i = 0; i < count; ++i)
      lanes[i] = get<T>(data + i * sizeof(T));
  } else if (stride == 0) {
    std::fill_n(lanes, count, get<T>(data));
  } else {
    for (int i = 0; i < count; ++i)
      lanes[i] = get<T>(data + i * stride);
  }
}

template <typename T>
TILENPU_WIDE void scatter(std::byte* data, const LaneOf<T>* lanes, int64_t stride, int count) {
  if (stride == sizeof(T)) {
#pragma omp simd
    for (int i = 0; i < count; ++i)
      put<T>(data + i * sizeof(T), lanes[i]);
  } else {
    for (int i = 0; i < count; ++i)
      put<T>(data + i * stride, lanes[i]);
  }
}

void noteChange(const Access& access) {
  Context& context = *access.group.context;
  context.changedMemory |= access.space != kStack;
  context.core.spin.changedSharedState |= access.space == Space::GM;
}

void loadElements(Access& access) {
  Value& result = access.group.out(access.step);
  int threads = access.group.active.end - access.group.active.begin;
  withBits(access.bytes, [&]<typename T>() {
    auto* lanes = result.overwrite<LaneOf<T>>();
    access.forEachPiece([&](const Piece& piece) {
      if (access.type == Type::I1)
        lanes[piece.thread] = -(get<uint8_t>(piece.data) >> access.bitOf(piece.thread) & 1);
      else if (piece.count == threads && piece.stride == 0)
        result.setUniform(get<T>(piece.data));
      else if (piece.count == 1)
        lanes[piece.thread] = get<T>(piece.data);
      else
        gather<T>(lanes + piece.thread, piece.data, piece.stride, piece.count);
    });
  });
}

template <typename T>
T combine(AtomicKind kind, T old, T value) {
  switch (kind) {
  case AtomicKind::Add:
    return old + value;
  case AtomicKind::Multiply:
    return old * value;
  case AtomicKind::Maximum:
    return Maximum{}(old, value);
  case AtomicKind::Minimum:
    return Minimum{}(old, value);
  case AtomicKind::MaximumNumber:
    return old > value || value != value ? old : value;
  case AtomicKind::MinimumNumber:
    return old < value || value != value ? old : value;
  case AtomicKind::Increment:
    return old >= value ? 0 : old + 1;
  default:
    return old == 0 || old > value ? value : old - 1;
  }
}

/// On the bits of elements, extended by their signs.
template <typename T>
T combineBits(AtomicKind kind, Type type, T old, T value) {
  using std::bit_cast;
  switch (kind) {
  case AtomicKind::And:
    return old & value;
  case AtomicKind::Or:
    return old | value;
  case AtomicKind::Xor:
    return old ^ value;
  case AtomicKind::Exchange:
  case AtomicKind::CompareAndSwap:
    return value;
  default:
    break;
  }
  if (!isFloat(type))
    return isUnsigned(type) ? combine<uint64_t>(kind, std::make_unsigned_t<T>(old),
                                                std::make_unsigned_t<T>(value))
                            : combine<int64_t>(kind, old, value);
  if constexpr (sizeof(T) >= 4) {
    using Float = std::conditional_t<sizeof(T) == 4, float, double>;
    return bit_cast<T>(combine(kind, bit_cast<Float>(old), bit_cast<Float>(value)));
  }
  return type == Type::F16 ? toF16(combine(kind, fromF16(old), fromF16(value)))
                           : toBF16(combine(kind, fromBF16(old), fromBF16(value)));
}

} // namespace

void load(Group& group, const Step& step) {
  Access access(group, step);
  loadElements(access);
  std::atomic_thread_fence(std::memory_order_acquire);
}

void store(Group& group, const Step& step) {
  Access access(group, step);
  Value& value = group.in(step, 3);
  value.spreadOver(group.threads);
  withBits(access.bytes, [&]<typename T>() {
    const auto* lanes = reinterpret_cast<LaneOf<T>*>(value.lanes);
    access.forEachPiece([&](const Piece& piece) {
      if (access.type == Type::I1) {
        uint8_t bit = 1 << access.bitOf(piece.thread);
        put<uint8_t>(piece.data, (get<uint8_t>(piece.data) & ~bit) | (lanes[piece.thread] & bit));
      } else if (piece.count == 1) {
        put<T>(piece.data, lanes[piece.thread]);
      } else {
        scatter<T>(piece.data, lanes + piece.thread, piece.stride, piece.count);
      }
    });
  });
  noteChange(access);
}

void atomic(Group& group, const Step& step) {
  Access access(group, step);
  auto kind = static_cast<AtomicKind>(step.option);
  const Value& value = group.in(step, 3);
  std::unique_lock lock(group.context->core.launch->atomics, std::defer_lock);
  if (access.space == Space::GM)
    lock.lock();
  bool changed = false;
  withBits(access.bytes, [&]<typename T>() {
    auto* olds = group.out(step).overwrite<LaneOf<T>>();
    access.forEachPiece([&](const Piece& piece) {
      for (int i = 0, thread = piece.thread; i < piece.count; ++i, ++thread) {
        std::byte* element = piece.data + i * piece.stride;
        T old = olds[thread] = get<T>(element);
        if (kind == AtomicKind::CompareAndSwap && old != T(group.in(step, 4).at(thread)))
          continue;
        T updated = combineBits<T>(kind, access.type, old, value.at(thread));
        put(element, updated);
        changed |= updated != old;
      }
    });
  });
  if (changed)
    noteChange(access);
}

/// Only arithmetic, which cannot fail or wait, runs until `endAtomic` lets go of the lock.
void beginAtomic(Group& group, const Step& step) {
  Access access(group, step);
  std::unique_lock lock(group.context->core.launch->atomics);
  withBits(access.bytes, [&]<typename T>() {
    auto* olds = group.out(step).overwrite<LaneOf<T>>();
    access.forEachPiece([&](const Piece& piece) { olds[piece.thread] = get<T>(piece.data); });
  });
  lock.release();
}

void endAtomic(Group& group, const Step& step) {
  std::lock_guard lock(group.context->core.launch->atomics, std::adopt_lock);
  Access access(group, step);
  withBits(access.bytes, [&]<typename T>() {
    access.forEachPiece([&](const Piece& piece) {
      T updated = group.in(step, 3).at(piece.thread);
      if (updated != get<T>(piece.data))
        noteChange(access);
      put(piece.data, updated);
    });
  });
}

} // namespace tilenpu::simt
