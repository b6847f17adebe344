"""Builds scalar accesses to single elements of a memref."""

from __future__ import annotations

from collections.abc import Callable, Sequence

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


def store(value: ir.Value, buffer: ir.Value, indices: Sequence[Index]) -> ir.Operation:
    return ir.Operation.create("memref.store", operands=[value, buffer, *map(index_value, indices)])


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


_UPDATES: dict[AtomicKind, Callable[[Expr, Expr], Expr]] = {
    AtomicKind.ADD: Expr.__add__,
    AtomicKind.MAX: Expr.maximum,
    AtomicKind.MIN: Expr.minimum,
    AtomicKind.UMAX: lambda old, new: old.apply("arith.maxui", new),
    AtomicKind.UMIN: lambda old, new: old.apply("arith.minui", new),
    AtomicKind.AND: Expr.__and__,
    AtomicKind.OR: Expr.__or__,
    AtomicKind.XOR: Expr.__xor__,
    AtomicKind.XCHG: lambda old, new: new,
}


def after_atomic(kind: AtomicKind, old: Expr, new: Expr, expected: ir.Value | None) -> Expr:
    """What an atomic leaves in memory, for scalars or tiles."""
    if expected is None:
        return _UPDATES[kind](old, new)
    bits = f"i{old.width}"
    return old.cast("bitcast", bits).equals(Expr(expected).cast("bitcast", bits)).select(new, old)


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
        updated = after_atomic(kind, Expr(body.arguments[0]), new, expected)
        ir.Operation.create("memref.atomic_yield", operands=[updated.value])
    return op.result
