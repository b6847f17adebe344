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

template <Rounding Mode>
TILENPU_WIDE void roundLoop(float* __restrict out, const float* in, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    out[i] = toInteger(in[i], Mode);
}

const float* wholeNumbers(const float* in, int64_t count, Rounding mode) {
  using enum Rounding;
  constexpr UnaryLoop<float> loops[] = {
      roundLoop<NearestEven>, roundLoop<NearestAway>, roundLoop<Floor>,   roundLoop<Ceil>,
      roundLoop<Truncate>,    roundLoop<Odd>,         roundLoop<Truncate>};
  auto* out = scratch<float>(count);
  loops[static_cast<int>(mode)](out, in, count);
  return out;
}

/// NaN becomes zero. Returns false if any other value needs more than 32 bits.
template <typename T>
TILENPU_WIDE bool clampLoop(int32_t* __restrict out, const T* in, int64_t count, int32_t lowest,
                            int32_t highest) {
  int32_t anyTooLarge = 0;
  for (int64_t i = 0; i < count; ++i) {
    T value = in[i];
    if constexpr (std::floating_point<T>) {
      anyTooLarge |= std::abs(value) >= 0x1p31f;
      value = std::abs(value) < 0x1p31f ? value : 0;
    }
    out[i] = std::min(std::max(static_cast<int32_t>(value), lowest), highest);
  }
  return !anyTooLarge;
}

/// The usual case of `castToInteger`, which vectorises. Returns whether it has applied.
template <typename T>
bool castIn32Bits(const View& out, const T* in, IntegerLimits limits, Rounding mode) {
  if constexpr (std::floating_point<T>)
    in = wholeNumbers(in, out.count(), mode);
  auto* results = scratch<int32_t>(out.count());
  bool fits = clampLoop(results, in, out.count(), std::max<int64_t>(limits.lowest, INT32_MIN),
                        std::min<uint64_t>(limits.highest, INT32_MAX));
  if (fits)
    write(out, results);
  return fits;
}

template <typename T>
void castToFloat(const View& out, const T* in, Type from, Rounding mode) {
  // On the chip, a cast of a float to its own type rounds to an integer.
  if (from == out.type) {
    if constexpr (std::same_as<T, float>)
      write(out, wholeNumbers(in, out.count(), mode));
    else if constexpr (std::same_as<T, double>)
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
  if constexpr (sizeof(T) == 4) {
    if (castIn32Bits(out, in, limits, mode))
      return;
  }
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
