// vcast. Its parameter is the rounding mode.
#include "ops/elementwise.h"

#include <cmath>
#include <utility>

namespace tilenpu {
namespace {

enum class Rounding { NearestEven, NearestAway, Floor, Ceil, Truncate, Odd, TruncateAndWrap };

template <typename T>
T toInteger(T value, Rounding mode) {
  switch (mode) {
  case Rounding::NearestEven:
    return std::rint(value);
  case Rounding::NearestAway:
    return std::round(value);
  case Rounding::Floor:
    return std::floor(value);
  case Rounding::Ceil:
    return std::ceil(value);
  case Rounding::Odd:
    return std::fmod(std::floor(value), 2) != 0 ? std::floor(value) : std::ceil(value);
  default:
    return std::trunc(value);
  }
}

struct FloatFormat {
  int digits;
  int lowestExponent; ///< Of the smallest subnormal.
  double largest;
};

FloatFormat formatOf(Type type) {
  switch (type) {
  case Type::F16:
    return {11, -24, 65504};
  case Type::BF16:
    return {8, -133, 0x1.fep127};
  case Type::F32:
    return {24, -149, 0x1.fffffep127};
  default:
    return {53, -1074, std::numeric_limits<double>::max()};
  }
}

/// The value of `format` that `value` rounds to.
double toFormat(long double value, FloatFormat format, Rounding mode) {
  if (!std::isfinite(value) || value == 0)
    return value;
  int unit = std::max(std::ilogb(value) + 1 - format.digits, format.lowestExponent);
  long double rounded = std::ldexp(toInteger(std::ldexp(value, -unit), mode), unit);
  if (std::abs(rounded) <= format.largest)
    return rounded;
  bool overflows = mode == Rounding::NearestEven || mode == Rounding::NearestAway ||
                   mode == (value < 0 ? Rounding::Floor : Rounding::Ceil);
  return std::copysign(overflows ? INFINITY : format.largest, value);
}

struct IntegerLimits {
  int64_t lowest;
  uint64_t highest;

  explicit IntegerLimits(Type type) {
    highest = ~uint64_t{0} >> (64 - 8 * width(type) + !isUnsigned(type));
    lowest = isUnsigned(type) ? 0 : ~highest;
  }

  template <std::integral T>
  int64_t clamp(T value) const {
    return std::cmp_less(value, lowest) ? lowest : std::min<__int128_t>(value, highest);
  }

  /// NaN becomes zero.
  int64_t clamp(double value) const {
    if (value >= static_cast<double>(highest))
      return highest;
    if (value > 0)
      return static_cast<uint64_t>(value);
    return value < 0 ? static_cast<int64_t>(std::max<double>(value, lowest)) : 0;
  }
};

template <typename Result, typename T, typename Function>
void transformInto(const View& out, const T* in, Function function) {
  auto* results = scratch<Result>(out.count());
  std::transform(in, in + out.count(), results, function);
  write(out, results);
}

template <typename T>
void castToFloat(const View& out, const T* in, Type from, Rounding mode) {
  // On the chip, a cast of a float to its own type rounds to an integer.
  if (from == out.type) {
    if constexpr (std::floating_point<T>)
      transformInto<T>(out, in, [=](T value) { return toInteger(value, mode); });
    return;
  }
  // `write` rounds to nearest, but twice if the way to a 16-bit float leads through a rounded f32.
  bool isExact = width(from) < width(out.type) || from == Type::I1;
  bool roundsOnce = std::same_as<T, float> || width(from) <= 2 || width(out.type) >= 4;
  if (isExact || (roundsOnce && mode == Rounding::NearestEven))
    return write(out, in);
  FloatFormat format = formatOf(out.type);
  transformInto<double>(out, in, [=](T value) { return toFormat(value, format, mode); });
}

template <typename T>
void castToInteger(const View& out, const T* in, Type from, Rounding mode) {
  bool wraps = mode == Rounding::TruncateAndWrap;
  if (out.type == Type::I1 || (std::integral<T> && (wraps || width(from) <= width(out.type))))
    return write(out, in);
  IntegerLimits limits(wraps && width(out.type) < 8 ? Type::I64 : out.type);
  transformInto<int64_t>(out, in, [=](T value) {
    if constexpr (std::integral<T>)
      return limits.clamp(value);
    else
      return limits.clamp(static_cast<double>(toInteger(value, mode)));
  });
}

void cast(Core&, const Instruction& instruction) {
  const View &in = instruction.in(), &out = instruction.out();
  auto mode = static_cast<Rounding>(instruction.parameters[0]);
  withComputeType(in.type, [&]<typename T>() {
    (isFloat(out.type) ? castToFloat<T> : castToInteger<T>)(out, read<T>(in), in.type, mode);
  });
}

const Register operations{{"vcast", cast, broadcastInputs, propagateByLane}};

} // namespace
} // namespace tilenpu
