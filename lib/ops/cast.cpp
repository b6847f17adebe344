// vcast. Its parameter is the rounding mode.
#include "ops/cast.h"

#include "ops/elementwise.h"

namespace tilenpu {
namespace {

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

void castTile(Core&, const Instruction& instruction) {
  cast(instruction.out(), instruction.in(), static_cast<Rounding>(instruction.parameters[0]));
}

const Register operations{{"vcast", castTile, broadcastInputs, propagateByLane}};

} // namespace

void cast(const View& out, const View& in, Rounding mode) {
  withComputeType(in.type, [&]<typename T>() {
    (isFloat(out.type) ? castToFloat<T> : castToInteger<T>)(out, read<T>(in), in.type, mode);
  });
}

} // namespace tilenpu
