#include "data/dense.h"

#include "data/float16.h"

namespace tilenpu {
namespace {

/// Calls `body.operator()<S>()` with the C++ type in which `type` is gathered.
template <typename Body>
auto withStorageType(Type type, Body&& body) {
  switch (type) {
  case Type::I8:
    return body.template operator()<int8_t>();
  case Type::I16:
    return body.template operator()<int16_t>();
  case Type::I32:
    return body.template operator()<int32_t>();
  case Type::I64:
    return body.template operator()<int64_t>();
  case Type::I1:
  case Type::U8:
    return body.template operator()<uint8_t>();
  case Type::U32:
    return body.template operator()<uint32_t>();
  case Type::U64:
    return body.template operator()<uint64_t>();
  case Type::F32:
    return body.template operator()<float>();
  case Type::F64:
    return body.template operator()<double>();
  default:
    return body.template operator()<uint16_t>();
  }
}

bool isHalf(Type type) { return type == Type::F16 || type == Type::BF16; }

/// `count` elements as To: the same memory if they are already.
template <typename To, typename From>
const To* converted(const From* from, int64_t count) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else {
    To* __restrict to = scratch<To>(count);
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<To>(from[i]);
    return to;
  }
}

const float* readHalves(const View& view) {
  auto* values = scratch<float>(view.count());
  auto widen = view.type == Type::F16 ? widenF16 : widenBF16;
  widen(values, static_cast<const uint16_t*>(gather(view)), view.count());
  return values;
}

void writeHalves(const View& view, const float* values) {
  auto* halves = scratch<uint16_t>(view.count());
  (view.type == Type::F16 ? narrowF16 : narrowBF16)(halves, values, view.count());
  scatter(view, halves);
}

template <typename T>
void writeBits(const View& view, const T* values) {
  int64_t count = view.count();
  uint8_t* __restrict lanes = scratch<uint8_t>(count);
  for (int64_t i = 0; i < count; ++i)
    lanes[i] = values[i] != 0;
  scatter(view, lanes);
}

} // namespace

template <typename T>
const T* read(const View& view) {
  if (isHalf(view.type))
    return converted<T>(readHalves(view), view.count());
  return withStorageType(view.type, [&]<typename S>() {
    return converted<T>(static_cast<const S*>(gather(view)), view.count());
  });
}

template <typename T>
T* prepare(const View& view) {
  bool same = withStorageType(view.type, []<typename S>() { return std::is_same_v<S, T>; });
  return same && view.isDense() ? reinterpret_cast<T*>(view.first()) : scratch<T>(view.count());
}

template <typename T>
void write(const View& view, const T* elements) {
  if (isHalf(view.type))
    return writeHalves(view, converted<float>(elements, view.count()));
  if (view.type == Type::I1)
    return writeBits(view, elements);
  withStorageType(view.type, [&]<typename S>() {
    const void* stored = converted<S>(elements, view.count());
    if (stored != view.first() || !view.isDense())
      scatter(view, stored);
  });
}

#define TILENPU_INSTANTIATE(T)                                                                     \
  template const T* read(const View&);                                                             \
  template T* prepare(const View&);                                                                \
  template void write(const View&, const T*);

TILENPU_INSTANTIATE(float)
TILENPU_INSTANTIATE(double)
TILENPU_INSTANTIATE(int32_t)
TILENPU_INSTANTIATE(int64_t)
TILENPU_INSTANTIATE(uint64_t)

} // namespace tilenpu
