// What a Compute step can compute: functions of up to three registers, lane by lane.
#pragma once

#include "simt/value.h"
#include "timing/tally.h"

#include <tuple>

namespace tilenpu::simt {

/// What is known of an integer function, so that it can be applied to formulas.
enum class Rule : uint8_t {
  None,
  Add,
  Subtract,
  Multiply,
  ShiftLeft,
  ShiftRight,
  Divide,
  Remainder,
  And,
  Or,
  Less,
  LessOrEqual,
  Equal,
  Resize,
  Select,
};

struct Arithmetic {
  /// Upstream's name, then the bits of the first input, as in "addi.32".
  const char* name;
  void (*loop)(std::byte* out, const Source* inputs, int firstWarp, int endWarp);
  Work work;
  Rule rule = Rule::None;
  bool isUnsigned = false; ///< Its rule holds only where no input is negative.
};

std::span<const Arithmetic> integerFunctions();
std::span<const Arithmetic> floatFunctions();

/// Sets `out` to a formula if there is one for the threads below `threads`.
bool applyRule(const Arithmetic& function, Value& out, Value* const* inputs, int threads);

/// The same for the few rules that run loops and make addresses, where it takes no call.
inline bool applyCommonRule(Rule rule, Value& out, const Value& a, const Value& b) {
  if (!a.isAffine() || !b.isAffine())
    return false;
  int64_t stride = a.stride + b.stride;
  if ((a.stride | b.stride) == 0 && (rule == Rule::Add || rule == Rule::Multiply)) {
    out.setUniform(rule == Rule::Add ? a.base + b.base : a.base * b.base);
    return true;
  }
  // None of these overflows in any thread, even in 32 bits.
  auto isSmall = [&](int64_t value, int bits) {
    return value >> (out.isWide ? 2 * bits : bits) == 0;
  };
  if (rule != Rule::Add || !isSmall(a.base | b.base, 29) || !isSmall(a.stride | b.stride, 18))
    return false;
  out.set(Value::Form::Affine, a.base + b.base, stride);
  return true;
}

/// The loop of `apply`, whose parameters give the types of the lanes.
template <auto apply, typename Result, typename... Inputs>
TILENPU_WIDE void forWarps(std::byte* out, const Source* in, int firstWarp, int endWarp) {
  constexpr size_t kLast = sizeof...(Inputs) - 1;
  using Types = std::tuple<Inputs...>;
  using First = std::tuple_element_t<0, Types>;
  using Rest = std::tuple_element_t<kLast, Types>;
  Source first = in[0], second = in[std::min<size_t>(1, kLast)], third = in[kLast];
  for (int warp = firstWarp; warp < endWarp; ++warp) {
    Result* results = reinterpret_cast<Result*>(out) + warp * kWarpSize;
    const First* a = first.of<First>(warp);
    [[maybe_unused]] const Rest *b = second.of<Rest>(warp), *c = third.of<Rest>(warp);
#pragma omp simd
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if constexpr (kLast == 0)
        results[lane] = apply(a[lane]);
      else if constexpr (kLast == 1)
        results[lane] = apply(a[lane], b[lane]);
      else
        results[lane] = apply(a[lane], b[lane], c[lane]);
    }
  }
}

template <auto apply, typename Result, typename... Inputs>
constexpr auto loopFor(Result (*)(Inputs...)) {
  return +[](std::byte* out, const Source* in, int firstWarp, int endWarp) {
    forWarps<apply, Result, Inputs...>(out, in, firstWarp, endWarp);
  };
}

template <auto apply>
constexpr auto kLoop = loopFor<apply>(apply);

} // namespace tilenpu::simt
