// Integer arithmetic on formulas in the thread's number.
#include "simt/arithmetic.h"

namespace tilenpu::simt {
namespace {

using Form = Value::Form;
using Exact = __int128_t;

class Formulas {
public:
  Formulas(Value& out, int threads) : out(out), threads(threads) {}

  int64_t last(const Value& value) const { return value.at(threads - 1); }
  bool isNatural(const Value& value) const { return value.base >= 0 && last(value) >= 0; }

  bool affine(Exact base, Exact stride) {
    if (stride == 0) {
      out.setUniform(base);
      return true;
    }
    // The margin of a wide register keeps differences of formulas from overflowing.
    Exact limit = Exact{1} << (out.isWide ? 61 : 31);
    auto fits = [&](Exact value) { return -limit <= value && value < limit; };
    if (!fits(base) || !fits(stride) || !fits(base + stride * (threads - 1)))
      return false;
    out.set(Form::Affine, base, stride);
    return true;
  }

  bool span(Exact begin, Exact end) {
    begin = std::max<Exact>(begin, 0), end = std::min<Exact>(end, threads);
    if (begin >= end || end - begin == threads)
      out.setUniform(-(begin < end));
    else
      out.set(Form::Span, begin, end);
    return true;
  }

  /// Where `base + stride * thread` is negative.
  bool negative(Exact base, Exact stride) {
    bool atFirst = base < 0, atLast = base + stride * (threads - 1) < 0;
    if (atFirst == atLast)
      return span(0, atFirst ? threads : 0);
    auto from = static_cast<int64_t>(base), step = static_cast<int64_t>(stride);
    return atFirst ? span(0, ceilDiv(-from, step)) : span(from / -step + 1, threads);
  }

  bool zero(Exact base, Exact stride) {
    if (stride == 0)
      return span(0, base == 0 ? threads : 0);
    return (stride == 1 || stride == -1) && span(-base * stride, -base * stride + 1);
  }

  /// There is a formula if the quotient is the same in all threads, or the remainder is.
  bool divide(const Value& a, int64_t divisor, bool wantsRemainder) {
    if (divisor <= 0 || !isNatural(a))
      return false;
    int64_t quotient = a.base / divisor, remainder = a.base % divisor;
    if (a.stride == 0 || last(a) / divisor == quotient)
      return wantsRemainder ? affine(remainder, a.stride) : affine(quotient, 0);
    if (a.stride % divisor != 0)
      return false;
    return wantsRemainder ? affine(remainder, 0) : affine(quotient, a.stride / divisor);
  }

  bool copy(const Value& value) {
    if (value.form != Form::Lanes)
      out.set(value.form, value.base, value.stride);
    return value.form != Form::Lanes;
  }

  /// At least one side is a Span, so both are conditions.
  bool both(const Value& a, const Value& b) {
    if (a.isUniform() || b.isUniform())
      return (a.isUniform() ? a : b).base == -1 ? copy(a.isUniform() ? b : a)
                                                : (a.isUniform() ? a : b).base == 0 && span(0, 0);
    return a.form == b.form && span(std::max(a.base, b.base), std::min(a.stride, b.stride));
  }

  bool bitAnd(const Value& a, const Value& b) {
    if (a.isUniform() && b.isUniform())
      return affine(a.base & b.base, 0);
    return b.isUniform() && std::has_single_bit<uint64_t>(b.base + 1) &&
           divide(a, b.base + 1, true);
  }

  bool binary(Rule rule, const Value& a, const Value& b) {
    Exact difference = Exact{a.base} - b.base, slope = Exact{a.stride} - b.stride;
    bool shifts = b.isUniform() && b.base >= 0 && b.base < (out.isWide ? 63 : 32);
    switch (rule) {
    case Rule::Add:
      return affine(Exact{a.base} + b.base, Exact{a.stride} + b.stride);
    case Rule::Subtract:
      return affine(difference, slope);
    case Rule::Multiply:
      return (a.isUniform() || b.isUniform()) &&
             affine(Exact{a.base} * b.base, Exact{a.stride} * b.base + Exact{b.stride} * a.base);
    case Rule::ShiftLeft:
      return shifts && affine(Exact{a.base} << b.base, Exact{a.stride} << b.base);
    case Rule::ShiftRight:
      return shifts && divide(a, int64_t{1} << b.base, false);
    case Rule::Divide:
    case Rule::Remainder:
      return b.isUniform() && divide(a, b.base, rule == Rule::Remainder);
    case Rule::And:
      return bitAnd(a, b);
    case Rule::Less:
    case Rule::LessOrEqual:
      return negative(difference - (rule == Rule::LessOrEqual), slope);
    case Rule::Equal:
      return zero(difference, slope);
    default:
      return false;
    }
  }

private:
  Value& out;
  int threads;
};

} // namespace

bool applyRule(const Arithmetic& function, Value& out, Value* const* inputs, int threads) {
  Formulas formulas(out, threads);
  const Value& a = *inputs[0];
  if (function.rule == Rule::None || a.form == Form::Lanes)
    return false;
  if (function.rule == Rule::Select)
    return a.isUniform() && formulas.copy(*inputs[a.base ? 1 : 2]);
  const Value& b = function.rule == Rule::Resize ? a : *inputs[1];
  if (function.rule == Rule::And && (a.form == Form::Span || b.form == Form::Span))
    return formulas.both(a, b);
  if (!a.isAffine() || !b.isAffine() ||
      (function.isUnsigned && !(formulas.isNatural(a) && formulas.isNatural(b))))
    return false;
  return function.rule == Rule::Resize ? formulas.affine(a.base, a.stride)
                                       : formulas.binary(function.rule, a, b);
}

} // namespace tilenpu::simt
