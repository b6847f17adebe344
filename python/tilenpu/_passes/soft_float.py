"""Scalar f64 arithmetic in 64-bit integers, rounded to nearest as IEEE 754 asks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import name_of, rewrite
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu._ir.control import carrying_loop
from tilenpu_dialects.mlir import ir

_SIGN = -(1 << 63)
_INFINITY = 0x7FF << 52
_FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}
_DIGITS = 57
"""Of a quotient or a root: enough to round by."""


@dataclass(frozen=True)
class ExpandF64(Pass, name="hivm-expand-f64"):
    """Computes with integers what the scalar unit would need f64 instructions for.

    Expects no tensors.
    Guarantees that a kernel's own code has no f64 sum, product, quotient, square root, comparison,
    rounding or conversion. Remainders, `fma` and transcendental functions stay.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            rewrite(function, _expand)


def is_expanded(op: ir.OpView) -> bool:
    if name_of(op) not in _RULES or "roundingmode" in op.attributes:
        return False
    types = {str(value.type) for value in (*op.operands, op.result)}
    return "f64" in types and all(t in _FRACTION_BITS or t.startswith("i") for t in types)


def _expand(op: ir.OpView) -> ir.Value | None:
    return _RULES[name_of(op)](op, *map(Expr, op.operands)).value if is_expanded(op) else None


class _Parts(NamedTuple):
    """A float as `digits * 2**exponent`."""

    negative: Expr
    digits: Expr
    exponent: Expr
    is_infinite: Expr
    is_nan: Expr

    def normal(self) -> _Parts:
        """With the first digit at bit 61."""
        shift = self.digits.apply("math.ctlz") - 2
        return self._replace(digits=self.digits << shift, exponent=self.exponent - shift)


def _bits(x: Expr) -> Expr:
    return x.cast("bitcast", f"i{x.width}").cast("extsi", "i64")


def _magnitude(x: Expr) -> Expr:
    return _bits(x) & (1 << x.width - 1) - 1


def _one_if(condition: Expr) -> Expr:
    return condition.cast("extui", "i64")


def _clamped(shift: Expr) -> Expr:
    return shift.maximum(0).minimum(63)


def _unpack(x: Expr) -> _Parts:
    point, magnitude = _FRACTION_BITS[x.element], _magnitude(x)
    bias = (1 << x.width - point - 2) - 1
    field, infinity = (magnitude >> point).maximum(1), 2 * bias + 1 << point
    digits, exponent = magnitude - (field - 1 << point), field - (bias + point)
    return _Parts(_bits(x) < 0, digits, exponent, magnitude.equals(infinity), magnitude > infinity)


def _pack(parts: _Parts, type: ir.Type) -> Expr:
    """Rounds. If digits were lost before, the last of those that are left must be 1."""
    negative, digits, exponent, is_infinite, is_nan = parts
    point = _FRACTION_BITS[str(type)]
    bias = (1 << type.width - point - 2) - 1
    first = exponent + 63 - digits.apply("math.ctlz")
    last = first.maximum(1 - bias) - point
    excess = last - exponent
    right = _clamped(excess)
    kept = digits >> right
    half = digits.like(1) << (right - 1).maximum(0)
    rounds_up = (digits - (kept << right) > half - (kept & 1)) & (excess > 0) & (excess < 64)
    # The first digit, and a carry out of the last, add to the exponent's field.
    field = last + (bias + point - 1) << point
    bits = field + (kept << _clamped(0 - excess)) + _one_if(rounds_up)
    infinity = digits.like(2 * bias + 1 << point)
    bits = digits.equals(0).select(digits, (first > bias).select(infinity, bits))
    bits = is_infinite.select(infinity, bits) | _one_if(negative) << type.width - 1
    bits = is_nan.select(infinity | 1 << point - 1, bits)
    return bits.cast("trunci", f"i{type.width}").cast("bitcast", type)


def _add(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    is_larger = _magnitude(x) >= _magnitude(y)
    a, b = _unpack(is_larger.select(x, y)), _unpack(is_larger.select(y, x))
    shift, wide = _clamped(a.exponent - b.exponent), b.digits << 9
    small = wide >> shift | _one_if((wide >> shift << shift).differs(wide))
    opposed = a.negative ^ b.negative
    total = (a.digits << 9) + opposed.select(0 - small, small)
    negative = total.equals(0).select(a.negative & b.negative, a.negative)
    is_nan = a.is_nan | b.is_infinite & opposed
    return _pack(_Parts(negative, total, a.exponent - 9, a.is_infinite, is_nan), op.result.type)


def _multiply(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    a, b = _unpack(x).normal(), _unpack(y).normal()
    digits = a.digits.multiply_high(b.digits) | _one_if((a.digits * b.digits).differs(0))
    is_infinite = a.is_infinite | b.is_infinite
    is_nan = a.is_nan | b.is_nan | is_infinite & digits.equals(0)
    parts = a.negative ^ b.negative, digits, a.exponent + b.exponent + 64, is_infinite, is_nan
    return _pack(_Parts(*parts), op.result.type)


def _digit_by_digit(step: Callable[..., list[Expr]], *start: Expr) -> Expr:
    """`step` goes from the digits so far, a remainder and whatever else to the next of each."""
    digits, rest, *_ = map(
        Expr,
        carrying_loop(
            0,
            _DIGITS,
            [each.value for each in start],
            lambda _, carried: [each.value for each in step(*map(Expr, carried))],
        ),
    )
    return digits | _one_if(rest.differs(0))


def _divide(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    a, b = _unpack(x).normal(), _unpack(y).normal()

    def step(quotient: Expr, rest: Expr) -> list[Expr]:
        fits = rest >= b.digits
        return [quotient << 1 | _one_if(fits), fits.select(rest - b.digits, rest) << 1]

    zero, by_zero = a.digits.like(0), b.digits.equals(0)
    digits = (b.is_infinite | by_zero).select(zero, _digit_by_digit(step, zero, a.digits))
    is_nan = a.is_nan | b.is_nan | a.is_infinite & b.is_infinite | by_zero & a.digits.equals(0)
    exponent = a.exponent - b.exponent - (_DIGITS - 1)
    parts = a.negative ^ b.negative, digits, exponent, a.is_infinite | by_zero, is_nan
    return _pack(_Parts(*parts), op.result.type)


def _square_root(op: ir.OpView, x: Expr) -> Expr:
    a = _unpack(x).normal()

    def step(root: Expr, rest: Expr, unread: Expr) -> list[Expr]:
        rest, trial = rest << 2 | unread >> 60 & 3, root << 2 | 1
        fits = rest >= trial
        return [root << 1 | _one_if(fits), fits.select(rest - trial, rest), unread << 2]

    zero, odd = a.digits.like(0), a.exponent & 1
    digits = _digit_by_digit(step, zero, zero, a.digits >> odd)
    exponent = (a.exponent + odd + 62 >> 1) - _DIGITS
    is_nan = a.is_nan | a.negative & a.digits.differs(0)
    return _pack(a._replace(digits=digits, exponent=exponent, is_nan=is_nan), op.result.type)


def _is_nan(x: Expr) -> Expr:
    return _magnitude(x) > _INFINITY


def _compare(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    predicate, unordered = predicate_of(op), _is_nan(x) | _is_nan(y)
    if predicate in ("false", "true"):
        return unordered.like(predicate == "true")
    if predicate in ("ord", "uno"):
        return unordered if predicate == "uno" else ~unordered
    a, b = ((_bits(z) < 0).select(0 - _magnitude(z), _magnitude(z)) for z in (x, y))
    relation = predicate[1:]
    holds = a.compare(relation if relation in ("eq", "ne") else f"s{relation}", b)
    return holds | unordered if predicate[0] == "u" else holds & ~unordered


def _extreme(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    a, b = (_bits(z) ^ (_bits(z) >> 63 & ~_SIGN) for z in (x, y))  # in order, with -0 below 0
    chosen = (a > b if "max" in name_of(op) else a < b).select(x, y)
    if "num" in name_of(op):
        return _is_nan(x).select(y, _is_nan(y).select(x, chosen))
    return _is_nan(x).select(x, _is_nan(y).select(y, chosen))


def _from_integer(op: ir.OpView, x: Expr) -> Expr:
    is_signed = name_of(op) == "arith.sitofp"
    wide = x.cast("extsi" if is_signed else "extui", "i64")
    never = (wide < 0).like(0)
    negative = wide < 0 if is_signed else never
    magnitude = negative.select(0 - wide, wide)
    halved = _one_if(magnitude < 0)
    digits = magnitude.apply("arith.shrui", halved) | magnitude & halved
    return _pack(_Parts(negative, digits, halved, never, never), op.result.type)


def _to_integer(op: ir.OpView, x: Expr) -> Expr:
    a = _unpack(x)
    magnitude = a.digits << _clamped(a.exponent) >> _clamped(0 - a.exponent)
    return a.negative.select(0 - magnitude, magnitude).cast("trunci", op.result.type)


def _with_sign(magnitude: Expr, sign: Expr) -> Expr:
    return (_magnitude(magnitude) | _bits(sign) & _SIGN).cast("bitcast", "f64")


def _rounding(is_away: Callable[[_Parts, Expr, Expr, Expr], Expr]) -> Callable[..., Expr]:
    """`is_away` is given the number, its whole part, what is left of its digits, and a half."""

    def to_whole(op: ir.OpView, x: Expr) -> Expr:
        a = _unpack(x)
        shift = (0 - a.exponent).maximum(1).minimum(62)
        whole = a.digits >> shift
        away = is_away(a, whole, a.digits - (whole << shift), whole.like(1) << shift - 1)
        rounded = a._replace(digits=whole + _one_if(away), exponent=whole.like(0))
        return (a.exponent >= 0).select(x, _pack(rounded, op.result.type))

    return to_whole


def _negated(x: Expr) -> Expr:
    return (_bits(x) ^ _SIGN).cast("bitcast", "f64")


_RULES: dict[str, Callable[..., Expr]] = {
    "arith.addf": _add,
    "arith.subf": lambda op, x, y: _add(op, x, _negated(y)),
    "arith.mulf": _multiply,
    "arith.divf": _divide,
    "arith.negf": lambda op, x: _negated(x),
    "arith.cmpf": _compare,
    **{f"arith.{name}f": _extreme for name in ("maximum", "minimum", "maxnum", "minnum")},
    **dict.fromkeys(
        ("arith.extf", "arith.truncf"), lambda op, x: _pack(_unpack(x), op.result.type)
    ),
    **dict.fromkeys(("arith.sitofp", "arith.uitofp"), _from_integer),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), _to_integer),
    "math.absf": lambda op, x: _magnitude(x).cast("bitcast", "f64"),
    "math.copysign": lambda op, x, y: _with_sign(x, y),
    "math.sqrt": _square_root,
    "math.rsqrt": lambda op, x: 1 / x.apply("math.sqrt"),
    "math.isnan": lambda op, x: _is_nan(x),
    "math.isinf": lambda op, x: _magnitude(x).equals(_INFINITY),
    "math.isfinite": lambda op, x: _magnitude(x) < _INFINITY,
    "math.trunc": _rounding(lambda a, whole, rest, half: rest < 0),
    "math.floor": _rounding(lambda a, whole, rest, half: (rest > 0) & a.negative),
    "math.ceil": _rounding(lambda a, whole, rest, half: (rest > 0) & ~a.negative),
    "math.round": _rounding(lambda a, whole, rest, half: rest >= half),
    "math.roundeven": _rounding(lambda a, whole, rest, half: rest > half - (whole & 1)),
}
