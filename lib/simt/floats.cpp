// Functions of floats. A 16-bit or 8-bit float is kept as its bits, and computed on as an f32.
#include "data/float8.h"
#include "ops/functions.h"
#include "simt/arithmetic.h"

#include <cmath>
#include <limits>

namespace tilenpu::simt {
namespace {

// clang-format off
template <typename T> T add(T a, T b) { return a + b; }
template <typename T> T subtract(T a, T b) { return a - b; }
template <typename T> T multiply(T a, T b) { return a * b; }
template <typename T> T divide(T a, T b) { return a / b; }
template <typename T> T maximum(T a, T b) { return Maximum{}(a, b); }
template <typename T> T minimum(T a, T b) { return Minimum{}(a, b); }
template <typename T> T maximumNumber(T a, T b) { return (a > b) | (b != b) ? a : b; }
template <typename T> T minimumNumber(T a, T b) { return (a < b) | (b != b) ? a : b; }
template <typename T> T fused(T a, T b, T c) { return std::fma(a, b, c); }
template <typename T> T squareRoot(T a) { return std::sqrt(a); }
template <typename T> T reciprocalRoot(T a) { return 1 / std::sqrt(a); }
template <typename T> int32_t less(T a, T b) { return -(a < b); }
template <typename T> int32_t lessOrEqual(T a, T b) { return -(a <= b); }
template <typename T> int32_t equal(T a, T b) { return -(a == b); }
template <typename T> int32_t ordered(T a, T b) { return -((a == a) & (b == b)); }
template <typename To, typename From> To convert(From a) { return a; }
float exponential(float a) { return Exp{}(a); }
float logarithm(float a) { return Log{}(a); }
float widenF16(int32_t a) { return fromF16(a); }
float widenBF16(int32_t a) { return fromBF16(a); }
int32_t narrowF16(float a) { return static_cast<int16_t>(toF16(a)); }
int32_t narrowBF16(float a) { return static_cast<int16_t>(toBF16(a)); }
// clang-format on

template <Float8 format>
float widen8(int32_t bits) {
  return fromF8(bits, format);
}

template <Float8 format>
int32_t narrow8(float a) {
  return static_cast<int8_t>(toF8(toFormat(a, formatOf(format), Rounding::NearestEven), format));
}

/// Rounds to a narrower Type, and leaves an f64. The Rounding is in the low byte.
double roundTo(double a, int64_t typeAndMode) {
  return toFormat(a, formatOf(Type(typeAndMode >> 8)), Rounding(typeAndMode & 0xff));
}

/// Saturates, and makes a NaN zero.
template <typename To, typename From>
To saturate(From a) {
  using Limits = std::numeric_limits<To>;
  bool fits = (a >= From(Limits::min())) & (a < From(Limits::max()));
  To inside = fits ? a : 0;
  return fits ? inside : a > 0 ? Limits::max() : a < 0 ? Limits::min() : 0;
}

/// The loop of a function that has no vector form.
template <typename Result, typename First, typename... Others>
void laneByLane(Result (*apply)(First, Others...), std::byte* out, const Source* in, int firstWarp,
                int endWarp) {
  for (int warp = firstWarp; warp < endWarp; ++warp) {
    Result* results = reinterpret_cast<Result*>(out) + warp * kWarpSize;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if constexpr (sizeof...(Others) == 0)
        results[lane] = apply(in[0].of<First>(warp)[lane]);
      else
        results[lane] = apply(in[0].of<First>(warp)[lane], in[1].of<Others>(warp)[lane]...);
    }
  }
}

template <auto apply>
void scalarLoop(std::byte* out, const Source* in, int firstWarp, int endWarp) {
  laneByLane(apply, out, in, firstWarp, endWarp);
}

#define TILENPU_FLOAT_FUNCTIONS(BITS, T, WORK)                                                     \
  {"addf." BITS, kLoop<add<T>>, WORK(Simple)}, {"subf." BITS, kLoop<subtract<T>>, WORK(Simple)},   \
      {"mulf." BITS, kLoop<multiply<T>>, WORK(Multiply)},                                          \
      {"divf." BITS, kLoop<divide<T>>, WORK(Divide)},                                              \
      {"maximumf." BITS, kLoop<maximum<T>>, WORK(Simple)},                                         \
      {"minimumf." BITS, kLoop<minimum<T>>, WORK(Simple)},                                         \
      {"maxnumf." BITS, kLoop<maximumNumber<T>>, WORK(Simple)},                                    \
      {"minnumf." BITS, kLoop<minimumNumber<T>>, WORK(Simple)},                                    \
      {"fma." BITS, kLoop<fused<T>>, WORK(Multiply)},                                              \
      {"sqrt." BITS, kLoop<squareRoot<T>>, WORK(Divide)},                                          \
      {"rsqrt." BITS, kLoop<reciprocalRoot<T>>, WORK(Divide)},                                     \
      {"olt." BITS, kLoop<less<T>>, WORK(Simple)},                                                 \
      {"ole." BITS, kLoop<lessOrEqual<T>>, WORK(Simple)},                                          \
      {"oeq." BITS, kLoop<equal<T>>, WORK(Simple)},                                                \
      {"ord." BITS, kLoop<ordered<T>>, WORK(Simple)},                                              \
      {"to_i32." BITS, kLoop<saturate<int32_t, T>>, Work::Convert},                                \
      {"to_i64." BITS, scalarLoop<saturate<int64_t, T>>, Work::Convert},                           \
      {"to_u64." BITS, scalarLoop<saturate<uint64_t, T>>, Work::Convert},                          \
      {"signed_to_f" BITS ".32", kLoop<convert<T, int32_t>>, Work::Convert},                       \
      {"signed_to_f" BITS ".64", scalarLoop<convert<T, int64_t>>, Work::Convert}, {                \
    "unsigned_to_f" BITS ".64", scalarLoop<convert<T, uint64_t>>, Work::Convert                    \
  }
#define TILENPU_IN_HARDWARE(KIND) Work::KIND
#define TILENPU_IN_SOFTWARE(KIND) Work::Routine

/// A function of the C library, for f32 and f64.
#define TILENPU_LIBM(NAME, SYMBOL, WORK)                                                           \
  {NAME ".32", scalarLoop<::SYMBOL##f>, Work::WORK}, {                                             \
    NAME ".64", scalarLoop<static_cast<decltype(asDoubles(::SYMBOL##f))>(::SYMBOL)>, Work::Routine \
  }

template <typename... Inputs>
auto asDoubles(float (*)(Inputs...)) -> double (*)(decltype(Inputs{} + 0.0)...);

const Arithmetic functions[] = {
    TILENPU_FLOAT_FUNCTIONS("32", float, TILENPU_IN_HARDWARE),
    TILENPU_FLOAT_FUNCTIONS("64", double, TILENPU_IN_SOFTWARE),
    {"exp.32", kLoop<exponential>, Work::Exponential},
    {"log.32", kLoop<logarithm>, Work::Exponential},
    {"exp.64", scalarLoop<static_cast<double (*)(double)>(::exp)>, Work::Routine},
    {"log.64", scalarLoop<static_cast<double (*)(double)>(::log)>, Work::Routine},
    {"from_f16.32", kLoop<widenF16>, Work::Convert},
    {"to_f16.32", kLoop<narrowF16>, Work::Convert},
    {"from_bf16.32", kLoop<widenBF16>, Work::Convert},
    {"to_bf16.32", kLoop<narrowBF16>, Work::Convert},
    {"from_f8E4M3FN.32", scalarLoop<widen8<Float8::E4M3>>, Work::Convert},
    {"to_f8E4M3FN.32", scalarLoop<narrow8<Float8::E4M3>>, Work::Convert},
    {"from_f8E5M2.32", scalarLoop<widen8<Float8::E5M2>>, Work::Convert},
    {"to_f8E5M2.32", scalarLoop<narrow8<Float8::E5M2>>, Work::Convert},
    {"round_to.64", scalarLoop<roundTo>, Work::Convert},
    {"to_f64.32", kLoop<convert<double, float>>, Work::Convert},
    {"to_f32.64", kLoop<convert<float, double>>, Work::Convert},
    {"to_odd_f32.64", scalarLoop<narrowToOdd>, Work::Convert},
    TILENPU_LIBM("acos", acos, Routine),
    TILENPU_LIBM("acosh", acosh, Routine),
    TILENPU_LIBM("asin", asin, Routine),
    TILENPU_LIBM("asinh", asinh, Routine),
    TILENPU_LIBM("atan", atan, Routine),
    TILENPU_LIBM("atan2", atan2, Routine),
    TILENPU_LIBM("atanh", atanh, Routine),
    TILENPU_LIBM("cbrt", cbrt, Routine),
    TILENPU_LIBM("ceil", ceil, Convert),
    TILENPU_LIBM("cos", cos, Routine),
    TILENPU_LIBM("cosh", cosh, Routine),
    TILENPU_LIBM("erf", erf, Routine),
    TILENPU_LIBM("erfc", erfc, Routine),
    TILENPU_LIBM("exp2", exp2, Exponential),
    TILENPU_LIBM("expm1", expm1, Routine),
    TILENPU_LIBM("floor", floor, Convert),
    TILENPU_LIBM("log10", log10, Exponential),
    TILENPU_LIBM("log1p", log1p, Routine),
    TILENPU_LIBM("log2", log2, Exponential),
    TILENPU_LIBM("powf", pow, Routine),
    TILENPU_LIBM("remf", fmod, Routine),
    TILENPU_LIBM("round", round, Convert),
    TILENPU_LIBM("roundeven", rint, Convert),
    TILENPU_LIBM("sin", sin, Routine),
    TILENPU_LIBM("sinh", sinh, Routine),
    TILENPU_LIBM("tan", tan, Routine),
    TILENPU_LIBM("tanh", tanh, Routine),
    TILENPU_LIBM("trunc", trunc, Convert),
};

} // namespace

std::span<const Arithmetic> floatFunctions() { return functions; }

} // namespace tilenpu::simt
