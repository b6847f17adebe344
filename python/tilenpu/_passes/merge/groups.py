"""Builds the loop in which a block runs its share of the programs, a group at a time."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence

from tilenpu._ir import PROGRAM_LOOP, clone, producer
from tilenpu._ir.arith import Expr, index_expr
from tilenpu._ir.control import branch, carrying_loop, carrying_while, when
from tilenpu._passes.merge.choice import Merge
from tilenpu._passes.merge.lanes import Lanes
from tilenpu._passes.merge.variation import Probe, Watch, build_step, sources_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_Values = dict[ir.Value, ir.Value]


class Groups:
    """Programs are counted with the merged axis running fastest, and dealt out in long runs."""

    def __init__(
        self, merge: Merge, ops: Sequence[ir.OpView], ids: Sequence[tile.ProgramIdOp]
    ) -> None:
        self._merge, self._variation, self._ops, self._ids = merge, merge.variation, ops, ids
        axis = merge.variation.axis
        self._axes = [axis, *(k for k in (2, 1, 0) if k != axis)]
        self._sizes = [_wide(tile.NumProgramsOp(axis=k).result) for k in self._axes]
        self._longest = functools.reduce(Expr.minimum, self._limits(), self._sizes[0])

    def build(self, cores: int, block: ir.Value, blocks: ir.Value) -> ir.Value:
        """Returns whether it has run the programs, which it does if the groups are long enough."""
        total, fewest = math.prod(self._sizes[1:], start=self._sizes[0]), self._merge.fewest
        is_worthwhile = Expr(blocks).equals(cores) & (total >= fewest * cores)
        is_worthwhile &= self._longest >= fewest
        with when(is_worthwhile.value):
            begin, end = (total * (Expr(block) + k) / cores for k in (0, 1))
            carrying_while(
                begin.value,
                lambda at: (Expr(at) < end).value,
                lambda at: self._round(Expr(at), end),
            )
        return is_worthwhile.value

    def _limits(self) -> Iterator[Expr]:
        """Lengths that no group of the launch exceeds."""
        yield self._sizes[0].like(self._merge.programs)
        for probe in self._variation.probes:
            if probe.watch is Watch.QUOTIENT and self._variation.is_known_ahead(
                probe.other, for_launch=True
            ):
                step = self._variation.number_step(probe.value)
                yield (_wide(_computed([probe.other], {})[probe.other]) + (step - 1)) / step

    def _round(self, start: Expr, end: Expr) -> ir.Value:
        """As many groups as would reach the end if none were cut short.

        Only a loop with a known count can alternate between two buffers.
        """
        count = (end - start + self._longest - 1) / self._longest

        def group(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            index.owner.owner.attributes[PROGRAM_LOOP] = ir.UnitAttr.get()
            at = Expr(carried[0])
            ids = self._coordinates(at)
            live = self._longest.minimum(end - at).minimum(self._sizes[0] - ids[0])
            live = self._while_steady(ids, live)
            count = live.cast("index_cast", "index").value
            Lanes(self._merge, self._program(ids), count).build(self._ops)
            return [(at + live).value]

        stop, step = (start + count).value, start.like(1).value
        return carrying_loop(start.value, stop, [start.value], group, step)[0]

    def _coordinates(self, at: Expr) -> list[Expr]:
        outer = at / self._sizes[0]
        outermost = outer / self._sizes[1]
        return [at - outer * self._sizes[0], outer - outermost * self._sizes[1], outermost]

    def _program(self, ids: Sequence[Expr]) -> _Values:
        by_axis = {
            k: each.cast("trunci", "i32").value for k, each in zip(self._axes, ids, strict=True)
        }
        return {op.result: by_axis[op.axis] for op in self._ids}

    def _while_steady(self, ids: Sequence[Expr], most: Expr) -> Expr:
        """The length of the longest group that ends with the probes as they start."""
        if not (probes := list(self._variation.probes)):
            return most
        watched = [
            each
            for probe in probes
            for each in (probe.value, probe.other)
            if not isinstance(each, int)
        ]
        first = _computed(watched, self._program(ids))
        expected = [self._observe(probe, first, first, most.like(0)) for probe in probes]

        def holds(length: Expr) -> Expr:
            lane = length - 1
            last = _computed(watched, self._program([ids[0] + lane, *ids[1:]]))
            found = (self._observe(probe, last, first, lane) for probe in probes)
            return functools.reduce(operator.and_, map(Expr.equals, found, expected))

        def halve(_: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            good, bad = map(Expr, carried)
            middle = (good + bad) >> 1
            is_good = holds(middle)
            return [is_good.select(middle, good).value, is_good.select(bad, middle).value]

        def bisect() -> list[ir.Value]:
            steps = (self._merge.programs - 1).bit_length()
            return carrying_loop(0, steps, [most.like(1).value, most.value], halve)[:1]

        return Expr(branch(holds(most).value, [most.value.type], lambda: [most.value], bisect)[0])

    def _observe(self, probe: Probe, values: _Values, first: _Values, lane: Expr) -> Expr:
        value = Expr(values[probe.value])
        other = probe.other if isinstance(probe.other, int) else Expr(values[probe.other])
        match probe.watch:
            case Watch.LESS:
                return value < other
            case Watch.QUOTIENT:
                return value / other
            case Watch.CLAMPED:
                return value.maximum(0).minimum(other)
            case Watch.ORIGIN:
                step = self._variation.step(probe.value)
                assert step is not None
                size = index_expr(build_step(step, first.__getitem__))
                return _wide(value.value) - lane * _wide(size.value)
        return value


def _computed(values: Sequence[ir.Value], program: _Values) -> _Values:
    """Builds values of the kernel, and those that they come from, for the given program ids."""
    built = dict(program)
    for value in sources_of(values):
        if (op := producer(value)) is None:
            built[value] = value
        elif value not in built:
            clone(op, built)
    return built


def _wide(integer: ir.Value) -> Expr:
    is_index = isinstance(integer.type, ir.IndexType)
    return Expr(integer).cast("index_cast" if is_index else "extsi", "i64")
