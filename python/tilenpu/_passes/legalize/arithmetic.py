"""Arithmetic, comparisons and selections that take several vector instructions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tilenpu._ir import constant_of, is_splat, splat, splat_scalar
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu._ir.control import branch
from tilenpu._passes.buffer_instructions import FLOATS, INTEGERS, NUMBERS
from tilenpu._targets import target_of
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Decomposition = Callable[..., Expr | None]

_LEAST_DIVISION = 32
"""The scalar unit divides fewer elements sooner than the vector unit starts its instructions."""


def only_for(elements: frozenset[str], compute: Decomposition) -> Decomposition:
    """A rule that builds `compute(*operands)` where the first operand has one of these types."""
    return lambda op, x, *others: compute(x, *others) if x.element in elements else None


def _sign_flipped(x: Expr) -> Expr:
    """Orders as signed numbers the way that `x` orders as unsigned ones."""
    return x + -(1 << (x.width - 1))


def _compare_integers(op: ir.OpView, a: Expr, b: Expr) -> Expr | None:
    predicate = predicate_of(op)
    unsigned, relation = predicate[0] == "u", predicate[-2:]
    if a.element == "i1" and relation in ("eq", "ne"):
        return a ^ b if relation == "ne" else ~(a ^ b)
    if a.width < 32:
        cast, exact = "uitofp" if unsigned else "sitofp", "f32" if a.width > 8 else "f16"
        ordered = "une" if relation == "ne" else f"o{relation}"
        return a.cast(cast, exact).compare(ordered, b.cast(cast, exact))
    if a.width > 32:
        return None
    if unsigned:
        a, b = _sign_flipped(a), _sign_flipped(b)
    extreme = a.maximum(b) if relation in ("lt", "ge") else a.minimum(b)
    return extreme.differs(a) if relation in ("lt", "gt") else extreme.equals(a)


def _compare_floats(op: ir.OpView, a: Expr, b: Expr) -> Expr | None:
    if a.element not in FLOATS:
        return None
    negations = {"ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "uno": "ord"}
    match predicate_of(op):
        case "one":
            return (a < b) | (a > b)
        case "ord":
            return a.equals(a) & b.equals(b)
        case predicate if predicate in negations:
            return ~a.compare(negations[predicate], b)
    return None


def select_on_scalar(op: ir.OpView) -> Expr:
    """On a 910B a branch copies one tile at most, where a mask would first have to be made."""
    condition, chosen, otherwise = op.operands
    if Expr(chosen).element in NUMBERS and not target_of(op).registers:
        return Expr(branch(condition, [chosen.type], lambda: [chosen], lambda: [otherwise])[0])
    return Expr(splat(condition, shape_of(chosen))).select(Expr(chosen), Expr(otherwise))


def _select(op: ir.OpView, condition: Expr, a: Expr, b: Expr) -> Expr | None:
    match a.element:
        case "i1":
            return (condition & a) | (~condition & b)
        case "i8":
            wide = condition.select(a.cast("sitofp", "f16"), b.cast("sitofp", "f16"))
            return wide.cast("fptosi", "i8")
        case "bf16":
            bits = condition.select(a.cast("bitcast", "i16"), b.cast("bitcast", "i16"))
            return bits.cast("bitcast", "bf16")
    return None


def _ignoring_nan(relation: str, extreme: str, a: Expr, b: Expr) -> Expr:
    """The instructions propagate NaN, and `maxnumf` and `minnumf` must prefer the number."""
    for x, bound in ((a, b), (b, a)):
        if (number := constant_of(bound.value)) is not None and not math.isnan(number):
            return x.compare(relation, bound).select(x, bound)
    return a.equals(a).select(a, b).apply(extreme, b.equals(b).select(b, a))


def _shift_right_unsigned(x: Expr, amount: Expr) -> Expr | None:
    if not is_splat(amount.value):
        return None
    scalar = Expr(splat_scalar(amount.value))
    kept = scalar.like(-1).apply("arith.shrui", scalar)
    return (x >> amount) & Expr(splat(kept.value, shape_of(x.value)))


def _power_of_two(x: Expr) -> int | None:
    """The exponent, if `x` is a constant power of two."""
    number = int(constant_of(x.value) or 0)
    return number.bit_length() - 1 if number > 0 and number.bit_count() == 1 else None


def _is_worth_dividing(x: Expr) -> bool:
    return math.prod(shape_of(x.value)) >= _LEAST_DIVISION


def _divide_signed(x: Expr, divisor: Expr) -> Expr | None:
    if (shift := _power_of_two(divisor)) is None:
        return _divide_in_floats(x, divisor) if _is_worth_dividing(x) else None
    # A shift rounds down, and the quotient must round towards zero.
    return (x + ((x >> (x.width - 1)) & ((1 << shift) - 1))) >> shift


def _divide_in_floats(x: Expr, divisor: Expr) -> Expr:
    """Exact: f32 gives 21 bits of the quotient, and then the rest from what remains."""
    a, b = x.cast("sitofp", "f32"), divisor.cast("sitofp", "f32")
    ratio = a / b
    if x.width < 32:
        return ratio.cast("fptosi", x.element)
    # Too small rather than too large, so that it fits in an i32.
    rough = (ratio * (1 - 2.0**-21)).cast("fptosi", "i32")
    rest = (x - rough * divisor).cast("sitofp", "f32") / b
    nearest = rough + rest.apply("math.roundeven").cast("fptosi", "i32")
    is_beyond = (x - nearest * divisor).cast("sitofp", "f32") * a < 0
    return is_beyond.select((ratio < 0).select(nearest + 1, nearest + -1), nearest)


def _remainder_signed(x: Expr, divisor: Expr) -> Expr | None:
    is_cheap = _power_of_two(divisor) is not None or _is_worth_dividing(x)
    return x - x / divisor * divisor if is_cheap else None


def _divide_unsigned(x: Expr, divisor: Expr) -> Expr | None:
    return None if (shift := _power_of_two(divisor)) is None else x.apply("arith.shrui", shift)


def _remainder_unsigned(x: Expr, divisor: Expr) -> Expr | None:
    return None if (shift := _power_of_two(divisor)) is None else x & ((1 << shift) - 1)


RULES: dict[str, Decomposition] = {
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": _select,
    "arith.xori": lambda op, a, b: (a | b) & ~(a & b),
    "arith.negf": only_for(FLOATS, lambda x: x * -1),
    "arith.maxnumf": only_for(FLOATS, partial(_ignoring_nan, "ogt", "arith.maximumf")),
    "arith.minnumf": only_for(FLOATS, partial(_ignoring_nan, "olt", "arith.minimumf")),
    "arith.maxui": only_for(INTEGERS, lambda a, b: a.compare("ugt", b).select(a, b)),
    "arith.minui": only_for(INTEGERS, lambda a, b: a.compare("ult", b).select(a, b)),
    "math.absi": only_for(INTEGERS, lambda x: x.maximum(x * -1)),
    "arith.shrui": only_for(INTEGERS, _shift_right_unsigned),
    "arith.divsi": only_for(INTEGERS, _divide_signed),
    "arith.remsi": only_for(INTEGERS, _remainder_signed),
    "arith.divui": only_for(INTEGERS, _divide_unsigned),
    "arith.remui": only_for(INTEGERS, _remainder_unsigned),
}
