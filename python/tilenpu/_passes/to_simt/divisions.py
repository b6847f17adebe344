"""Divisions by a power of two as shifts. A thread's division is a long chain of instructions."""

from __future__ import annotations

from functools import partial

from tilenpu._ir import constant_of
from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir

_INDEX_BITS = 64


def _shifted(op: ir.OpView, is_signed: bool, is_remainder: bool) -> ir.Value | None:
    divisor = int(constant_of(op.operands[1]) or 0)
    if divisor < 2 or divisor.bit_count() != 1:
        return None
    x, shift = Expr(op.operands[0]), divisor.bit_length() - 1
    if not is_signed:
        return (x & (divisor - 1) if is_remainder else x.apply("arith.shrui", shift)).value
    # A shift rounds down, and the quotient must round towards zero.
    sign = x >> (getattr(x.value.type, "width", _INDEX_BITS) - 1)
    rounded = x + (sign & (divisor - 1))
    return (x - (rounded & -divisor) if is_remainder else rounded >> shift).value


RULES = {
    f"arith.{name}": [partial(_shifted, is_signed="s" in name, is_remainder="rem" in name)]
    for name in ("divsi", "divui", "remsi", "remui")
}
