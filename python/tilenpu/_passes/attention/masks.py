"""Most blocks of a causal or bounded attention lie wholly inside its mask."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass

from tilenpu._analysis.axes import generated_tiles
from tilenpu._analysis.control_flow import needed_for
from tilenpu._analysis.elements import Formula, Lane, lanes_of
from tilenpu._analysis.symbolic import Range, Symbolic
from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    clone,
    constant,
    constant_of,
    element_type,
    erase_dead_ops,
    is_splat,
    is_tile,
    kernels,
    name_of,
    producer,
    replace,
    users,
    walk,
)
from tilenpu._ir.arith import Expr, index_expr, predicate_of
from tilenpu._ir.control import branch
from tilenpu._ir.shapes import elements
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_FEWEST_ELEMENTS = 256
"""The test would cost about as much as a smaller mask."""
_DIFFERENCES = {
    "slt": Range(high=-1),
    "sle": Range(high=0),
    "sgt": Range(low=1),
    "sge": Range(low=0),
}
"""Of the operands of a comparison that holds."""
_OPPOSITES = {"slt": "sge", "sle": "sgt", "sgt": "sle", "sge": "slt"}

_Bounds = list[tuple[Symbolic, Range]]
"""Expressions, each with a range that it is to be in."""


@dataclass(frozen=True)
class SkipMasks(Pass, name="tile-skip-masks"):
    """Leaves out a mask wherever the corners of its tile show that it masks nothing.

    Expects: `tile` kernels whose tiles have their final sizes. It changes only mixed ones.
    Guarantees: a selection between a tile and a number, or the addition of a selection between zero
    and a number, is in a branch with all that makes its mask, if that only compares indices.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if tile.MIXED not in kernel.attributes:
                continue
            selections = [op for op in walk(kernel) if _is_candidate(op)]
            if any([_guard(kernel, op) for op in selections]):  # noqa: C419 (visits each)
                erase_dead_ops(kernel)


def _is_candidate(op: ir.OpView) -> bool:
    return (
        name_of(op) == "arith.select"
        and is_tile(op.operands[0])
        and Expr(op.result).is_float
        and elements(op.result) >= _FEWEST_ELEMENTS
        and any(map(is_splat, op.operands[1:]))
        and tile.CUBE not in op.attributes
    )


def _guard(kernel: ir.OpView, select: ir.OpView) -> bool:
    mask, *choices = select.operands
    last, kept = select, [each for each in choices if not is_splat(each)]
    usual = kept or [each for each in choices if constant_of(each) == 0]
    if not kept and [name_of(op) for op in users(select.result)] == ["arith.addf"]:
        [last] = users(select.result)
        kept = [each for each in last.operands if each != select.result]
    bounds = _uniform_if(mask, usual[0] == choices[0]) if kept and usual else None
    if bounds is None or (scalars := _for_all_lanes(bounds)) is None:
        return False
    generated = generated_tiles(kernel) - set(kept)
    makers = (op for op in walk(kernel) if not generated.isdisjoint(op.results))
    recipe = [*needed_for(makers, last.operands), last]

    def masked() -> list[ir.Value]:
        copies: dict[ir.Value, ir.Value] = {}
        return [[clone(op, copies) for op in recipe][-1].result]

    with before(last):
        replace(last, branch(_test(scalars), [last.result.type], lambda: kept, masked))
    return True


def _uniform_if(mask: ir.Value, value: bool) -> _Bounds | None:
    """What makes every element of the mask this value."""
    op, name = producer(mask), name_of(producer(mask))
    if op is None:
        return None
    if isinstance(op, tile.BroadcastOp | tile.ReshapeOp | tile.TransposeOp):
        return _uniform_if(op.source, value)
    if name == "arith.xori" and constant_of(op.operands[1]):
        return _uniform_if(op.operands[0], not value)
    if name == ("arith.andi" if value else "arith.ori"):
        first, second = (_uniform_if(each, value) for each in op.operands)
        return None if first is None or second is None else first + second
    if name != "arith.cmpi" or (predicate := predicate_of(op)) not in _DIFFERENCES:
        return None
    formula, lanes = Formula(), lanes_of(shape_of(mask))
    a, b = (formula.at(each, lanes) for each in op.operands)
    if a is None or b is None:
        return None
    whole = Range.signed(element_type(op.operands[0]).width)
    difference = _DIFFERENCES[predicate if value else _OPPOSITES[predicate]]
    return [(a - b, difference), (a, whole), (b, whole), *formula.conditions]


def _for_all_lanes(bounds: _Bounds) -> _Bounds | None:
    """Bounds on scalars from which these follow. None if they could never hold."""
    scalars: dict[Symbolic, Range] = {}
    for expression, allowed in bounds:
        scalar = expression.where(
            lambda atoms: bool(atoms) and not any(_lanes(Symbolic([(atoms, 1)])))
        )
        rest = expression - scalar
        if not all(_lanes(rest)) or not scalar.range.within(Range.signed(63)):
            return None
        old = scalars.get(scalar, scalar.range)
        scalars[scalar] = Range(
            max(old.low, allowed.low - rest.range.low),
            min(old.high, allowed.high - rest.range.high),
        )
    return list(scalars.items()) if all(low <= high for low, high in scalars.values()) else None


def _lanes(expression: Symbolic) -> list[bool]:
    return [isinstance(atom, Lane) for atom in expression.leaves()]


def _test(scalars: _Bounds) -> ir.Value:
    tests = [Expr(constant(1, "i1"))]
    for expression, (low, high) in scalars:
        value = index_expr(expression.build())
        tests += [value >= low] if low > expression.range.low else []
        tests += [value <= high] if high < expression.range.high else []
    return functools.reduce(operator.and_, tests).value
