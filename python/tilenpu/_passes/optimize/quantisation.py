"""A cast of floats to i8 wraps by way of i32, which is slow, unless they are known to fit."""

from __future__ import annotations

import math
from typing import NamedTuple

from tilenpu._ir import constant_of, name_of, producer
from tilenpu._ir.arith import Expr
from tilenpu._passes.buffer_instructions import IN_RANGE
from tilenpu_dialects.mlir import ir

_ROUNDINGS = ("math.floor", "math.ceil", "math.trunc", "math.round", "math.roundeven")
_MAXIMA = ("arith.maxnumf", "arith.maximumf")
_MINIMA = ("arith.minnumf", "arith.minimumf")


class _Extent(NamedTuple):
    """Of the elements that are not NaN. Each bound is an integer or an infinity."""

    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False


def clamped_to_bytes(op: ir.OpView) -> ir.Value | None:
    x, is_signed = Expr(op.operands[0]), name_of(op) == "arith.fptosi"
    sources = ("f32", "bf16") if is_signed else ("f32", "bf16", "f16")
    if Expr(op.result).element != "i8" or x.element not in sources or IN_RANGE in op.attributes:
        return None
    low, high, is_whole = _extent(x.value)
    least = -128 if is_signed else 0
    if low < least or high > least + 255:
        return None
    if (widening := producer(x.value)) is not None and name_of(widening) == "arith.extf":
        x = Expr(widening.operands[0])
    if x.element != "f16":
        x = x.cast("extf", "f32")
        x = (x if is_whole else x.apply("math.trunc")).cast("truncf", "f16")
    result = x.cast("fptosi" if is_signed else "fptoui", "i8").value
    if not is_signed:
        result.owner.attributes[IN_RANGE] = ir.UnitAttr.get()
    return result


def _extent(value: ir.Value) -> _Extent:
    op = producer(value)
    if op is None or (name := name_of(op)) not in ("arith.extf", *_ROUNDINGS, *_MAXIMA, *_MINIMA):
        return _Extent()
    tile, *others = sorted(op.operands, key=lambda each: constant_of(each) is not None)
    low, high, is_whole = _extent(tile)
    if not others:
        return _Extent(low, high, is_whole or name in _ROUNDINGS)
    if (limit := constant_of(others[0])) is None or not math.isfinite(limit):
        return _Extent()
    # The limit is also the result where a NaN is ignored.
    below, above, is_whole = math.floor(limit), math.ceil(limit), is_whole and limit % 1 == 0
    if name in _MAXIMA:
        return _Extent(below, max(high, above), is_whole)
    return _Extent(min(low, below), above, is_whole)
