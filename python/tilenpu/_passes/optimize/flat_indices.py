"""Sees through `i // n` and `i % n`, with which kernels index an array of rows by one number."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilenpu._analysis.axes import generated_tiles, is_pointwise
from tilenpu._analysis.elements import Formula, Lane, lanes_of
from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.rearrangement import flatten
from tilenpu._analysis.symbolic import Range, Symbolic
from tilenpu._driver import Pass, remark
from tilenpu._driver.remarks import retract
from tilenpu._ir import (
    ancestors,
    before,
    broadcast,
    clone,
    element_type,
    erase_dead_ops,
    is_inside,
    is_tile,
    kernels,
    name_of,
    producer,
    replace,
    reshape,
    shaped,
    users,
    walk,
)
from tilenpu._ir.arith import Expr, Index, add, index_expr, index_value, known, maximum, minimum
from tilenpu._ir.control import branch
from tilenpu._passes.buffer_instructions import FALLBACK
from tilenpu._passes.cube.capabilities import indices_of_operands
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

BY_ELEMENTS = "one element at a time"
"""In what a frontend remarks of a gather."""
_MOST_AXES = 3
"""Of a copy by DMA."""
_LEAST_ELEMENTS = 32


@dataclass(frozen=True)
class SplitFlatIndices(Pass, name="tile-split-flat-indices"):
    """Turns a gather or scatter whose offsets divide a 1-D index into a strided copy.

    Expects: `tile` kernels.
    Guarantees: such a load or store has an axis for each constant divisor, and a load repeats on
    the chip what it would read repeatedly. The old access stays for a tile that is partly masked,
    or whose index is negative or overflows. Offsets that only such a branch needs are computed
    in it. Indices that the cube will read itself are left alone.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            accesses = [op for op in walk(kernel) if _is_candidate(op)]
            for_cube = indices_of_operands(kernel) if accesses else ()
            for op in accesses:
                if op not in for_cube and (plan := _plan(op)):
                    with before(op):
                        replace(op, plan.build())
            if compute_indices_where_used(kernel) or accesses:
                erase_dead_ops(kernel)


def _is_rare_gather(op: ir.OpView) -> bool:
    is_gather = isinstance(op, tile.AccessOp) and op.indirect is not None
    return is_gather and name_of(op.parent) == "scf.if"


def compute_indices_where_used(kernel: ir.OpView) -> bool:
    """A gather in a branch is mostly the slow path of a copy, and seldom runs. True if any is."""
    if not (gathers := list(filter(_is_rare_gather, walk(kernel)))):
        return False
    generated = generated_tiles(kernel)
    order = {op.results[0]: k for k, op in enumerate(walk(kernel)) if generated & set(op.results)}
    for op in gathers:
        _sink_arithmetic(op.indirect, op)
        needed, pending = set(), [op.indirect]
        while pending:
            if (value := pending.pop()) in order and value not in needed:
                needed.add(value)
                pending += value.owner.operands
        copies: dict[ir.Value, ir.Value] = {}
        with ir.InsertionPoint(op):
            for value in sorted(needed, key=order.__getitem__):
                clone(value.owner, copies)
        if copies:
            op.operands[op.operand_indices("indirect").start] = copies[op.indirect]
    return True


def _sink_arithmetic(value: ir.Value, user: ir.OpView) -> None:
    """Moves what computes a tile into the branch that alone needs it, but into no loop."""
    op = producer(value)
    if op is None or not is_tile(value) or not is_pointwise(op) or users(value) != [user]:
        return
    around = itertools.takewhile(lambda each: not is_inside(op, each), ancestors(user)[1:])
    if all(name_of(each) == "scf.if" for each in around):
        op.move_before(user)
        for operand in op.operands:
            _sink_arithmetic(operand, op)


def as_fallback(access: ir.OpView) -> list[ir.Value]:
    """Builds the access again, marked as one that seldom runs."""
    copy = clone(access, {})
    copy.attributes[FALLBACK] = ir.UnitAttr.get()
    return list(copy.results)


def _is_candidate(op: ir.OpView) -> bool:
    if not isinstance(op, tile.LoadOp | tile.StoreOp) or op.indirect is None or op.mask is not None:
        return False
    shape = shape_of(op.tile)
    return len(shape) == 1 and shape[0] >= _LEAST_ELEMENTS and shape_of(op.indirect) == shape


def _is_lane(atom: Any) -> bool:
    return isinstance(atom, Lane)


def _varies(monomial: Sequence[Any]) -> bool:
    return any(_is_lane(leaf) for atom in monomial for leaf in Symbolic.of(atom).leaves())


@dataclass(frozen=True)
class _Plan:
    op: tile.AccessOp
    shape: list[int]
    start: Symbolic
    strides: list[Symbolic]
    conditions: list[tuple[Symbolic, Range]]

    def build(self) -> list[ir.Value]:
        op, [size] = self.op, shape_of(self.op.tile)
        tests = [test for each in self.conditions for test in _in_range(*each)]
        tests += (index_expr(lower) <= 0 for lower in op.lower)
        tests += (index_expr(upper) >= size for upper in op.upper)
        shape = "x".join(map(str, self.shape))
        retract(op, BY_ELEMENTS)
        remark(op, f"a whole tile of this access is one copy of {shape} elements")
        if not tests:
            return self._strided()
        is_plain = functools.reduce(operator.and_, tests).value
        return branch(is_plain, op.results.types, self._strided, lambda: as_fallback(op))

    def _strided(self) -> list[ir.Value]:
        op = self.op
        place = {
            "base": op.base,
            "offset": index_value(add(known(op.offset), self.start.build())),
            "strides": [index_value(stride.build()) for stride in self.strides],
        }
        if isinstance(op, tile.StoreOp):
            tile.StoreOp(**place, value=reshape(op.value, self.shape))
            return []
        distinct = [
            1 if stride == 0 else n for n, stride in zip(self.shape, self.strides, strict=True)
        ]
        loaded = tile.LoadOp(**place, result=shaped(distinct, element_type(op.result))).result
        return [reshape(broadcast(loaded, self.shape), shape_of(op.result))]


def _plan(op: tile.AccessOp) -> _Plan | None:
    if (flat := Formula().at(op.indirect, lanes_of(shape_of(op.tile)))) is None:
        return None
    [size] = shape_of(op.tile)
    cuts = sorted({1, size, *(n for n in flat.radices() if n < size)}, reverse=True)
    if not 2 < len(cuts) <= _MOST_AXES + 1 or any(a % b for a, b in itertools.pairwise(cuts)):
        return None
    shape = [a // b for a, b in itertools.pairwise(cuts)]
    formula, lanes = Formula(), lanes_of(shape)
    position = flatten(lanes, shape)
    moved = formula.at(op.indirect, [position])
    assert moved is not None
    formula.conditions.append((moved, Range.signed(element_type(op.indirect).width)))
    offset = moved + position * symbolic(op.strides[0])
    strides = [offset.coefficient(*lane.atoms) for lane in lanes]
    regular = [stride for stride in strides if stride and not any(map(_varies, stride.terms))]
    if len(regular) < len(shape) or not _is_worthwhile(op, regular):
        return None
    conditions = [
        (each, allowed) for each, allowed in formula.conditions if not each.range.within(allowed)
    ]
    if not all(_can_test(each) for each, _ in conditions):
        return None
    return _Plan(op, shape, offset.where(lambda atoms: not _varies(atoms)), regular, conditions)


def _is_worthwhile(op: tile.AccessOp, strides: list[Symbolic]) -> bool:
    """Rows must be contiguous. A store to one place from several lanes keeps its order."""
    moving = [stride for stride in strides if stride != 0]
    return moving[-1:] == [1] and (isinstance(op, tile.LoadOp) or len(moving) == len(strides))


def _can_test(expression: Symbolic) -> bool:
    """Whether its extremes are at corners of the tile, and can be computed without overflow."""
    varying = [[atom for atom in atoms if _varies([atom])] for atoms in expression.terms]
    is_linear = all(len(atoms) <= 1 and all(map(_is_lane, atoms)) for atoms in varying)
    return is_linear and expression.fits(64)


def _in_range(expression: Symbolic, allowed: Range) -> Iterator[Expr]:
    least: Index = expression.where(lambda atoms: not _varies(atoms)).build()
    most = least
    for lane in filter(_is_lane, expression.atoms):
        step = expression.coefficient(lane)
        assert step is not None
        reach = (step * (lane.size - 1)).build()
        least, most = add(least, minimum(reach, 0)), add(most, maximum(reach, 0))
    if expression.range.low < allowed.low:
        yield index_expr(least) >= allowed.low
    if expression.range.high > allowed.high:
        yield index_expr(most) <= allowed.high
