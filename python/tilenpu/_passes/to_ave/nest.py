"""Builds the loop nest of one phase."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tilenpu._analysis.layout import fills_blocks
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._ir import element_type, splat_scalar
from tilenpu._ir.arith import Expr, Index, index_value, to_index
from tilenpu._ir.control import carrying_loop, loop, loop_nest
from tilenpu._passes.to_ave.groups import Kind, Node
from tilenpu._passes.to_ave.instructions import Reduction, reduction_for
from tilenpu._passes.to_ave.lanes import WIDEST_LANE, Lanes
from tilenpu._passes.to_ave.phases import Plan
from tilenpu._passes.to_ave.positions import NestIndex, Position, in_source, step_along
from tilenpu._passes.to_ave.storage import Storage
from tilenpu_dialects import ave
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_FEWEST_ROWS = 8
_LONGEST_UNROLLED = 4
_MOST_UNROLLED = 48
"""Registers of a row, times the tiles that are computed or loaded for each."""


class Nest:
    """Lanes run along the last axis. The loop over a reduced axis is the innermost."""

    def __init__(self, plan: Plan, number: int, storage: Storage, register_bytes: int) -> None:
        self._plan, self._number, self._storage = plan, number, storage
        self._phase = plan.phases[number]
        self._here = Position.everywhere(self._phase.shape)
        self._reductions = {
            root: reduction
            for root in self._phase.roots
            if root.kind is Kind.REDUCE and (reduction := reduction_for(root.op))
        }
        self._needs = self._find_needs()
        self._sizes = self._merged_axes()
        self._lane_axis = max(self._sizes)
        self._indices: dict[int, Index] = dict.fromkeys(self._sizes, 0)
        self._values: dict[tuple[Node, Position], ir.Value] = {}
        storage.begin_phase(number, list(self._read()))
        self._lanes = Lanes(register_bytes, self._lane_bits())
        self._tail = self._lanes.all

    def _is_loaded(self, node: Node) -> bool:
        return self._plan.is_loaded(node, self._number)

    def _operands(self, node: Node, at: Position) -> list[tuple[Node, Position]]:
        if node.kind is Kind.GATHER:
            return [(node.operands[1], at)]
        there = in_source(node.value, at) if node.kind is Kind.VIEW else at
        return [(operand, there) for operand in node.operands]

    def _find_needs(self) -> dict[Node, dict[Position, None]]:
        """The elements of each tile that a point of the nest needs."""
        needs: defaultdict[Node, dict[Position, None]] = defaultdict(dict)
        needs.update({root: {self._here: None} for root in self._phase.roots})
        for node in reversed(self._plan.nodes):
            if node in needs and not self._is_loaded(node):
                for operand, there in (p for at in needs[node] for p in self._operands(node, at)):
                    needs[operand][there] = None
        return dict(needs)

    def _read(self) -> Iterator[Node]:
        for node in self._needs:
            if self._is_loaded(node):
                yield node
            elif node.kind is Kind.GATHER:
                yield node.operands[0]

    def _offsets(self) -> Iterator[Symbolic]:
        for node, positions in self._needs.items():
            if self._is_loaded(node) or node.kind is Kind.ARANGE:
                yield from (at.offset() for at in positions)
            elif node.kind is Kind.GATHER:
                yield from (in_source(node.value, at).offset() for at in positions)

    def _merged_axes(self) -> dict[int, int]:
        """The sizes of the loops. Axes that all accesses cross alike merge into the last one."""
        offsets = set(self._offsets())
        sizes: dict[int, int] = {}
        for axis, size in enumerate(self._phase.shape or (1,)):
            merges = (
                axis > 0
                and self._phase.axis not in (axis - 1, axis)
                and all(
                    step_along(each, axis - 1) == step_along(each, axis) * size for each in offsets
                )
            )
            sizes[axis] = size * (sizes.pop(axis - 1) if merges else 1)
        return sizes

    def _lane_bits(self) -> int:
        if any(step_along(offset, self._lane_axis) not in (0, 1) for offset in self._offsets()):
            return WIDEST_LANE  # that of a gather's indices
        widest = max(element_type(node.value).width for node in self._needs)
        return int(min(max(widest, 8), WIDEST_LANE))

    def build(self) -> None:
        reduced, size = self._phase.axis, self._sizes[self._lane_axis]
        outer = [axis for axis in self._sizes if axis not in (reduced, self._lane_axis)]
        with loop_nest((0, self._sizes[axis]) for axis in outer) as indices:
            self._indices.update(zip(outer, indices, strict=True))
            if reduced == self._lane_axis:
                self._reduce_along_lanes()
                return
            if reduced is None and self._is_short():
                for _ in self._unrolled():
                    self._body()
                return
            with loop(0, size if size > self._lanes.count else 1, self._lanes.count) as start:
                self._enter_register(start)
                if reduced is None:
                    self._body()
                else:
                    self._reduce_across_rows(reduced)

    def _is_short(self) -> bool:
        """Whether entering a loop over each row's registers would cost much of their work."""
        size = self._sizes[self._lane_axis]
        registers, rest = divmod(size, self._lanes.count)
        has_many_rows = math.prod(self._sizes.values()) >= _FEWEST_ROWS * size
        most = min(_LONGEST_UNROLLED, _MOST_UNROLLED // len(self._needs))
        return has_many_rows and not rest and registers <= most

    def _unrolled(self) -> Iterator[None]:
        """Enters each register of a row in turn."""
        for start in range(0, self._sizes[self._lane_axis], self._lanes.count):
            self._enter_register(start)
            yield
            self._values = {
                (node, at): value
                for (node, at), value in self._values.items()
                if self._is_loaded(node) and step_along(at.offset(), self._lane_axis) == 0
            }

    def _enter_register(self, start: Index) -> None:
        self._indices[self._lane_axis] = start
        self._tail = self._lanes.within(start, self._sizes[self._lane_axis])

    def _reduce_along_lanes(self) -> None:
        lanes = self._lanes
        if self._is_short():
            totals: list[ir.Value] = []
            for _ in self._unrolled():
                values = self._body()
                triples = zip(self._reductions.values(), totals, values, strict=False)
                totals = [each.combine(lanes, a, b) for each, a, b in triples] or values
            mask = lanes.all
        elif self._sizes[self._lane_axis] > lanes.count:
            totals, mask = self._accumulate(self._lane_axis), lanes.all
        else:
            self._enter_register(0)
            totals, mask = self._body(), self._tail
        for (root, reduction), partial in zip(self._reductions.items(), totals, strict=True):
            with root.value.location:
                kind = reduction.across_lanes
                total = lanes.emit(ave.ReductionOp, src=lanes.vector(partial), mask=mask, kind=kind)
                if not root.shape:
                    self._storage.registers[root] = total
                if root.shape or self._storage.is_output(root):
                    at = self._start(self._reduced_offset())
                    lanes.store_first(total, self._storage.write(root, in_order=False), at)

    def _reduce_across_rows(self, axis: int) -> None:
        for root, total in zip(self._reductions, self._accumulate(axis), strict=True):
            with root.value.location:
                self._store(root, total, self._reduced_offset())

    def _reduced_offset(self) -> Symbolic:
        shape = [1 if k == self._phase.axis else n for k, n in enumerate(self._phase.shape)]
        return Position.at(shape, self._here.indices).offset()

    def _accumulate(self, axis: int) -> list[ir.Value]:
        outside, along_lanes = self._lanes, axis == self._lane_axis

        def combined(reduction: Reduction, so_far: ir.Value, value: ir.Value) -> ir.Value:
            total = reduction.combine(self._lanes, so_far, value)
            has_tail = along_lanes and self._tail != outside.all
            return self._lanes.select(self._tail, total, so_far) if has_tail else total

        def step(index: ir.Value, totals: Sequence[ir.Value]) -> list[ir.Value]:
            self._lanes, self._indices[axis] = outside.nested(), index
            if along_lanes:
                self._enter_register(index)
            return list(map(combined, self._reductions.values(), totals, self._body()))

        identities = [
            outside.vector(outside.number(reduction.identity, element_type(root.value)))
            for root, reduction in self._reductions.items()
        ]
        stride = outside.count if along_lanes else 1
        totals = carrying_loop(0, self._sizes[axis], identities, step, stride)
        self._lanes, self._indices[axis] = outside, 0
        return totals

    def _body(self) -> list[ir.Value]:
        """Computes and stores one register of each root, and returns what is to be reduced."""
        stored = set(self._phase.roots).difference(self._reductions)
        for node in self._plan.nodes:
            if node not in self._needs or self._is_loaded(node) or node in self._reductions:
                continue
            with node.value.location:
                for at in self._needs[node]:
                    self._values[node, at] = self._compute(node, at)
                if node in stored:
                    self._store(node, self._values[node, self._here], self._here.offset())
        return [self._value(root.operands[0], self._here) for root in self._reductions]

    def _value(self, node: Node, at: Position) -> ir.Value:
        """Loads wait for their first use, which saves registers."""
        if (node, at) not in self._values:
            self._values[node, at] = self._load(node, at.offset())
        return self._values[node, at]

    def _compute(self, node: Node, at: Position) -> ir.Value:
        operands = [self._value(*operand) for operand in self._operands(node, at)]
        if node.instruction is not None:
            return node.instruction(self._lanes, *operands)
        match node.kind:
            case Kind.SPLAT if node.op.operands:
                return self._storage.scalar(splat_scalar(node.value))
            case Kind.SPLAT:
                return splat_scalar(node.value)
            case Kind.ARANGE:
                return self._ramp(at.offset(), self._storage.scalar(node.op.start))
            case Kind.GATHER:
                return self._gather(node, at, *operands)
        return operands[0]

    def _gather(self, node: Node, at: Position, picks: ir.Value) -> ir.Value:
        lanes, op = self._lanes, node.op
        if (stride := math.prod(shape_of(op.source)[op.axis + 1 :])) > 1:
            picks = lanes.apply(ave.VMulOp, picks, lanes.number(stride, "i32"))
        if (line := in_source(node.value, at).offset()) != 0:
            picks = lanes.apply(ave.VAddOp, picks, self._ramp(line))
        buffer = self._storage.read(node.operands[0], in_order=False)
        return self._unpacked(node, lanes.gather(buffer, 0, lanes.vector(picks), self._tail))

    def _load(self, node: Node, offset: Symbolic) -> ir.Value:
        lanes, step = self._lanes, step_along(offset, self._lane_axis)
        if node in self._storage.registers:
            return lanes.repeat_first(self._storage.registers[node])
        buffer = self._storage.read(node, in_order=offset == self._here.offset())
        if step == 0:
            loaded = lanes.load_one(buffer, self._start(offset))
        elif step == 1:
            loaded = lanes.load(buffer, self._start(offset), self._is_aligned(offset, buffer))
        elif step > 0 and self._is_aligned(offset, buffer):
            loaded = lanes.gather(buffer, self._start(offset), self._multiples(step), self._tail)
        else:  # A gather starts at a whole block, and its indices are unsigned.
            loaded = lanes.gather(buffer, 0, self._ramp(offset), self._tail)
        return self._unpacked(node, loaded)

    def _unpacked(self, node: Node, loaded: ir.Value) -> ir.Value:
        return self._lanes.to_mask(loaded) if str(element_type(node.value)) == "i1" else loaded

    def _store(self, node: Node, value: ir.Value, offset: Symbolic) -> None:
        buffer = self._storage.write(node, in_order=offset == self._here.offset())
        aligned, axis = self._is_aligned(offset, buffer), self._lane_axis
        start, size = self._indices[axis], self._sizes[axis]
        mask = self._tail if aligned else self._lanes.within(start, size, counted=True)
        self._lanes.store(value, buffer, [self._start(offset)], mask, aligned)

    def _is_aligned(self, offset: Symbolic, buffer: ir.Value) -> bool:
        inner = [(NestIndex(k),) for k in range(len(self._phase.shape)) if k not in self._sizes]
        inner.append((NestIndex(self._lane_axis),))
        return fills_blocks(
            offset.where(lambda term: term not in inner).factor, element_type(buffer)
        )

    def _start(self, offset: Symbolic) -> Index:
        """The offset of the first lane."""

        def index_of(atom: Any) -> Index:
            if isinstance(atom, NestIndex):
                return self._indices.get(atom.axis, 0)  # an axis that was merged has no loop
            return to_index(self._storage.scalar(atom.value))

        return offset.build(index_of)

    def _multiples(self, step: int) -> ir.Value:
        lanes = self._lanes
        counting = lanes.count_from(lanes.number(0, "i32"))
        return lanes.emit(ave.VMulsOp, counting, lanes.number(step, "i32"), lanes.all)

    def _ramp(self, offset: Symbolic, base: ir.Value | None = None) -> ir.Value:
        """The offset in each lane, or a scalar if it is the same in all."""
        first = Expr(index_value(self._start(offset))).cast("index_cast", "i32")
        start = (first if base is None else first + Expr(base)).value
        match step_along(offset, self._lane_axis):
            case 0:
                return start
            case 1:
                return self._lanes.count_from(start)
            case step:
                return self._lanes.emit(ave.VAddsOp, self._multiples(step), start, self._lanes.all)
