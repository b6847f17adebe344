"""Rewrites what the vector unit cannot do into what it can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from tilenpu._driver import Pass
from tilenpu._ir import is_elementwise, is_tile, kernels, name_of, rewrite
from tilenpu._ir.arith import Expr
from tilenpu._passes.buffer_instructions import ON_SCALARS
from tilenpu._passes.legalize import (
    arithmetic,
    casts,
    fp8,
    maths,
    movement,
    periodic,
    reductions,
    widening,
)
from tilenpu._passes.units import VectorUnit
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_Test: TypeAlias = Callable[[ir.OpView], bool]
_Values: TypeAlias = "ir.Value | Sequence[ir.Value] | None"
_DECOMPOSITIONS = {**arithmetic.RULES, **casts.RULES, **maths.RULES, **periodic.RULES}
_STRUCTURAL = {**movement.RULES, **reductions.RULES}


@dataclass(frozen=True)
class Legalize(Pass, name="tile-legalize"):
    """Decomposes tile arithmetic into the vector unit's instructions and element types.

    Expects: `tile` kernels without dots.
    Guarantees: no fp8 value remains, nor bf16 arithmetic that the chip lacks, and each op that a
    short sequence of vector instructions can compute is that sequence. The rest is left for scalar
    loops.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            fp8.store_as_bytes(kernel)
            unit = VectorUnit.of(target_of(kernel))
            rule = _for_registers if unit.has_registers else _legalize
            rewrite(kernel, partial(rule, unit.executes))


def _for_registers(executes: _Test, op: ir.OpView) -> _Values:
    from tilenpu._passes.legalize import gathers  # which loads the `ave` dialect

    name = name_of(op)
    if name in movement.RULES and executes(op):
        return None
    values = _legalize(executes, op)
    return gathers.RULES[name](op) if values is None and name in gathers.RULES else values


def _legalize(executes: _Test, op: ir.OpView) -> _Values:
    if is_elementwise(op):
        result = _legalize_elementwise(executes, op)
        return result.value if result else None
    rule = _STRUCTURAL.get(name_of(op))
    return rule(op) if rule else None


def _legalize_elementwise(executes: _Test, op: ir.OpView) -> Expr | None:
    if len(op.results) != 1 or ON_SCALARS in op.attributes:
        return None
    if not is_tile(op.result):
        parent = op.parent.opview
        if isinstance(parent, tile.CombineOp) and parent.combiner:
            return None  # It names an instruction, and is not run as scalar code.
        return casts.rounded_scalar(op) or widening.widen_floats(op)
    if not all(map(is_tile, op.operands)):
        return arithmetic.select_on_scalar(op)
    if executes(op):
        return None
    widened = widening.widen_floats(op) or widening.widen_integers(op)
    if widened or name_of(op) not in _DECOMPOSITIONS:
        return widened
    return _DECOMPOSITIONS[name_of(op)](op, *map(Expr, op.operands))
