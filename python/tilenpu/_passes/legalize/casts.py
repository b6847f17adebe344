"""Conversions that the vector unit lacks, as exact chains of those that it has."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tilenpu._ir import (
    constant_of,
    element_type,
    name_of,
    only_element,
    producer,
    recreate,
    splat,
    with_element,
)
from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir

_ROUNDINGS = ("math.roundeven", "math.round", "math.floor", "math.ceil", "math.trunc")
_EXTREMES = {"arith.maximumf": max, "arith.minimumf": min}


def _target(op: ir.OpView) -> str:
    return str(element_type(op.result))


def _extend_signed(op: ir.OpView, x: Expr) -> Expr | None:
    to = _target(op)
    if x.element == "i1":
        return 0 - x.cast("extui", to)
    if to == "i64":
        return x.cast("extsi", "i32").cast("extsi", to)
    return x.cast("sitofp", "f16" if x.element == "i8" else "f32").cast("fptosi", to)


def _extend_unsigned(op: ir.OpView, x: Expr) -> Expr | None:
    to = _target(op)
    if x.element != "i1":
        return x.cast("extsi", to) & ((1 << x.width) - 1)
    if to == "i8":
        return x.cast("uitofp", "f16").cast("fptosi", to)
    return x.cast("extui", "i32").cast("extsi", to)


def _truncate(op: ir.OpView, x: Expr) -> Expr | None:
    if x.element == "i64":
        return x.cast("trunci", "i32").cast("trunci", _target(op))
    return (x & 1).differs(0)


def _signed_to_float(op: ir.OpView, x: Expr) -> Expr | None:
    to = _target(op)
    if to == "f64":
        return None
    if x.element == "i1":
        return 0 - x.cast("uitofp", to)
    exact = x.cast("sitofp", "f16").cast("extf", "f32") if x.element == "i8" else None
    return (exact or x.cast("sitofp", "f32")).cast("truncf", to)


def _unsigned_to_float(op: ir.OpView, x: Expr) -> Expr | None:
    to = _target(op)
    if to == "f64" or x.element == "i64":
        return None
    if x.element == "i1":
        return x.cast("uitofp", "f32").cast("truncf", to)
    return x.cast("extui", f"i{2 * x.width}").cast("sitofp", to)


class _Extent(NamedTuple):
    """Of the elements of a tile that are not NaN."""

    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False

    @property
    def fits_a_byte(self) -> bool:
        return self.low >= -128 and self.high <= 127


def _extent(value: ir.Value, depth: int = 4) -> _Extent:
    if (number := constant_of(value)) is not None:
        return _Extent(number, number, number % 1 == 0) if math.isfinite(number) else _Extent()
    op, name = producer(value), name_of(producer(value))
    if op is None or not depth or name not in (*_ROUNDINGS, *_EXTREMES):
        return _Extent()
    lows, highs, wholes = zip(*(_extent(each, depth - 1) for each in op.operands), strict=True)
    if name in _EXTREMES:
        return _Extent(_EXTREMES[name](lows), _EXTREMES[name](highs), all(wholes))
    low, high = lows[0], highs[0]
    return _Extent(
        low if math.isinf(low) else math.floor(low),
        high if math.isinf(high) else math.ceil(high),
        True,
    )


def _float_to_signed(op: ir.OpView, x: Expr) -> Expr | None:
    to = _target(op)
    if x.element == "f64":
        return None
    if to == "i8" and x.element == "f32" and (found := _extent(x.value)).fits_a_byte:
        # Wrapping takes a dozen instructions, and a quantised value needs none of them.
        whole = x if found.is_whole else x.apply("math.trunc")
        return whole.cast("truncf", "f16").cast("fptosi", to)
    return x.cast("extf", "f32").cast("fptosi", "i64" if to == "i64" else "i32").cast("trunci", to)


def _float_to_unsigned(op: ir.OpView, x: Expr) -> Expr | None:
    to = _target(op)
    if x.element == "f64" or to == "i64":
        return None
    return x.cast("fptosi", "i64" if to == "i32" else "i32").cast("trunci", to)


def rounded_scalar(op: ir.OpView) -> Expr | None:
    """Only the vector unit has rounding modes, so a scalar that needs one becomes a tile."""
    if name_of(op) != "arith.truncf" or "roundingmode" not in op.attributes:
        return None
    source = splat(op.operands[0], [1])
    [rounded] = recreate(op, [source], [with_element(source, op.result.type)])
    return Expr(only_element(rounded))


RULES: dict[str, Callable[..., Expr | None]] = {
    "arith.extsi": _extend_signed,
    "arith.extui": _extend_unsigned,
    "arith.trunci": _truncate,
    "arith.sitofp": _signed_to_float,
    "arith.uitofp": _unsigned_to_float,
    "arith.fptosi": _float_to_signed,
    "arith.fptoui": _float_to_unsigned,
}
