"""Builds scalar accesses to single elements of a memref."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._ir import (
    build,
    element_type,
)
from tilenpu._ir.arith import Expr, Index, index_value
from tilenpu_dialects import mlir
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import AtomicKind


def load(buffer: ir.Value, indices: Sequence[Index]) -> ir.Value:
    return build("memref.load", [buffer, *map(index_value, indices)], element_type(buffer))


def store(value: ir.Value, buffer: ir.Value, indices: Sequence[Index]) -> None:
    ir.Operation.create("memref.store", operands=[value, buffer, *map(index_value, indices)])


# The kind of `memref.atomic_rmw` for integers, then for floats.
_SCALAR_ATOMICS = {
    AtomicKind.ADD: ("addi", "addf"),
    AtomicKind.MAX: ("maxs", "maximumf"),
    AtomicKind.MIN: ("mins", "minimumf"),
    AtomicKind.UMAX: ("maxu",),
    AtomicKind.UMIN: ("minu",),
    AtomicKind.AND: ("andi",),
    AtomicKind.OR: ("ori",),
    AtomicKind.XCHG: ("assign", "assign"),
}


def atomic_element(
    kind: AtomicKind, base: ir.Value, offset: Index, value: ir.Value, expected: ir.Value | None
) -> ir.Value:
    """Updates one element, and returns what it was."""
    new, index = Expr(value), index_value(offset)
    if kind in _SCALAR_ATOMICS:
        code = getattr(mlir.arith.AtomicRMWKind, _SCALAR_ATOMICS[kind][new.is_float])
        return mlir.memref.AtomicRMWOp(code, value, base, [index]).result
    op = ir.Operation.create("memref.generic_atomic_rmw", [value.type], [base, index], regions=1)
    body = op.regions[0].blocks.append(value.type, arg_locs=[op.location])
    with ir.InsertionPoint(body):
        old = Expr(body.arguments[0])
        if expected is None:
            updated = old ^ new
        else:
            bits = f"i{old.width}"
            is_expected = old.cast("bitcast", bits).equals(Expr(expected).cast("bitcast", bits))
            updated = is_expected.select(new, old)
        ir.Operation.create("memref.atomic_yield", operands=[updated.value])
    return op.result
