"""f32 functions built from the vector unit's exp, log, square root and division."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilenpu._ir.arith import Expr
from tilenpu._passes.legalize.arithmetic import Decomposition, only_for


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Coefficients run from the constant term up."""
    *lower, highest = coefficients
    result = x * highest + lower.pop()
    for coefficient in reversed(lower):
        result = result * x + coefficient
    return result


def _two_to_the(exponent: Expr) -> Expr:
    """For whole exponents from -126 to 127, given as floats."""
    return ((exponent.cast("fptosi", "i32") + 127) << 23).cast("bitcast", "f32")


def _exp2(x: Expr) -> Expr:
    """Exact at whole numbers, which quantisation scales rely on."""
    whole = x.maximum(-126).minimum(127).apply("math.roundeven")
    return ((x - whole) * math.log(2)).apply("math.exp") * _two_to_the(whole)


def _log2(x: Expr) -> Expr:
    """Exact at powers of two, so that its floor and ceiling are right."""
    rough = x.apply("math.log") * (1 / math.log(2))
    whole = rough.maximum(-126).minimum(126).apply("math.roundeven")
    return (x * _two_to_the(whole * -1)).apply("math.log") * (1 / math.log(2)) + whole


def _erf(x: Expr) -> Expr:
    """A minimax fit of x P(x^2) / Q(x^2), up to where it is past 1, however its steps round."""
    x = x.maximum(-4.1).minimum(4.1)
    square = x * x
    above = (1.12837915, 0.187899155, 0.0524799086, 0.00367399577, 2.85676718e-4, 2.10827473e-6)
    below = (1, 0.499854164, 0.113129571, 0.0147850227, 0.00114551761, 3.87319658e-5)
    return (x * polynomial(square, above) / polynomial(square, below)).maximum(-1).minimum(1)


def _tanh(x: Expr) -> Expr:
    far = 1 - 2 / ((x * 2).apply("math.exp") + 1)
    series = (1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925)
    return (x.apply("math.absf") < 0.4).select(x * polynomial(x * x, series), far)


def copy_sign(magnitude: Expr, sign: Expr) -> Expr:
    bits = magnitude.apply("math.absf").cast("bitcast", "i32")
    return (bits | (sign.cast("bitcast", "i32") & -(2**31))).cast("bitcast", "f32")


_FUNCTIONS: dict[str, Decomposition] = {
    "math.exp2": _exp2,
    "math.log2": _log2,
    "math.erf": _erf,
    "math.tanh": _tanh,
    "math.copysign": copy_sign,
    # The chip's own reciprocal square root is a rough estimate.
    "math.rsqrt": lambda x: 1 / x.apply("math.sqrt"),
    "math.fma": lambda a, b, c: a * b + c,
    "math.isnan": lambda x: x.differs(x),
    "math.isinf": lambda x: x.apply("math.absf").equals(math.inf),
    "math.isfinite": lambda x: x.apply("math.absf") < math.inf,
}
RULES = {name: only_for(frozenset({"f32"}), compute) for name, compute in _FUNCTIONS.items()}
