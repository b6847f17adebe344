"""A cast of floats to i8 wraps by way of i32, which is slow, unless they are known to fit."""

from __future__ import annotations

import math

from tilenpu._ir import constant_of, name_of, producer
from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir

_KEEP_INTEGER_BOUNDS = (
    *("arith.extf", "math.floor", "math.ceil", "math.trunc", "math.round", "math.roundeven"),
)
_MAXIMA = ("arith.maxnumf", "arith.maximumf")
_MINIMA = ("arith.minnumf", "arith.minimumf")
_ANY = -math.inf, math.inf


def clamped_to_bytes(op: ir.OpView) -> ir.Value | None:
    x = Expr(op.operands[0])
    if Expr(op.result).element != "i8" or x.element not in ("f32", "bf16"):
        return None
    low, high = _bounds(x.value)
    if low < -128 or high > 127:
        return None
    return (
        x.cast("extf", "f32").apply("math.trunc").cast("truncf", "f16").cast("fptosi", "i8").value
    )


def _bounds(value: ir.Value) -> tuple[float, float]:
    """Integers or infinities, between which each element lies unless it is NaN."""
    if (number := constant_of(value)) is not None:
        return (math.floor(number), math.ceil(number)) if math.isfinite(number) else _ANY
    op = producer(value)
    if op is not None and name_of(op) in _KEEP_INTEGER_BOUNDS:
        return _bounds(op.operands[0])
    if op is None or name_of(op) not in (*_MAXIMA, *_MINIMA):
        return _ANY
    # The other operand must be a number, which is also the result if a NaN is ignored.
    tile, limit = sorted(op.operands, key=lambda each: constant_of(each) is not None)
    if constant_of(limit) is None or (limits := _bounds(limit)) == _ANY:
        return _ANY
    low, high = _bounds(tile)
    if name_of(op) in _MAXIMA:
        return limits[0], max(high, limits[1])
    return min(low, limits[0]), limits[1]
