// Functions of integers. They run in idle lanes too, so none may trap.
#include "simt/arithmetic.h"

#include <limits>

namespace tilenpu::simt {
namespace {

// clang-format off
template <typename T> T add(T a, T b) { return a + b; }
template <typename T> T subtract(T a, T b) { return a - b; }
template <typename T> T multiply(T a, T b) { return a * b; }
template <typename T> T bitAnd(T a, T b) { return a & b; }
template <typename T> T bitOr(T a, T b) { return a | b; }
template <typename T> T bitXor(T a, T b) { return a ^ b; }
template <typename T> T shiftLeft(T a, T b) { return a << (b & (8 * sizeof(T) - 1)); }
template <typename T> T shiftRight(T a, T b) { return a >> (b & (8 * sizeof(T) - 1)); }
template <typename T> T maximum(T a, T b) { return a > b ? a : b; }
template <typename T> T minimum(T a, T b) { return a < b ? a : b; }
template <typename T> int32_t less(T a, T b) { return -(a < b); }
template <typename T> int32_t lessOrEqual(T a, T b) { return -(a <= b); }
template <typename T> int32_t equal(T a, T b) { return -(a == b); }
template <typename T> int32_t unequal(T a, T b) { return -(a != b); }
template <typename T> T select(int32_t condition, T a, T b) { return condition ? a : b; }
template <typename To, typename From> To resize(From a) { return a; }
// clang-format on

/// As on the scalar unit, a division that would trap is by one instead.
template <typename T>
T safeDivisor(T a, T b) {
  bool overflows = std::is_signed_v<T> & (a == std::numeric_limits<T>::min()) & (b == T(-1));
  return (b == 0) | overflows ? 1 : b;
}

template <typename T>
T divide(T a, T b) {
  // The quotient of doubles is exact enough for 32 bits, and it vectorises.
  if constexpr (sizeof(T) == 4)
    return static_cast<double>(a) / safeDivisor(a, b);
  return a / safeDivisor(a, b);
}

template <typename T>
T remainder(T a, T b) {
  return a - divide(a, b) * safeDivisor(a, b);
}

int64_t highProduct(int64_t a, int64_t b) { return __int128_t{a} * b >> 64; }
uint64_t unsignedHighProduct(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
int64_t countOnes(uint64_t a) { return std::popcount(a); }
int64_t countLeadingZeros(uint64_t a) { return std::countl_zero(a); }
int64_t countTrailingZeros(uint64_t a) { return std::countr_zero(a); }

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0)
    return base != 1 && base != -1 ? 0 : exponent & 1 ? base : 1;
  int64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base)
    result *= exponent & 1 ? base : 1;
  return result;
}

#define TILENPU_INTEGER_FUNCTIONS(BITS, S, U)                                                      \
  {"addi." BITS, kLoop<add<S>>, Work::Simple, Rule::Add},                                          \
      {"subi." BITS, kLoop<subtract<S>>, Work::Simple, Rule::Subtract},                            \
      {"muli." BITS, kLoop<multiply<S>>, Work::Multiply, Rule::Multiply},                          \
      {"divsi." BITS, kLoop<divide<S>>, Work::IntegerDivide, Rule::Divide},                        \
      {"divui." BITS, kLoop<divide<U>>, Work::IntegerDivide, Rule::Divide},                        \
      {"remsi." BITS, kLoop<remainder<S>>, Work::IntegerDivide, Rule::Remainder},                  \
      {"remui." BITS, kLoop<remainder<U>>, Work::IntegerDivide, Rule::Remainder},                  \
      {"andi." BITS, kLoop<bitAnd<S>>, Work::Simple, Rule::And},                                   \
      {"ori." BITS, kLoop<bitOr<S>>, Work::Simple, Rule::Or},                                      \
      {"xori." BITS, kLoop<bitXor<S>>, Work::Simple},                                              \
      {"shli." BITS, kLoop<shiftLeft<S>>, Work::Simple, Rule::ShiftLeft},                          \
      {"shrsi." BITS, kLoop<shiftRight<S>>, Work::Simple, Rule::ShiftRight},                       \
      {"shrui." BITS, kLoop<shiftRight<U>>, Work::Simple, Rule::ShiftRight, true},                 \
      {"maxsi." BITS, kLoop<maximum<S>>, Work::Simple},                                            \
      {"maxui." BITS, kLoop<maximum<U>>, Work::Simple},                                            \
      {"minsi." BITS, kLoop<minimum<S>>, Work::Simple},                                            \
      {"minui." BITS, kLoop<minimum<U>>, Work::Simple},                                            \
      {"slt." BITS, kLoop<less<S>>, Work::Simple, Rule::Less},                                     \
      {"ult." BITS, kLoop<less<U>>, Work::Simple, Rule::Less, true},                               \
      {"sle." BITS, kLoop<lessOrEqual<S>>, Work::Simple, Rule::LessOrEqual},                       \
      {"ule." BITS, kLoop<lessOrEqual<U>>, Work::Simple, Rule::LessOrEqual, true},                 \
      {"eq." BITS, kLoop<equal<S>>, Work::Simple, Rule::Equal},                                    \
      {"ne." BITS, kLoop<unequal<S>>, Work::Simple}, {                                             \
    "select." BITS, kLoop<select<S>>, Work::Simple, Rule::Select                                   \
  }

const Arithmetic functions[] = {
    TILENPU_INTEGER_FUNCTIONS("32", int32_t, uint32_t),
    TILENPU_INTEGER_FUNCTIONS("64", int64_t, uint64_t),
    {"extsi.32", kLoop<resize<int64_t, int32_t>>, Work::Simple, Rule::Resize},
    {"extui.32", kLoop<resize<int64_t, uint32_t>>, Work::Simple, Rule::Resize, true},
    {"trunci.64", kLoop<resize<int32_t, int64_t>>, Work::Simple, Rule::Resize},
    {"mulhsi.64", kLoop<highProduct>, Work::Multiply},
    {"mulhui.64", kLoop<unsignedHighProduct>, Work::Multiply},
    {"ctpop.64", kLoop<countOnes>, Work::Simple},
    {"ctlz.64", kLoop<countLeadingZeros>, Work::Simple},
    {"cttz.64", kLoop<countTrailingZeros>, Work::Simple},
    {"ipowi.64", kLoop<power>, Work::Routine},
};

} // namespace

std::span<const Arithmetic> integerFunctions() { return functions; }

} // namespace tilenpu::simt
