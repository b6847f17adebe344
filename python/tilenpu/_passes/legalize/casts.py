"""Conversions that the vector unit lacks, as exact chains of those that it has."""

from __future__ import annotations

from collections.abc import Callable

from tilenpu._ir import element_type, name_of, only_element, recreate, splat, with_element
from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir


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
    if x.element == "i8" and to != "i64":
        return x.cast("uitofp", "f16").cast("fptosi", to)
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
    if x.element == "i8" and to != "f16":
        return x.cast("uitofp", "f16").cast("extf", "f32").cast("truncf", to)
    return x.cast("extui", f"i{2 * x.width}").cast("sitofp", to)


def _float_to_signed(op: ir.OpView, x: Expr) -> Expr | None:
    to = _target(op)
    if x.element == "f64":
        return None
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
