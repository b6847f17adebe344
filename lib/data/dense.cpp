#include "data/dense.h"

#include "data/float16.h"

#include <algorithm>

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

template <typename To, typename From>
TILENPU_WIDE void convertLoop(To* __restrict to, const From* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = static_cast<To>(from[i]);
}

/// `count` elements as To: the same memory if they are already.
template <typename To, typename From>
const To* converted(const From* from, int64_t count) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else {
    To* __restrict to = scratch<To>(count);
    // Conversions of 64-bit elements are too rare to compile for each vector width.
    if constexpr (sizeof(To) <= 4 && sizeof(From) <= 4)
      convertLoop(to, from, count);
    else
      std::transform(from, from + count, to, [](From value) { return static_cast<To>(value); });
    return to;
  }
}

const float* readHalves(const View& view) {
  auto* values = scratch<float>(view.count());
  widenHalves(view.type, values, static_cast<const uint16_t*>(gather(view)), view.count());
  return values;
}

void writeHalves(const View& view, const float* values) {
  auto* halves = scratch<uint16_t>(view.count());
  narrowHalves(view.type, halves, values, view.count());
  scatter(view, halves);
}

template <typename T>
TILENPU_WIDE void writeBits(const View& view, const T* values) {
  int64_t count = view.count();
  uint8_t* __restrict lanes = scratch<uint8_t>(count);
  for (int64_t i = 0; i < count; ++i)
    lanes[i] = values[i] != 0;
  scatter(view, lanes);
}

} // namespace

template <typename T>
const T* readConverted(const View& view) {
  if (isHalf(view.type))
    return converted<T>(readHalves(view), view.count());
  return withStorageType(view.type, [&]<typename S>() {
    return converted<T>(static_cast<const S*>(gather(view)), view.count());
  });
}

template <typename T>
void writeConverted(const View& view, const T* elements) {
  if (isHalf(view.type))
    return writeHalves(view, converted<float>(elements, view.count()));
  if (view.type == Type::I1)
    return writeBits(view, elements);
  withStorageType(view.type,
                  [&]<typename S>() { scatter(view, converted<S>(elements, view.count())); });
}

#define TILENPU_INSTANTIATE(T)                                                                     \
  template const T* readConverted(const View&);                                                    \
  template void writeConverted(const View&, const T*);

TILENPU_INSTANTIATE(float)
TILENPU_INSTANTIATE(double)
TILENPU_INSTANTIATE(int32_t)
TILENPU_INSTANTIATE(int64_t)
TILENPU_INSTANTIATE(uint64_t)

} // namespace tilenpu
