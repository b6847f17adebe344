"""f32 functions built from the vector unit's exp, log, square root and division."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilenpu._arith import Expr
from tilenpu._passes.legalize.arithmetic import Decomposition, only_for


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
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


def _with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return (x < 0).select(magnitude * -1, magnitude)


def _erf(x: Expr) -> Expr:
    """Abramowitz and Stegun 7.1.26; near zero, where that cancels, the Taylor series."""
    size, square = x.apply("math.absf"), x * x
    t = 1 / (size * 0.3275911 + 1)
    tail = _polynomial(t, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)) * t
    far = _with_sign_of(x, 1 - tail * (square * -1).apply("math.exp"))
    series = [
        (-1) ** n * 2 / math.sqrt(math.pi) / math.factorial(n) / (2 * n + 1) for n in range(6)
    ]
    return (size < 0.5).select(x * _polynomial(square, series), far)


def _tanh(x: Expr) -> Expr:
    far = 1 - 2 / ((x * 2).apply("math.exp") + 1)
    series = (1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925)
    return (x.apply("math.absf") < 0.4).select(x * _polynomial(x * x, series), far)


def _copy_sign(magnitude: Expr, sign: Expr) -> Expr:
    bits = magnitude.apply("math.absf").cast("bitcast", "i32")
    return (bits | (sign.cast("bitcast", "i32") & -(2**31))).cast("bitcast", "f32")


_FUNCTIONS: dict[str, Decomposition] = {
    "math.exp2": _exp2,
    "math.log2": _log2,
    "math.erf": _erf,
    "math.tanh": _tanh,
    "math.copysign": _copy_sign,
    # The chip's own reciprocal square root is a rough estimate.
    "math.rsqrt": lambda x: 1 / x.apply("math.sqrt"),
    "math.fma": lambda a, b, c: a * b + c,
    "math.isnan": lambda x: x.differs(x),
    "math.isinf": lambda x: x.apply("math.absf").equals(math.inf),
    "math.isfinite": lambda x: x.apply("math.absf") < math.inf,
}
RULES = {name: only_for(frozenset({"f32"}), compute) for name, compute in _FUNCTIONS.items()}
