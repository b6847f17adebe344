"""Reductions and scans: in each thread, then by shuffles in a warp, then through shared memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tilenpu._analysis.integers import index_below
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._ir import element_type, shaped
from tilenpu._ir.arith import Expr, Index, index_expr, is_number
from tilenpu._ir.control import branch, carrying_loop, when
from tilenpu._passes.to_simt.combiners import has_identity, identity
from tilenpu._passes.to_simt.elements import Elements
from tilenpu._passes.to_simt.phases import Phase
from tilenpu._passes.to_simt.teams import Teams
from tilenpu._passes.to_simt.threads import is_below
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_Values: TypeAlias = list[ir.Value]
_Reader: TypeAlias = Callable[[Symbolic], _Values]


class _Combination:
    """What reductions and scans share. Its values are lists, with one element of each input."""

    def __init__(self, elements: Elements, phase: Phase, op: tile.CombineOp) -> None:
        self._elements, self._threads, self._phase, self._op = elements, elements.threads, phase, op
        self._combiner = op.combiner if has_identity(op) else None
        # Each partial sum would round in 16 bits.
        self._types = [
            ir.F32Type.get() if self._combiner == "arith.addf" and type.width == 16 else type
            for type in map(element_type, op.inputs)
        ]
        self._teams = Teams(
            self._threads, shape_of(op.inputs[0]), op.axis, bool(phase.accesses.ops)
        )

    def _combine(self, earlier: _Values, later: _Values) -> _Values:
        if self._combiner:
            return [Expr(earlier[0]).apply(self._combiner, Expr(later[0])).value]
        return self._elements.inline(self._op, [*earlier, *later])

    def _combine_if(
        self, condition: Expr, earlier: Callable[[], _Values], later: _Values
    ) -> _Values:
        return branch(
            condition.value, self._types, lambda: self._combine(earlier(), later), lambda: later
        )

    def _inputs(self, at: Symbolic) -> _Values:
        values = map(Expr, self._elements.visit(self._phase, at, self._op.inputs))
        return [x.cast("extf", type).value for x, type in zip(values, self._types, strict=True)]

    def _finish(self, at: Symbolic, values: _Values) -> None:
        for output, value in zip(self._op.outputs, values, strict=True):
            narrow = Expr(value).cast("truncf", element_type(output)).value
            self._threads.write(self._elements.buffers[output], at, narrow)

    def _allocate(self, count: int) -> _Values:
        return [self._threads.allocate(shaped([count], type)) for type in self._types]

    def _write(self, buffers: _Values, at: Symbolic, values: _Values) -> None:
        for buffer, value in zip(buffers, values, strict=True):
            self._threads.write(buffer, at, value)

    def _read(self, buffers: _Values, at: Symbolic) -> _Values:
        pairs = zip(buffers, self._types, strict=True)
        return [self._threads.read(buffer, at, type) for buffer, type in pairs]

    def _release(self, buffers: _Values) -> None:
        for buffer in buffers:
            self._threads.release(buffer)

    def _run_total(self, teams: Teams, read: _Reader) -> _Values:
        """Combines this thread's run of a line, in order."""
        start, length = teams.run()

        def advance(step: Symbolic, total: _Values) -> _Values:
            return self._combine(total, read(start + step))

        return _fold(1, length, teams.length, read(start), advance)


class Reduction(_Combination):
    """If a line takes several warps, one of them reduces their results in the same way."""

    def build(self) -> None:
        lines, parts = self._teams.lines, self._teams.parts
        partials = self._allocate(lines * parts) if parts > 1 else []
        with self._elements.stage(self._phase):
            write = partial(self._write, partials) if partials else self._finish
            self._reduce_parts(self._teams, self._inputs, write)
        if partials:
            teams = Teams(self._threads, [lines, parts], axis=1, in_one_warp=True)
            with self._threads.stage(), self._elements.scalars(self._phase):
                self._reduce_parts(teams, partial(self._read, partials), self._finish)
            self._release(partials)

    def _reduce_parts(
        self, teams: Teams, read: _Reader, write: Callable[[Symbolic, _Values], None]
    ) -> None:
        own_total = self._strided_total if self._combiner else self._run_total
        with teams.each_line() as line:
            total = own_total(teams, lambda index: read(teams.position(line, index)))
            total = teams.exchange(dpx.ShuffleButterflyOp, total, partial(self._merge, teams.lane))
            with when(is_below(teams.lane, 1)):
                write(line * teams.parts + teams.part, total)

    def _strided_total(self, teams: Teams, read: _Reader) -> _Values:
        """Neighbours in a team take neighbouring elements, as the order does not matter."""
        steps = -(-teams.length // teams.size)

        def advance(step: Symbolic, total: _Values) -> _Values:
            index = step * teams.size + teams.member
            if (inside := is_below(index, teams.length)) is None:
                return self._combine(total, read(index))
            return branch(
                inside, self._types, lambda: self._combine(total, read(index)), lambda: total
            )

        if steps == 1:
            return read(teams.member)
        return _fold(0, steps, steps, [identity(self._op, self._types[0])], advance)

    def _merge(self, lane: Symbolic, distance: int, own: _Values, other: _Values) -> _Values:
        if self._combiner:
            return self._combine(own, other)
        is_first = (index_expr(lane.build()) & distance).equals(0)

        def pick(chosen: _Values, otherwise: _Values) -> _Values:
            pairs = zip(chosen, otherwise, strict=True)
            return [is_first.select(Expr(a), Expr(b)).value for a, b in pairs]

        return self._combine(pick(own, other), pick(other, own))


class Scan(_Combination):
    """Each thread goes through its run twice: for its total, and again from what precedes it."""

    def build(self) -> None:
        teams = self._teams
        totals = self._allocate(teams.lines * teams.size) if teams.size > 1 else []
        if totals:
            with self._elements.stage(self._phase), teams.each_line() as line:
                total = self._run_total(teams, lambda k: self._inputs(self._position(line, k)))
                so_far = teams.exchange(dpx.ShuffleUpOp, total, self._merge)
                self._write(totals, line * teams.size + teams.member, so_far)
        with self._elements.stage(self._phase), teams.each_line() as line:
            start, length = teams.run()

            def advance(step: Symbolic, so_far: _Values) -> _Values:
                at = self._position(line, start + step)
                self._finish(at, so_far := self._combine(so_far, self._inputs(at)))
                return so_far

            first = self._inputs(at := self._position(line, start))
            first = self._after_earlier_runs(totals, line * teams.size, first)
            self._finish(at, first)
            _fold(1, length, teams.length, first, advance)
        self._release(totals)

    def _position(self, line: Symbolic, index: Symbolic) -> Symbolic:
        last = self._teams.length - 1
        return self._teams.position(line, index * -1 + last if self._op.reverse else index)

    def _merge(self, distance: int, own: _Values, below: _Values) -> _Values:
        return self._combine_if(
            index_expr(self._teams.lane.build()) >= distance, lambda: below, own
        )

    def _after_earlier_runs(self, totals: _Values, start: Symbolic, values: _Values) -> _Values:
        """`totals` has, for each thread, the combination of its part's runs up to its own."""
        teams = self._teams
        if teams.lanes > 1:
            previous = start + teams.member + -1
            has_previous = index_expr(teams.lane.build()) > 0
            values = self._combine_if(has_previous, lambda: self._read(totals, previous), values)

        def prepend(step: Symbolic, later: _Values) -> _Values:
            last_of_part = start + (teams.part + step * -1) * teams.lanes + -1
            return self._combine(self._read(totals, last_of_part), later)

        return _fold(0, teams.part.build(), teams.parts, values, prepend)


def _fold(
    lower: int,
    upper: Index,
    extent: int,
    values: _Values,
    advance: Callable[[Symbolic, _Values], Sequence[ir.Value]],
) -> _Values:
    """A loop that carries values, and whose index stays below `extent`."""
    if is_number(upper, lower):
        return values
    if is_number(upper, lower + 1):
        return list(advance(Symbolic.of(lower), values))
    bound = upper if isinstance(upper, int) else extent
    return carrying_loop(
        lower, upper, values, lambda i, carried: advance(index_below(i, bound), carried)
    )
