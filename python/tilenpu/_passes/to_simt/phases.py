"""Decides, for one region, which ops share a loop and which tiles go through shared memory."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilenpu._analysis.hazards import Hazards
from tilenpu._ir import is_tile, name_of, producer, users, walk
from tilenpu._ir.arith import known
from tilenpu._passes.to_simt.combiners import has_identity
from tilenpu._passes.to_simt.regions import (
    Accesses,
    Formulas,
    captured_by,
    is_uniform,
    moves_elements,
)
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_COLLECTIVES = (tile.CombineOp, tile.SortOp, tile.HistogramOp)
_EFFECTS = (tile.StoreOp, tile.AtomicOp, tile.AssertOp)


class Order(NamedTuple):
    """Neighbouring threads take neighbours along this axis of a tile, and not along the last."""

    shape: tuple[int, ...]
    axis: int


@dataclass(eq=False)
class Phase:
    """One pass of the threads over `count` elements, in which values stay in registers."""

    count: int
    accesses: Accesses
    collective: ir.OpView | None = None
    """The reduction, scan, sort or histogram that the elements then go to."""
    ops: list[ir.OpView] = field(default_factory=list)
    """What is computed for each element, in the order of the text."""
    scalars: list[ir.OpView] = field(default_factory=list)
    """What is computed once, beforehand."""
    order: Order | None = None
    kept: list[ir.Value] = field(default_factory=list)
    """The results of `ops` that are written to shared memory."""
    last_reads: list[ir.Value] = field(default_factory=list)
    """The tiles in shared memory that nothing needs afterwards."""


class _Demand(NamedTuple):
    phase: Phase
    in_step: bool
    """The phase reads each element once, when it is at that position itself."""


class Plan:
    """Goes backwards through a region, and puts each op in the phase of its users if it can."""

    def __init__(self, region: Sequence[ir.OpView], hazards: Hazards) -> None:
        self._members = set(region)
        self._formulas = Formulas()
        self.phases: list[Phase] = []
        self.outputs: list[ir.Value] = []
        """The tiles that the rest of the kernel needs."""
        self.left: list[ir.OpView] = []
        """The scalar ops and reshapes that it needs too. They work on the outputs."""
        self.absorbed: list[ir.OpView] = []
        """The other ops, the last first."""
        self._hazards = hazards
        self._demands: defaultdict[ir.Value, set[_Demand]] = defaultdict(set)
        self._inside = self._members | {nested for op in region for nested in walk(op)}
        for op in reversed(region):
            self._place(op)

    def is_recomputed(self, value: ir.Value) -> bool:
        """Whether each reader of a tile computes the elements for itself, wherever it was made."""
        return is_tile(value) and (moves_elements(producer(value)) or value in self._formulas)

    def count_inputs(self) -> int:
        """No fewer than the function's arguments, apart from the tiles that it writes."""
        pending = [value for value in self._demands if producer(value) not in self._members]
        inputs = set()
        while pending:
            if self.is_recomputed(value := pending.pop()):
                pending += value.owner.operands
            elif name_of(producer(value)) != "arith.constant" or is_tile(value):
                inputs.add(value)
        return len(inputs)

    def count_buffers(self) -> int:
        """No fewer than the tiles that it writes. Warps need one to exchange each result."""
        collectives = (phase.collective for phase in self.phases if phase.collective)
        kept = sum(len(phase.kept) for phase in self.phases)
        return kept + sum(2 * len(op.results) for op in collectives)

    def _place(self, op: ir.OpView) -> None:
        escaping = [r for r in op.results if not self._inside.issuperset(users(r))]
        if escaping and (is_uniform(op) or isinstance(op, tile.ReshapeOp)):
            self._inside.remove(op)
            self.left.insert(0, op)
            escaping = []
        else:
            self.absorbed.append(op)
        self.outputs += escaping
        demands = {demand for result in op.results for demand in self._demands[result]}
        if is_uniform(op):
            for phase in {demand.phase for demand in demands}:
                phase.scalars.insert(0, op)
            self._demand_operands(op, demands)
        elif any(map(self.is_recomputed, op.results)):
            self._demand_operands(op, demands)
            if escaping:
                self._add(op, self._first_phase(op, ()), escaping)
        elif isinstance(op, _COLLECTIVES):
            phase = self._new_phase(op)
            self._demand_operands(op, [_Demand(phase, _is_open(phase))])
            self._note_last_reads(op.results, phase)
        elif demands or escaping or isinstance(op, _EFFECTS):
            of_users = None if escaping else self._phase_of_users(op, demands)
            phase = of_users or self._first_phase(op, demands)
            local = {_Demand(phase, in_step=True)}
            self._add(
                op, phase, [r for r in op.results if r in escaping or self._demands[r] - local]
            )

    def _add(self, op: ir.OpView, phase: Phase, kept: Sequence[ir.Value]) -> None:
        phase.ops.insert(0, op)
        phase.kept += kept
        if isinstance(op, tile.AccessOp):
            phase.accesses.add(op)
            phase.order = _coalescing_order(op)
        self._note_last_reads(kept, phase)
        self._demand_operands(op, [_Demand(phase, in_step=True)])

    def _note_last_reads(self, tiles: Iterable[ir.Value], writer: Phase) -> None:
        for value in tiles:
            if value not in self.outputs:
                readers = (demand.phase for demand in self._demands[value])
                max(readers, key=self.phases.index, default=writer).last_reads.append(value)

    def _demand_operands(self, op: ir.OpView, demands: Iterable[_Demand]) -> None:
        for value, in_step in _operands(op):
            self._demands[value].update(_Demand(d.phase, d.in_step and in_step) for d in demands)

    def _phase_of_users(self, op: ir.OpView, demands: set[_Demand]) -> Phase | None:
        """The one phase that needs the op, if the op can wait for it."""
        if len(demands) != 1 or isinstance(op, _EFFECTS):
            return None
        [(phase, in_step)] = demands
        passed = self.phases[: self.phases.index(phase)] if isinstance(op, tile.LoadOp) else ()
        if any(any(each.accesses.that_follow(op)) for each in passed):
            return None
        return phase if in_step and self._can_join(op, phase) else None

    def _first_phase(self, op: ir.OpView, demands: Iterable[_Demand]) -> Phase:
        """A phase that runs ahead of all others so far."""
        for first in self.phases[:1]:
            if _Demand(first, in_step=False) not in demands and self._can_join(op, first):
                return first
        return self._new_phase(op)

    def _new_phase(self, op: ir.OpView) -> Phase:
        collective = op if isinstance(op, _COLLECTIVES) else None
        self.phases.insert(0, Phase(_count(op), Accesses(self._hazards), collective))
        return self.phases[0]

    def _can_join(self, op: ir.OpView, phase: Phase) -> bool:
        if _count(op) != phase.count or not _is_open(phase):
            return False
        if not isinstance(op, tile.AccessOp):
            return True
        if (phase.accesses.ops or phase.collective) and _coalescing_order(op) != phase.order:
            return False
        return all(_same_elements(op, other) for other in phase.accesses.that_follow(op))


def _is_open(phase: Phase) -> bool:
    """Whether the phase visits each element once, in an order that coalesces accesses."""
    op = phase.collective
    return not isinstance(op, tile.CombineOp) or (
        isinstance(op, tile.ReduceOp) and has_identity(op)
    )


def _count(op: ir.OpView) -> int:
    if isinstance(op, tile.AccessOp):
        return math.prod(shape_of(op.tile))
    takes_tile = isinstance(op, (*_COLLECTIVES, tile.AssertOp))
    return math.prod(shape_of(op.operands[0] if takes_tile else op.results[0]))


def _operands(op: ir.OpView) -> Iterator[tuple[ir.Value, bool]]:
    """Each value that the op reads, and whether element `i` is read for its own element `i`."""
    if isinstance(op, tile.DotOp):
        moved = [0, 1]
    elif isinstance(op, tile.GatherOp) or name_of(op) == "tensor.insert_slice":
        moved = [0]
    else:
        moved = [0] if moves_elements(op) and not isinstance(op, tile.ReshapeOp) else []
    count = _count(op)
    for position, value in enumerate(op.operands):
        yield value, position not in moved and math.prod(shape_of(value)) == count
    yield from ((value, False) for value in captured_by(op))


def _coalescing_order(op: tile.AccessOp) -> Order | None:
    shape = shape_of(op.tile)
    long = [(k, known(stride)) for k, stride in enumerate(op.strides) if shape[k] > 1]
    contiguous = [k for k, stride in long if isinstance(stride, int) and abs(stride) == 1]
    if not contiguous or contiguous[-1] == long[-1][0]:
        return None
    return Order(tuple(shape), contiguous[-1])


def _same_elements(a: tile.AccessOp, b: tile.AccessOp) -> bool:
    """Whether element `i` of one meets only element `i` of the other, as in an update in place."""
    addresses = [(op.base, op.offset, *op.strides, *shape_of(op.tile)) for op in (a, b)]
    if a.indirect is not None or b.indirect is not None or len(a.strides) != len(b.strides):
        return False
    axes = [(known(s), n) for s, n in zip(a.strides, shape_of(a.tile), strict=True) if n > 1]
    steps = sorted((abs(stride), size) for stride, size in axes if isinstance(stride, int))
    reach = 0
    for stride, size in steps:
        if stride <= reach:
            return False
        reach += stride * (size - 1)
    return len(steps) == len(axes) and addresses[0] == addresses[1]
