"""Finds loops over k whose iterations can be taken several at a time.

DMA and L2 pay for each contiguous row, and a tile's few elements of k make short rows. So the
cube loads deeper tiles than the kernel names, as hand-written products do.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.layout import block_elements
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    blocks_of,
    constant_of,
    element_type,
    find,
    is_inside,
    is_tile,
    is_used,
    kernels,
    name_of,
    producer,
    walk,
)
from tilenpu._ir.arith import Expr, Index, minimum, mul, to_index
from tilenpu._ir.shapes import unpacked_bytes
from tilenpu._passes.buffer_instructions import ON_SCALARS
from tilenpu._passes.cube import capabilities as cube
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ITERATIONS = "tile.iterations_at_once"
_IN_HALVES = "tile.in_halves"
_DIVISIONS = ("arith.div", "arith.rem")
_LONG_ROW = 1024
"""Bytes. Longer rows would gain little, and are slow to start."""


@dataclass(frozen=True, eq=False)
class Factor:
    """An operand of the loop's dots."""

    load: tile.LoadOp
    k: int
    """Which axis of the load."""
    is_swapped: bool
    """Whether a transposition stands between the load and the dot."""
    is_bounded: bool
    """Whether the load's upper bound on that axis is the end of the matrix."""

    @property
    def has_rows_along_k(self) -> bool:
        return self.k == (1 if cube.is_contiguous_along(self.load, -1) else 0)


@dataclass(frozen=True)
class DeepLoop:
    loop: ir.OpView
    dots: list[tile.DotOp]
    factors: dict[ir.Value, Factor]
    """By the operand, which several dots may share."""
    iterations: int
    """How many become one."""
    halved: tuple[Factor, ...]
    """If L1 has no room for two copies of all, these are loaded in halves that take turns."""

    @property
    def depth(self) -> int:
        return self.iterations * shape_of(self.dots[0].lhs)[1]

    @property
    def l1_bytes(self) -> int:
        factors = self.factors.values()
        copies = ((1 if f in self.halved else 2) * unpacked_bytes(f.load.result) for f in factors)
        return self.iterations * sum(copies)

    def lengthen_steps(self) -> Index:
        """Returns how much of the depth an iteration has, which is less in the last."""
        body, (_, end, step) = blocks_of(self.loop)[0], map(Expr, self.loop.operands[:3])
        index, *carried = map(Expr, body.arguments)
        with before(self.loop):
            self.loop.operands[2] = (step * self.iterations).value
        with before(last := body.operations[-1]):
            for position, old in enumerate(carried):
                if not is_tile(old.value):
                    change = Expr(last.operands[position]) - old
                    last.operands[position] = (old + change * self.iterations).value
        with before(self.dots[-1]):
            left = to_index(((end - index - 1) / step + 1).value)
            return mul(minimum(left, self.iterations), self.depth // self.iterations)


@dataclass(frozen=True)
class DeepenLoops(Pass, name="tile-deepen-loops"):
    """Chooses how many iterations of each loop that only loads and multiplies are taken at once.

    Expects: `tile` kernels after `tile-place-dots`.
    Guarantees: such a loop is marked `tile.iterations_at_once`, and `tile.in_halves` if L1 has no
    room for two copies of all operands. All the marked loops between two signals or barriers of
    ranks fit L1 together. `convert-dots-to-hivm` follows the marks.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if tile.MIXED not in kernel.attributes and tile.CUBE not in kernel.attributes:
                continue
            stretches = _stretches(kernel)
            loads = [sum(_bytes_loaded(plans[0].loop) for plans in each) for each in stretches]
            lasting = _bytes_loaded(kernel) - sum(loads)
            for stretch, own in zip(stretches, loads, strict=True):
                spare = target_of(kernel).l1_size - 2 * (lasting + own)
                for plans in stretch:
                    for plan in plans:
                        if (more := plan.l1_bytes - 2 * _bytes_loaded(plan.loop)) <= spare:
                            spare -= more
                            _mark(plan)
                            break


def _stretches(kernel: ir.OpView) -> list[list[list[DeepLoop]]]:
    """The plans of each loop, from one fence to the next. The cube drains there, and L1 is free."""
    stretches: list[list[list[DeepLoop]]] = [[]]
    for op in walk(kernel):
        if isinstance(op, tile.RankSyncOp):
            stretches.append([])
        elif name_of(op) == "scf.for" and (plans := _plans(op)):
            stretches[-1].append(plans)
    return stretches


def _bytes_loaded(parent: ir.OpView) -> int:
    loads = find(parent, tile.LoadOp)
    operands = (
        op for op in loads if tile.CUBE in op.attributes and ON_SCALARS not in op.attributes
    )
    return sum(unpacked_bytes(op.result) for op in operands)


def _mark(plan: DeepLoop) -> None:
    count = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), plan.iterations)
    plan.loop.attributes[_ITERATIONS] = count
    if plan.halved:
        plan.loop.attributes[_IN_HALVES] = ir.UnitAttr.get()


def take_marked_plan(loop: ir.OpView) -> DeepLoop | None:
    """Removes the loop's marks. They are ignored if it has changed, and no longer suits them."""
    if _ITERATIONS not in loop.attributes:
        return None
    marked = getattr(loop.attributes[_ITERATIONS], "value", None), _IN_HALVES in loop.attributes
    for mark in filter(loop.attributes.__contains__, (_ITERATIONS, _IN_HALVES)):
        del loop.attributes[mark]
    return next((p for p in _plans(loop) if (p.iterations, bool(p.halved)) == marked), None)


def _plans(loop: ir.OpView) -> list[DeepLoop]:
    """The ways to deepen the loop, the best first."""
    *ops, _ = blocks_of(loop)[0].operations
    work = [op for op in ops if not _is_scalar_arithmetic(op)]
    dots = [op for op in work if isinstance(op, tile.DotOp)]
    if not dots or not all(tile.CUBE in op.attributes for op in work):
        return []
    depths = {tuple(shape_of(dot.lhs)[1:]) for dot in dots}
    changes = _Changes(loop)
    operands = {(dot.operands[side], 1 - side) for dot in dots for side in (0, 1)}
    found = {
        dot.operands[side]: _factor(dot.operands[side], 1 - side, changes)
        for dot in dots
        for side in (0, 1)
        if len(shape_of(dot.lhs)) == 2
    }
    factors = {operand: factor for operand, factor in found.items() if factor}
    swaps, [depth, *_] = sum(map(cube.swaps_rows_and_columns, work)), min(depths)
    if (
        len(depths) != 1
        or len(factors) != len(operands)
        or len(work) != len(dots) + len(factors) + swaps
        or not changes.are_regular()
        or any(depth % max(FRACTAL_ROWS, block_elements(element_type(dot.lhs))) for dot in dots)
    ):
        return []
    # Gathered rows are a copy each, however short they are.
    is_gathered = any(cube.choosers_of(factor.load) for factor in factors.values())
    row_bytes = _LONG_ROW * (2 if is_gathered else 1)
    most = min(row_bytes * 8 // element_type(dots[0].lhs).width // depth, changes.trips)
    choices: list[tuple[Factor, ...]] = [()]
    # One stays whole, and is cut between its rows' fractals, so its rows must run along k.
    along = [factor for factor in factors.values() if factor.has_rows_along_k]
    if along and not any(cube.is_fp8(element_type(dot.lhs)) for dot in dots):
        along = [factor for factor in along if cube.choosers_of(factor.load)] or along
        whole = min(reversed(along), key=lambda factor: unpacked_bytes(factor.load.result))
        choices.append(tuple(factor for factor in factors.values() if factor is not whole))
    return [
        DeepLoop(loop, dots, factors, 2**power, choice)
        for power in range(most.bit_length() - 1, 0, -1)
        for choice in choices
    ]


def _is_scalar_arithmetic(op: ir.OpView) -> bool:
    return name_of(op).startswith("arith.") and not any(map(is_tile, op.results))


def _factor(operand: ir.Value, k: int, changes: _Changes) -> Factor | None:
    """If each iteration loads the tile that follows the last one's along k."""
    op = producer(operand)
    is_swapped = False
    if cube.swaps_rows_and_columns(op) and cube.only_use(op.source):
        operand, op, k, is_swapped = op.source, producer(op.source), 1 - k, True
    if not cube.reaches_l1(op):
        return None
    if not cube.loads_directly(op) and not _has_same_rows(op, k, changes):
        return None
    if not is_inside(operand, changes.loop) or is_inside(op.base, changes.loop):
        return None
    depth, uppers = shape_of(operand)[k], list(op.upper)
    is_bounded = bool(uppers) and (constant_of(uppers[k]) or 0) < depth
    if (
        any(changes.of(value) != 0 for value in (*op.strides, *uppers[1 - k : 2 - k]))
        or changes.of(op.offset) != changes.spelled(op.strides[k]) * depth
        or (is_bounded and changes.of(uppers[k]) != -depth)
    ):
        return None
    return Factor(op, k, is_swapped, is_bounded)


def _has_same_rows(op: tile.LoadOp, k: int, changes: _Changes) -> bool:
    """Whether a gather goes on along the rows that it had in the last iteration."""
    return (
        cube.is_contiguous_along(op, k)
        and (k == 1 or not cube.is_contiguous_along(op, 1))
        and not any(is_inside(each, changes.loop) for each in cube.choosers_of(op))
        and all(changes.of(bound) == 0 for bound in op.lower)
    )


class _Changes:
    """By how much each integer grows from one iteration of an `scf.for` to the next."""

    def __init__(self, loop: ir.OpView) -> None:
        self.loop, body = loop, blocks_of(loop)[0]
        self._varying = set(body.arguments)
        for op in body.operations:
            if not _is_scalar_arithmetic(op) or self._varying & set(op.operands):
                self._varying.update(op.results)
        index, *carried = body.arguments
        self._steps = {index: self.spelled(loop.operands[2])}
        for old, new in zip(carried, body.operations[-1].operands, strict=True):
            is_integer = isinstance(old.type, ir.IntegerType | ir.IndexType)
            if is_integer and self._is_constant(step := self.spelled(new) - self.spelled(old)):
                self._steps[old] = step

    @property
    def trips(self) -> int:
        """At most."""
        start, end, step = map(constant_of, self.loop.operands[:3])
        if start is None or end is None or not step:
            return 1 << 31
        return math.ceil((end - start) / step)

    def are_regular(self) -> bool:
        """Whether it carries only sums, and such integers that nothing reads afterwards."""
        pairs = zip(blocks_of(self.loop)[0].arguments[1:], self.loop.results, strict=True)
        others = [value for value, result in pairs if value not in self._steps or is_used(result)]
        return all(cube.accumulates_into(cube.only_use(value)) is not None for value in others)

    def of(self, value: ir.Value) -> Symbolic | None:
        """None unless it is the same in every iteration."""
        whole, total = self.spelled(value), Symbolic()
        for atom in dict.fromkeys(filter(self._varies, whole.leaves())):
            rate = whole.coefficient(atom)
            if rate is None or atom.value not in self._steps or not self._is_constant(rate):
                return None
            total += rate * self._steps[atom.value]
        return total

    def spelled(self, value: ir.Value) -> Symbolic:
        """Addresses are taken not to wrap, as they are within a tile."""
        return symbolic(value, wraps=False, is_opaque=self._is_steady_quotient)

    def _is_steady_quotient(self, value: ir.Value) -> bool:
        """Nothing that it is made from matters, and its range would be slow to find."""
        return value not in self._varying and name_of(value.owner).startswith(_DIVISIONS)

    def _varies(self, atom: Any) -> bool:
        return atom.value in self._varying

    def _is_constant(self, expression: Symbolic) -> bool:
        return not any(map(self._varies, expression.leaves()))
