"""`pow` on the vector unit."""

from __future__ import annotations

import math

from tilenpu._ir import constant_of
from tilenpu._ir.arith import Expr
from tilenpu._passes.buffer_instructions import FALLBACK
from tilenpu._passes.legalize.periodic import in_range
from tilenpu_dialects.mlir import ir

_LARGEST_EXPONENT = 16
"""The error of the logarithm grows with the exponent."""
_LEAST_NORMAL = 2.0**-126


def power(op: ir.OpView) -> ir.Value | None:
    x, y = map(Expr, op.operands)
    if x.element != "f32" or FALLBACK in op.attributes:
        return None
    if (number := constant_of(y.value)) in (1, 2, 3, 4):
        square = x * x
        return [x, square, square * x, square * square][int(number or 1) - 1].value

    is_zero = x.cast("bitcast", "i32").equals(0) & (y > 0)
    is_usual = (x >= _LEAST_NORMAL) & (x < math.inf) & (y.apply("math.absf") <= _LARGEST_EXPONENT)
    is_odd = (is_usual | is_zero).select(x.like(0), 1)
    return in_range(op, is_odd, 0, lambda: is_zero.select(x, _of_positive(x, y))).value


def _of_positive(x: Expr, y: Expr) -> Expr:
    """With x = m * 2**e and m near 1, the whole part of y * e is split off before it can round."""
    bits = x.cast("bitcast", "i32")
    exponent = (bits - 0x3F3504F3) >> 23  # those of the square root of a half
    mantissa = (bits - (exponent << 23)).cast("bitcast", "f32")
    e = exponent.cast("sitofp", "f32")
    high = (y.cast("bitcast", "i32") & -(1 << 12)).cast("bitcast", "f32")
    exact, small = high * e, (y - high) * e + y * (mantissa.apply("math.log") * (1 / math.log(2)))
    whole = (exact + small).apply("math.roundeven")
    result = ((exact - whole + small) * math.log(2)).apply("math.exp")
    # In two steps, as the scale itself may be beyond the range of f32.
    scale = whole.maximum(-252).minimum(252).cast("fptosi", "i32")
    for part in (scale >> 1, scale - (scale >> 1)):
        result *= ((part + 127) << 23).cast("bitcast", "f32")
    return result
