// Operands as plain arrays. An op reads them in one of a few compute types, and so needs no loop
// for each element type, rank or layout.
#pragma once

#include "data/copy.h"
#include "data/scratch.h"

#include <type_traits>

namespace tilenpu {

/// The element type that is stored as the compute type T.
template <typename T>
constexpr Type kTypeOf = std::is_floating_point_v<T> ? (sizeof(T) == 4 ? Type::F32 : Type::F64)
                         : std::is_unsigned_v<T>     ? Type::U64
                         : sizeof(T) == 4            ? Type::I32
                                                     : Type::I64;

/// The memory of `view` if it is a plain array of T, else null.
template <typename T>
T* asArray(const View& view) {
  bool isPlain = view.type == kTypeOf<T> && view.isDense();
  return isPlain ? reinterpret_cast<T*>(view.base) + view.offset : nullptr;
}

// The general cases of `read` and `write`.
template <typename T>
const T* readConverted(const View& view);
template <typename T>
void writeConverted(const View& view, const T* elements);

/// The elements in row-major order, converted as C++ would. T is float, double, int32_t, int64_t
/// or uint64_t. The result may be the view's own memory.
template <typename T>
const T* read(const View& view) {
  const T* own = asArray<T>(view);
  return own ? own : readConverted<T>(view);
}

/// Where to compute the elements of `view` before `write`: its own memory if possible.
template <typename T>
T* prepare(const View& view) {
  T* own = asArray<T>(view);
  return own ? own : scratch<T>(view.count());
}

/// The inverse of `read`. Integers wrap, floats round to nearest, and I1 takes "not zero".
template <typename T>
void write(const View& view, const T* elements) {
  if (elements != asArray<T>(view))
    writeConverted(view, elements);
}

/// Calls `body.operator()<T>()` with the compute type that holds every value of `type`.
template <typename Body>
void withComputeType(Type type, Body&& body) {
  if (type == Type::F64)
    body.template operator()<double>();
  else if (isFloat(type))
    body.template operator()<float>();
  else if (type == Type::U64)
    body.template operator()<uint64_t>();
  else if (type == Type::I64 || type == Type::U32)
    body.template operator()<int64_t>();
  else
    body.template operator()<int32_t>();
}

} // namespace tilenpu
