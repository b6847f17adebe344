"""A thread's maths, as the `ascend_dpx` ops that the vendor's back end has routines for."""

from __future__ import annotations

from tilenpu._ir import name_of
from tilenpu._ir.arith import Expr
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects.mlir import ir

_NARROW_FLOATS = ("f16", "bf16")
# Of the ops with one meaning, the plain one is defined first.
_BY_MEANING = {
    meaning: op
    for op in reversed(dpx.AscendDPX.operations)
    for meaning in getattr(op, "meanings", ())
    if meaning.startswith("math.")
}


def as_thread_maths(op: ir.OpView) -> ir.Value | None:
    """The routines are for f32 and i32. The vendor has none for f64, which stays as it is."""
    if (instruction := _BY_MEANING.get(name_of(op))) is None:
        return None
    operands = list(map(Expr, op.operands))
    if name_of(op) in ("math.absf", "math.absi"):
        return _magnitude(operands[0]).value
    if operands[0].element in _NARROW_FLOATS:
        result = Expr(instruction(*(x.cast("extf", "f32").value for x in operands)).res)
        return result.cast("truncf", op.result.type).value
    return instruction(*op.operands).res if operands[0].element in ("f32", "i32") else None


def _magnitude(x: Expr) -> Expr:
    """The vendor's released library lacks the routine that `ascend_dpx.abs` calls."""
    if not x.is_float:
        return x.maximum(0 - x)
    bits = x.cast("bitcast", f"i{x.width}") & ((1 << x.width - 1) - 1)
    return bits.cast("bitcast", x.element)
