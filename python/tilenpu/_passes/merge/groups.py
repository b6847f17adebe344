"""Builds the loop that runs programs a group at a time."""

from __future__ import annotations

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from tilenpu._ir import PROGRAM_LOOP, blocks_of, clone
from tilenpu._ir.arith import Expr, index_expr
from tilenpu._ir.control import branch, carrying_loop, carrying_while, when
from tilenpu._ir.room import GROUP_LOOP
from tilenpu._passes.merge.choice import Merge
from tilenpu._passes.merge.lanes import Lanes
from tilenpu._passes.merge.variation import Probe, Watch, build_step
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

Values = dict[ir.Value, ir.Value]


class Groups(ABC):
    """Goes through a space of these sizes, whose first axis runs fastest and is the merged one."""

    def __init__(self, merge: Merge, sizes: list[Expr]) -> None:
        self.merge, self._variation, self.sizes = merge, merge.variation, sizes
        *ops, _ = blocks_of(merge.variation.owner)[0].operations
        self._ops = [op for op in ops if not isinstance(op, tile.PerBlockOp)]
        self.longest = functools.reduce(Expr.minimum, self._limits(), sizes[0])

    @abstractmethod
    def counters(self, ids: Sequence[Expr]) -> Values:
        """The values that tell the body where in the space it is."""

    def mark(self, loop: ir.OpView) -> None:
        """Called for the loop whose iterations are groups."""
        loop.attributes[GROUP_LOOP] = ir.UnitAttr.get()

    def run(self, begin: Expr, end: Expr) -> None:
        if len(self.sizes) == 1 and not self._variation.probes:
            self._round(begin, end)
        else:
            carrying_while(
                begin.value,
                lambda at: (Expr(at) < end).value,
                lambda at: self._round(Expr(at), end),
            )

    def computed(self, values: Sequence[ir.Value], counters: Values) -> Values:
        """Builds values of the body, and those that they come from."""
        built = dict(counters)
        for value in self._variation.sources_of(values):
            if self._variation.is_given(value):
                built[value] = value
            elif value not in built:
                clone(value.owner, built)
        return built

    def _limits(self) -> Iterator[Expr]:
        """Lengths that no group exceeds."""
        yield self.sizes[0].like(self.merge.programs)
        for probe in self._variation.probes:
            if probe.watch is Watch.QUOTIENT:
                step = self._variation.number_step(probe.value)
                yield (widened(self.computed([probe.other], {})[probe.other]) + (step - 1)) / step

    def _round(self, start: Expr, end: Expr) -> ir.Value:
        """As many groups as would reach the end if none were cut short.

        Only a loop with a known count can alternate between two buffers.
        """
        count = (end - start + self.longest - 1) / self.longest

        def group(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            self.mark(index.owner.owner)
            at = Expr(carried[0])
            ids = self._coordinates(at)
            live = self.longest.minimum(end - at).minimum(self.sizes[0] - ids[0])
            live = self._while_steady(ids, live)
            count = live.cast("index_cast", "index").value
            Lanes(self.merge, self.counters(ids), count).build(self._ops)
            return [(at + live).value]

        stop, step = (start + count).value, start.like(1).value
        return carrying_loop(start.value, stop, [start.value], group, step)[0]

    def _coordinates(self, at: Expr) -> list[Expr]:
        ids = []
        for size in self.sizes[:-1]:
            outer = at / size
            ids.append(at - outer * size)
            at = outer
        return [*ids, at]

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
        first = self.computed(watched, self.counters(ids))
        expected = [self._observe(probe, first, first, most.like(0)) for probe in probes]

        def holds(length: Expr) -> Expr:
            lane = length - 1
            last = self.computed(watched, self.counters([ids[0] + lane, *ids[1:]]))
            found = (self._observe(probe, last, first, lane) for probe in probes)
            return functools.reduce(operator.and_, map(Expr.equals, found, expected))

        def halve(_: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            good, bad = map(Expr, carried)
            middle = (good + bad) >> 1
            is_good = holds(middle)
            return [is_good.select(middle, good).value, is_good.select(bad, middle).value]

        def bisect() -> list[ir.Value]:
            steps = (self.merge.programs - 1).bit_length()
            return carrying_loop(0, steps, [most.like(1).value, most.value], halve)[:1]

        return Expr(branch(holds(most).value, [most.value.type], lambda: [most.value], bisect)[0])

    def _observe(self, probe: Probe, values: Values, first: Values, lane: Expr) -> Expr:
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
                # A loop's step is part of it, though no value is computed from that.
                size = index_expr(build_step(step, lambda each: first.get(each, each)))
                return widened(value.value) - lane * widened(size.value)
        return value


class GridGroups(Groups):
    """Each block takes a long run of a kernel's programs."""

    def __init__(self, merge: Merge) -> None:
        axis = merge.variation.axis
        self._axes = [axis, *(k for k in (2, 1, 0) if k != axis)]
        super().__init__(merge, [widened(tile.NumProgramsOp(axis=k).result) for k in self._axes])

    def build(self, cores: int, block: ir.Value, blocks: ir.Value) -> ir.Value:
        """Returns whether it has run the programs, which it does if the groups are long enough."""
        total, fewest = math.prod(self.sizes[1:], start=self.sizes[0]), self.merge.fewest
        is_worthwhile = Expr(blocks).equals(cores) & (total >= fewest * cores)
        is_worthwhile &= self.longest >= fewest
        with when(is_worthwhile.value):
            self.run(total * Expr(block) / cores, total * (Expr(block) + 1) / cores)
        return is_worthwhile.value

    def counters(self, ids: Sequence[Expr]) -> Values:
        narrow = (each.cast("trunci", "i32").value for each in ids)
        by_axis = dict(zip(self._axes, narrow, strict=True))
        return {each: by_axis[each.owner.opview.axis] for each in self._variation.counters}

    def mark(self, loop: ir.OpView) -> None:
        super().mark(loop)
        loop.attributes[PROGRAM_LOOP] = ir.UnitAttr.get()


def widened(integer: ir.Value) -> Expr:
    is_index = isinstance(integer.type, ir.IndexType)
    return Expr(integer).cast("index_cast" if is_index else "extsi", "i64")
