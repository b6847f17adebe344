"""Triton writes a float's atomic maximum or minimum as two on integers, one for each sign."""

import functools
import itertools
import operator
from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._driver import Pass, run_pipeline
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu_dialects import tt
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tt.dialect import pointee_like

_Kind = tt.AtomicKind
_HALVES = {(_Kind.MAX, _Kind.UMIN), (_Kind.MIN, _Kind.UMAX)}


@dataclass(frozen=True)
class JoinFloatAtomics(Pass, name="tt-join-float-atomics"):
    """Makes one op of the two halves of a float's atomic maximum or minimum, which DMA can do.

    Expects: `tt`.
    Guarantees: each such pair is a `max` or `min` on floats, unless its value is a constant.
    """

    def run(self, module: ir.Operation) -> None:
        if _pairs(module):
            run_pipeline(module, ["canonicalize,cse"])  # each half has casts of its own
            for positives, negatives in _pairs(module):
                _join(positives, negatives)


def _pairs(module: ir.Operation) -> list[tuple[tt.AtomicRMWOp, tt.AtomicRMWOp]]:
    accesses = (op for op in _ir.walk(module) if isinstance(op, tt.MemoryOp))
    return [
        (first, second)
        for first, second in itertools.pairwise(accesses)
        if (getattr(first, "kind", None), getattr(second, "kind", None)) in _HALVES
        and first.operation.block == second.operation.block
    ]


def _join(positives: tt.AtomicRMWOp, negatives: tt.AtomicRMWOp) -> None:
    bits, casts = positives.value, [_ir.producer(v) for v in (positives.ptr, positives.value)]
    if (positives.ptr, bits) != (negatives.ptr, negatives.value):
        return
    if not all(isinstance(cast, tt.BitcastOp) for cast in casts):
        return
    pointer, value = (each.owner.operands[0] for each in (positives.ptr, bits))
    if not Expr(value).is_float or pointee_like(pointer.type) != value.type:
        return
    first, second = _conjuncts(positives.mask), _conjuncts(negatives.mask)
    shared = [flag for flag in first if flag in second]
    signs = [[_sign_of(f, bits) for f in each if f not in shared] for each in (first, second)]
    if signs != [[1], [-1]]:
        return
    with _ir.before(positives):
        mask = functools.reduce(operator.and_, map(Expr, shared)).value if shared else None
        old = positives.rebuild(ptr=pointer, value=value, mask=mask, result=value.type).result
        old_bits = tt.BitcastOp(old, result=bits.type).result
    for half in (positives, negatives):
        _ir.replace(half, old_bits)


def _conjuncts(mask: ir.Value | None) -> list[ir.Value]:
    if mask is None:
        return []
    op = _ir.producer(mask)
    if op is None or _ir.name_of(op) != "arith.andi":
        return [mask]
    return [flag for each in op.operands for flag in _conjuncts(each)]


def _sign_of(flag: ir.Value, bits: ir.Value) -> int:
    """1 if the flag says that the sign bit is clear, -1 if that it is set, and else 0."""
    if (op := _ir.producer(flag)) is None:
        return 0
    if _ir.name_of(op) == "arith.xori" and _ir.constant_of(op.operands[1]):
        return -_sign_of(op.operands[0], bits)
    if _ir.name_of(op) != "arith.cmpi" or _ir.constant_of(op.operands[1]) != 0:
        return 0
    shift = _ir.producer(op.operands[0])
    if shift is None or _ir.name_of(shift) != "arith.shrui" or shift.operands[0] != bits:
        return 0
    is_sign = _ir.constant_of(shift.operands[1]) == Expr(bits).width - 1
    return {"eq": 1, "ne": -1}.get(predicate_of(op), 0) if is_sign else 0
