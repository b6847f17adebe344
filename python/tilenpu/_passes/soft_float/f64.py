"""Scalar f64 arithmetic in 64-bit integers, rounded to nearest as IEEE 754 asks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import find, name_of, rewrite
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu._ir.control import carrying_loop
from tilenpu._passes.soft_float.formats import (
    FRACTION_BITS,
    Parts,
    bits_of,
    clamped,
    magnitude_of,
    one_if,
    pack,
    unpack,
    with_sign,
)
from tilenpu_dialects.mlir import ir

_SIGN = -(1 << 63)
_INFINITY = 0x7FF << 52
_DIGITS = 57
"""Of a quotient or a root: enough to round by."""


@dataclass(frozen=True)
class ExpandF64(Pass, name="hivm-expand-f64"):
    """Computes with integers what the scalar unit would need f64 instructions for.

    Expects no tensors.
    Guarantees that a kernel's own code has no f64 sum, product, quotient, square root, comparison,
    rounding or conversion. Other maths is left to `hivm-expand-scalar-maths`.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            if any(map(is_expanded, find(function, *_RULES))):
                rewrite(function, _expand)


def is_expanded(op: ir.OpView) -> bool:
    if name_of(op) not in _RULES or "roundingmode" in op.attributes:
        return False
    types = {str(value.type) for value in (*op.operands, op.result)}
    return "f64" in types and all(t in FRACTION_BITS or t.startswith("i") for t in types)


def _expand(op: ir.OpView) -> ir.Value | None:
    return _RULES[name_of(op)](op, *map(Expr, op.operands)).value if is_expanded(op) else None


def _add(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    is_larger = magnitude_of(x) >= magnitude_of(y)
    a, b = unpack(is_larger.select(x, y)), unpack(is_larger.select(y, x))
    shift, wide = clamped(a.exponent - b.exponent), b.digits << 9
    small = wide >> shift | one_if((wide >> shift << shift).differs(wide))
    opposed = a.negative ^ b.negative
    total = (a.digits << 9) + opposed.select(0 - small, small)
    negative = total.equals(0).select(a.negative & b.negative, a.negative)
    is_nan = a.is_nan | b.is_infinite & opposed
    return pack(Parts(negative, total, a.exponent - 9, a.is_infinite, is_nan), op.result.type)


def _multiply(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    a, b = unpack(x).normal(), unpack(y).normal()
    digits = a.digits.multiply_high(b.digits) | one_if((a.digits * b.digits).differs(0))
    is_infinite = a.is_infinite | b.is_infinite
    is_nan = a.is_nan | b.is_nan | is_infinite & digits.equals(0)
    parts = a.negative ^ b.negative, digits, a.exponent + b.exponent + 64, is_infinite, is_nan
    return pack(Parts(*parts), op.result.type)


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
    return digits | one_if(rest.differs(0))


def _divide(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    a, b = unpack(x).normal(), unpack(y).normal()

    def step(quotient: Expr, rest: Expr) -> list[Expr]:
        fits = rest >= b.digits
        return [quotient << 1 | one_if(fits), fits.select(rest - b.digits, rest) << 1]

    zero, by_zero = a.digits.like(0), b.digits.equals(0)
    digits = (b.is_infinite | by_zero).select(zero, _digit_by_digit(step, zero, a.digits))
    is_nan = a.is_nan | b.is_nan | a.is_infinite & b.is_infinite | by_zero & a.digits.equals(0)
    exponent = a.exponent - b.exponent - (_DIGITS - 1)
    parts = a.negative ^ b.negative, digits, exponent, a.is_infinite | by_zero, is_nan
    return pack(Parts(*parts), op.result.type)


def _square_root(op: ir.OpView, x: Expr) -> Expr:
    a = unpack(x).normal()

    def step(root: Expr, rest: Expr, unread: Expr) -> list[Expr]:
        rest, trial = rest << 2 | unread >> 60 & 3, root << 2 | 1
        fits = rest >= trial
        return [root << 1 | one_if(fits), fits.select(rest - trial, rest), unread << 2]

    zero, odd = a.digits.like(0), a.exponent & 1
    digits = _digit_by_digit(step, zero, zero, a.digits >> odd)
    exponent = (a.exponent + odd + 62 >> 1) - _DIGITS
    is_nan = a.is_nan | a.negative & a.digits.differs(0)
    return pack(a._replace(digits=digits, exponent=exponent, is_nan=is_nan), op.result.type)


def _is_nan(x: Expr) -> Expr:
    return magnitude_of(x) > _INFINITY


def _compare(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    predicate, unordered = predicate_of(op), _is_nan(x) | _is_nan(y)
    if predicate in ("false", "true"):
        return unordered.like(predicate == "true")
    if predicate in ("ord", "uno"):
        return unordered if predicate == "uno" else ~unordered
    a, b = ((bits_of(z) < 0).select(0 - magnitude_of(z), magnitude_of(z)) for z in (x, y))
    relation = predicate[1:]
    holds = a.compare(relation if relation in ("eq", "ne") else f"s{relation}", b)
    return holds | unordered if predicate[0] == "u" else holds & ~unordered


def _extreme(op: ir.OpView, x: Expr, y: Expr) -> Expr:
    a, b = (bits_of(z) ^ (bits_of(z) >> 63 & ~_SIGN) for z in (x, y))  # in order, with -0 below 0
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
    halved = one_if(magnitude < 0)
    digits = magnitude.apply("arith.shrui", halved) | magnitude & halved
    return pack(Parts(negative, digits, halved, never, never), op.result.type)


def _to_integer(op: ir.OpView, x: Expr) -> Expr:
    a = unpack(x)
    magnitude = a.digits << clamped(a.exponent) >> clamped(0 - a.exponent)
    return a.negative.select(0 - magnitude, magnitude).cast("trunci", op.result.type)


def _rounding(is_away: Callable[[Parts, Expr, Expr, Expr], Expr]) -> Callable[..., Expr]:
    """`is_away` is given the number, its whole part, what is left of its digits, and a half."""

    def to_whole(op: ir.OpView, x: Expr) -> Expr:
        a = unpack(x)
        shift = (0 - a.exponent).maximum(1).minimum(62)
        whole = a.digits >> shift
        away = is_away(a, whole, a.digits - (whole << shift), whole.like(1) << shift - 1)
        rounded = a._replace(digits=whole + one_if(away), exponent=whole.like(0))
        return (a.exponent >= 0).select(x, pack(rounded, op.result.type))

    return to_whole


def _negated(x: Expr) -> Expr:
    return (bits_of(x) ^ _SIGN).cast("bitcast", "f64")


_RULES: dict[str, Callable[..., Expr]] = {
    "arith.addf": _add,
    "arith.subf": lambda op, x, y: _add(op, x, _negated(y)),
    "arith.mulf": _multiply,
    "arith.divf": _divide,
    "arith.negf": lambda op, x: _negated(x),
    "arith.cmpf": _compare,
    **{f"arith.{name}f": _extreme for name in ("maximum", "minimum", "maxnum", "minnum")},
    **dict.fromkeys(("arith.extf", "arith.truncf"), lambda op, x: pack(unpack(x), op.result.type)),
    **dict.fromkeys(("arith.sitofp", "arith.uitofp"), _from_integer),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), _to_integer),
    "math.absf": lambda op, x: magnitude_of(x).cast("bitcast", "f64"),
    "math.copysign": lambda op, x, y: with_sign(x, y),
    "math.sqrt": _square_root,
    "math.rsqrt": lambda op, x: 1 / x.apply("math.sqrt"),
    "math.isnan": lambda op, x: _is_nan(x),
    "math.isinf": lambda op, x: magnitude_of(x).equals(_INFINITY),
    "math.isfinite": lambda op, x: magnitude_of(x) < _INFINITY,
    "math.trunc": _rounding(lambda a, whole, rest, half: rest < 0),
    "math.floor": _rounding(lambda a, whole, rest, half: (rest > 0) & a.negative),
    "math.ceil": _rounding(lambda a, whole, rest, half: (rest > 0) & ~a.negative),
    "math.round": _rounding(lambda a, whole, rest, half: rest >= half),
    "math.roundeven": _rounding(lambda a, whole, rest, half: rest > half - (whole & 1)),
}
