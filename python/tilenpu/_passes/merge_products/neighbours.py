"""Finds the few scalars that tell at run time whether two programs are neighbours.

Addresses and bounds are polynomials in values such as `pid // n`, the *keys*. If each key of one
program is that of another plus a step, the two are known to have adjacent tiles. Nothing has to
be known about how the kernel computes its keys.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilenpu._analysis.hazards import accesses_in
from tilenpu._analysis.integers import polynomial
from tilenpu._analysis.symbolic import Symbolic, exact_quotient
from tilenpu._ir import ancestors, blocks_of, clone, constant, is_tile, name_of, producer, walk
from tilenpu._ir.arith import Expr, Index, index_expr, to_index
from tilenpu._ir.control import branch
from tilenpu._passes.merge.variation import UnmergeableError
from tilenpu._passes.merge_products.cube_work import (
    CubeWork,
    Side,
    Sides,
    captured_by,
    carried_by_loop,
    controls_of,
    is_crossing,
    loose_bound,
    owner_of,
)
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Steps: TypeAlias = dict[ir.Value, Symbolic]
"""How much the keys grow from a program to its neighbour. The others stay the same."""


@dataclass(frozen=True)
class _Need:
    """A polynomial that must grow by so much along each side."""

    value: Symbolic
    steps: tuple[Symbolic, ...]


class Neighbours:
    """Raises UnmergeableError if no test can tell."""

    def __init__(self, kernel: ir.OpView, work: CubeWork) -> None:
        self._kernel, self._work = kernel, work
        self._order = {op: k for k, op in enumerate(walk(kernel))}
        self._axes: dict[ir.Value, frozenset[int]] = {}
        self._is_steady: dict[ir.Value, bool] = {}
        self._needs: dict[_Need, None] = {}
        self._same: set[ir.Value] = set()
        self._blocked: set[Side] = set()
        self._find_needs()
        atoms = (atom for need in self._needs for atom in need.value.atoms)
        self.keys = list(dict.fromkeys(atom.value for atom in atoms if self.axes_of(atom.value)))
        found = {side: self._solve(side) for side in Side if side not in self._blocked}
        self.steps = {side: steps for side, steps in found.items() if steps}
        """For the sides on which programs can be neighbours."""

    @property
    def differ_in_length(self) -> bool:
        """Whether some programs may skip their products, or have longer loops than others."""
        return any(self.axes_of(each) for op in self._work.structure for each in controls_of(op))

    def axes_of(self, value: ir.Value) -> frozenset[int]:
        """The axes of the grid that a scalar depends on."""
        if value not in self._axes:
            ids = (each.owner for each in self._with_sources([value]) if producer(each))
            self._axes[value] = frozenset(op.axis for op in ids if isinstance(op, tile.ProgramIdOp))
        return self._axes[value]

    def built_steps(self, side: Side) -> list[Index]:
        def given(atom: Any) -> Index:
            return to_index(self._computed([atom.value], {}, True)[0])

        steps = self.steps.get(side, {})
        return [steps.get(key, Symbolic()).build(given) for key in self.keys]

    def built_keys(self, ids: Mapping[int, ir.Value], loads: bool = True) -> list[Expr]:
        """Those of one program. Without `loads`, as if memory held zeros."""
        return [index_expr(to_index(each)) for each in self._computed(self.keys, ids, loads)]

    def _find_needs(self) -> None:
        for op in self._work.structure:
            self._require_same(controls_of(op))
        for op, sides in self._work.accesses():
            if not (op in self._work.stores and is_crossing(op)):
                self._require_adjacent(op, sides)
        for value, ways in self._work.tiles.items():
            op = producer(value)
            if isinstance(op, tile.ArangeOp):
                for sides in ways:
                    self._require(op.operands[0], _along(sides, map(Symbolic.of, shape_of(value))))
            elif op is not None and name_of(op) not in ("scf.for", "tile.load"):
                self._require_same(each for each in captured_by(op) if not is_tile(each))

    def _require_adjacent(self, op: tile.AccessOp, sides: Sides) -> None:
        shape = shape_of(op.tile)
        self._require_same([*op.strides, *op.lower])
        if isinstance(op, tile.LoadOp) and op.other is not None:
            self._require_same([op.other])
        lengths = [
            polynomial(stride) * size for stride, size in zip(op.strides, shape, strict=True)
        ]
        self._require(op.offset, _along(sides, lengths))
        for axis, side in enumerate(sides):
            if side is not None and op.lower and polynomial(op.lower[axis]) != 0:
                self._blocked.add(side)
            if (bound := loose_bound(op, axis)) is not None:
                self._require(bound, _along([side], [Symbolic.of(-shape[axis])]))

    def _require(self, value: ir.Value, steps: tuple[Symbolic, ...]) -> None:
        """The part of it that loops change must be the same in all programs."""
        whole = self._from_loop_starts(polynomial(value))
        changing = whole.where(lambda atoms: not all(self._steady(each.value) for each in atoms))
        self._require_same(atom.value for atom in changing.atoms)
        self._needs[_Need(whole - changing, steps)] = None
        for side in Side:
            if not all(self._steady(atom.value) for atom in steps[side].atoms):
                self._blocked.add(side)

    def _from_loop_starts(self, whole: Symbolic) -> Symbolic:
        """With what a loop keeps adding to at its first value. All programs must add the same."""
        for atom in whole.atoms:
            carried, rate = carried_by_loop(atom.value), whole.coefficient(atom)
            if carried is not None and producer(atom.value) is None and rate is not None:
                first, own, following, _ = map(polynomial, carried)
                self._require_same(each.value for each in (*(following - own).atoms, *rate.atoms))
                return self._from_loop_starts(whole.substitute({atom: first}))
        return whole

    def _require_same(self, values: Iterable[ir.Value]) -> None:
        for value in values:
            if value in self._same or not self.axes_of(value):
                continue
            self._same.add(value)
            if not self._steady(value):
                self._require_same(self._sources(value))
            elif isinstance(value.type, ir.IntegerType | ir.IndexType):
                self._needs[_Need(polynomial(value), (Symbolic(), Symbolic()))] = None
            else:
                raise UnmergeableError(value.owner, "this number differs between them")

    def _sources(self, value: ir.Value) -> list[ir.Value]:
        op = owner_of(value)
        if op in self._work.structure and name_of(op) == "scf.for":
            return [*controls_of(op), *(carried_by_loop(value) or ())]
        return captured_by(op) if producer(value) else []

    def _with_sources(self, values: Iterable[ir.Value]) -> set[ir.Value]:
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self._sources(value)
        return found

    def _steady(self, value: ir.Value) -> bool:
        """Whether a program has one value for it, which can be computed ahead of its loops."""
        if value not in self._is_steady:
            op = owner_of(value)
            is_in_loop = any(name_of(each) == "scf.for" for each in ancestors(op)[1:])
            self._is_steady[value] = op == self._kernel or not (
                op in self._work.structure
                or (is_in_loop and accesses_in([op]))
                or not all(map(self._steady, captured_by(op)))
            )
        return self._is_steady[value]

    def _solve(self, side: Side) -> Steps | None:
        """Gives one more key a step for as long as some need is not met."""
        alone = (need.value.atoms for need in self._needs if need.steps[side] == 0)
        held = {atoms[0] for atoms in alone if len(atoms) == 1}
        steps: dict[Any, Symbolic] = {}
        while True:
            moved = {atom: step + Symbolic.of(atom) for atom, step in steps.items()}
            gaps = (
                (need.value, need.value + need.steps[side] - need.value.substitute(moved))
                for need in self._needs
            )
            if (unmet := next((each for each in gaps if each[1] != 0), None)) is None:
                break
            free = (each for each in self._steps_for(*unmet) if each[0] not in (*held, *steps))
            # Of `8 * group + row`, either could make a large step, but only one a small one.
            if (best := min(free, key=lambda each: each[1] != 1, default=None)) is None:
                return None
            steps[best[0]] = best[1]
        # Each next neighbour must be as far away as the first.
        if any(atom in steps for need in self._needs for atom in need.steps[side].atoms):
            return None
        return {atom.value: step for atom, step in steps.items()}

    def _steps_for(self, value: Symbolic, gap: Symbolic) -> Iterator[tuple[Any, Symbolic]]:
        for atom in value.atoms:
            step = (
                exact_quotient(gap, value.coefficient(atom)) if self.axes_of(atom.value) else None
            )
            if step and not any(self.axes_of(each.value) for each in step.atoms):
                yield atom, step

    def _computed(
        self, values: Sequence[ir.Value], ids: Mapping[int, ir.Value], loads: bool
    ) -> list[ir.Value]:
        built: dict[ir.Value, ir.Value] = {}

        def compute(wanted: Sequence[ir.Value]) -> None:
            ops = {op for op in map(producer, self._with_sources(wanted)) if op is not None}
            for op in sorted(ops, key=self._order.__getitem__):
                if op.results[0] in built:
                    continue
                if isinstance(op, tile.ProgramIdOp):
                    built[op.result] = ids[op.axis]
                elif op.regions or accesses_in([op]):
                    built.update(zip(op.results, guarded(op), strict=True))
                else:
                    clone(op, built)

        def guarded(op: ir.OpView) -> list[ir.Value]:
            """A load, or a loop, runs only if its program would reach it."""

            def zeros() -> list[ir.Value]:
                return [constant(0, type) for type in op.results.types]

            if not loads:
                return zeros()
            guards = list(_guards_of(op))
            compute([condition for condition, _ in guards])
            tests = [
                Expr(built.get(condition, condition)).equals(-int(holds))
                for condition, holds in guards
            ]
            if not tests:
                return list(clone(op, built).results)
            is_reached = functools.reduce(operator.and_, tests).value
            return branch(is_reached, op.results.types, lambda: clone(op, built).results, zeros)

        compute(values)
        return [built.get(value, value) for value in values]


def _guards_of(op: ir.OpView) -> Iterator[tuple[ir.Value, bool]]:
    """The conditions of the branches around the op, and what each must be."""
    for inner in ancestors(op)[:-1]:
        if name_of(outer := inner.operation.parent) == "scf.if":
            yield outer.operands[0], inner.operation.block == blocks_of(outer)[0]


def _along(sides: Iterable[Side | None], lengths: Iterable[Symbolic]) -> tuple[Symbolic, ...]:
    pairs = list(zip(sides, lengths, strict=True))
    return tuple(sum((n for each, n in pairs if each is side), Symbolic()) for side in Side)
