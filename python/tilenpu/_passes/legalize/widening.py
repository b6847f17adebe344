"""Computes in a wider type what the chip cannot compute in a narrow one."""

from __future__ import annotations

from tilenpu._ir import element_type, is_tile, name_of, recreate, with_element
from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir

# These convert or move bits, and have rules of their own.
_NOT_ARITHMETIC = {
    f"arith.{name}"
    for name in ("bitcast", "extf", "truncf", "fptosi", "fptoui", "sitofp", "uitofp", "select")
}
# The vector unit has these for f16, or they decompose into what it has.
_IN_HALF_PRECISION = {f"arith.{name}" for name in ("cmpf", "negf", "maxnumf", "minnumf")}

_SIGNED = {f"arith.{name}" for name in ("addi", "subi", "muli", "maxsi", "minsi", "shli", "shrsi")}
_UNSIGNED = {f"arith.{name}" for name in ("maxui", "minui", "shrui", "divui", "remui")}
_EXTENSIONS = {
    **dict.fromkeys(_SIGNED | {"math.absi", "arith.divsi", "arith.remsi"}, "extsi"),
    **dict.fromkeys(_UNSIGNED, "extui"),
}


def widen_floats(op: ir.OpView) -> Expr | None:
    """bf16 arithmetic, and the f16 arithmetic that is missing, rounds a result computed in f32."""
    narrow = str(element_type(op.operands[0]))
    if narrow not in ("f16", "bf16") or name_of(op) in _NOT_ARITHMETIC:
        return None
    if narrow == "f16" and is_tile(op.result) and name_of(op) in _IN_HALF_PRECISION:
        return None
    return _widened(op, narrow, "f32", "extf", "truncf")


def widen_integers(op: ir.OpView) -> Expr | None:
    narrow = str(element_type(op.operands[0]))
    if narrow not in ("i1", "i8") or name_of(op) not in _EXTENSIONS:
        return None
    return _widened(op, narrow, "i16", _EXTENSIONS[name_of(op)], "trunci")


def _widened(op: ir.OpView, narrow: str, wide: str, extend: str, truncate: str) -> Expr:
    operands = [
        (operand.cast(extend, wide) if operand.element == narrow else operand).value
        for operand in map(Expr, op.operands)
    ]
    if str(element_type(op.result)) != narrow:
        return Expr(recreate(op, operands, [op.result.type])[0])
    return Expr(recreate(op, operands, [with_element(op.result, wide)])[0]).cast(truncate, narrow)
