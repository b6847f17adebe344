"""Builds the loop in which a block finds its groups of programs.

The programs are taken as a table. Along a *line* of it they are expected to be neighbours on one
side, and from line to line on the other. A few lines make a *strip*, and the programs at one place
of a strip a *unit*. The blocks take a *share* of a few units each in turn. A test of the keys cuts
a share into *groups* that really are neighbours, so a wrong guess about the table only costs time.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from tilenpu._ir import NEVER_WAITS, PROGRAM_LOOP, constant, producer
from tilenpu._ir.arith import Expr, index_expr, to_index
from tilenpu._ir.control import branch, carrying_loop, carrying_while, loop, when, while_loop
from tilenpu._passes.merge_products.cube_work import Side
from tilenpu._passes.merge_products.neighbours import Neighbours
from tilenpu._passes.merge_products.shape import Shape
from tilenpu._passes.program_order import place_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

Ids = dict[int, ir.Value]

_AXES = (2, 1, 0)
"""In the vendor's order, from the fastest."""
_GROUPS_IN_A_BAND = 4
"""The blocks go down all strips in a band of so many groups' width, and then start the next.
Those that run together so share both operands in L2."""


@dataclass(frozen=True)
class Share:
    """Its programs' results have room side by side. A place in it is counted along each side."""

    schedule: Schedule
    first: Expr
    units: Expr

    def for_each_group(self, build: Callable[[Ids, list[Expr], list[Expr]], None]) -> None:
        """Gives `build` the ids and the place of a group's first program, and its size."""
        schedule, tallest = self.schedule, self.schedule.tallest

        def group(at: ir.Value) -> ir.Value:
            unit, line = _divmod(Expr(at), tallest)
            top, height, room = schedule.locate(self.first + unit)
            end, width = schedule.test(top, line, height, room.minimum(self.units - unit))
            with schedule.if_in_grid(first := top + line * schedule.length):
                size = schedule.by_side(width, end - line)
                build(schedule.ids(first), schedule.by_side(unit, line), size)
            return (end < height).select(unit * tallest + end, (unit + width) * tallest).value

        last = self.units * tallest
        groups = carrying_while(index_expr(0).value, lambda at: (Expr(at) < last).value, group)
        groups.owner.attributes[NEVER_WAITS] = ir.UnitAttr.get()

    def for_each_program(self, build: Callable[[Ids, list[Expr]], None]) -> None:
        """Gives `build` a program's ids and its place."""
        schedule = self.schedule
        with loop(0, (self.units * schedule.tallest).value) as index:
            unit, line = _divmod(index_expr(index), schedule.tallest)
            program = schedule.locate(self.first + unit)[0] + line * schedule.length
            with when((program < schedule.total).value):
                build(schedule.ids(program), schedule.by_side(unit, line))


class Schedule:
    """With fewer blocks than cores, each group is one program, and they go in the usual order."""

    def __init__(
        self, neighbours: Neighbours, shape: Shape, cores: int, block: Expr, blocks: Expr
    ) -> None:
        self._neighbours, self._shape, self._block, self._blocks = neighbours, shape, block, blocks
        self._sizes = [index_expr(to_index(tile.NumProgramsOp(axis=k).result)) for k in range(3)]
        self.total = self._sizes[0] * self._sizes[1] * self._sizes[2]
        self._steps = {side: neighbours.built_steps(side) for side in Side}
        self._merges = merges = blocks.equals(cores) & (self.total > cores)
        self._known_side, order = _order_of_axes(neighbours)
        ours, usual = self._strides(order), self._strides(_AXES)
        self._stride = {k: merges.select(ours[k], usual[k]) for k in _AXES}

        def plan() -> list[ir.Value]:
            if self._known_side is None:
                self.length, self._along_rows = self._measure_line()
            else:
                self.length = self._sizes[order[0]]
                self._along_rows = Expr(constant(self._known_side is Side.ROWS, "i1"))
            widest, tallest = self.by_side(*map(index_expr, shape.programs))
            widest = widest.minimum(self.length)
            tallest = self._best_height(widest, tallest)
            return [each.value for each in (self.length, self._along_rows, widest, tallest)]

        one = index_expr(1).value
        apart = [self.total.value, constant(0, "i1"), one, one]
        planned = branch(merges.value, [each.type for each in apart], plan, lambda: apart)
        self.length, self._along_rows, self._widest, self.tallest = map(Expr, planned)
        if self._known_side is not None:
            self._along_rows = Expr(constant(self._known_side is Side.ROWS, "i1"))
        self._lines = self.total.ceil_div(self.length)
        self._strips = self._lines.ceil_div(self.tallest)

    def ids(self, program: Expr) -> Ids:
        return {
            k: _divmod(program / self._stride[k], self._sizes[k])[1].cast("index_cast", "i32").value
            for k in _AXES
        }

    def by_side(self, along: Expr, across: Expr) -> list[Expr]:
        """From along and across the lines to rows and columns, or back."""
        return [self._along_rows.select(along, across), self._along_rows.select(across, along)]

    def run(self, build: Callable[[Share], None]) -> None:
        """Shares are as wide as they can be, but for a last round that spreads the rest."""
        units, blocks = self._strips * self.length, self._blocks
        rounds, rest = _divmod(units, blocks * self._widest)
        whole, short = rounds * blocks, rest.ceil_div(blocks).maximum(1)
        shares = whole + rest.ceil_div(short)
        # If programs run apart, the index is the number of one.
        with loop(self._block.value, shares.value, blocks.value) as index:
            share = index_expr(index)
            share.value.owner.owner.attributes[PROGRAM_LOOP] = ir.UnitAttr.get()
            if self._neighbours.differ_in_length:
                share = (self._merges & (share < whole)).select(place_of(share, blocks), share)
            first = share.minimum(whole) * self._widest + (share - whole).maximum(0) * short
            length = (share < whole).select(self._widest, short.minimum(units - first))
            build(Share(self, first, length))

    def if_in_grid(self, program: Expr) -> AbstractContextManager[None]:
        """The last line may be short, unless lines are an axis of the grid."""
        return when((program < self.total).value if self._known_side is None else None)

    def _strides(self, order: Sequence[int]) -> dict[int, Expr]:
        first, second, third = order
        inner = self._sizes[first]
        return {first: index_expr(1), second: inner, third: inner * self._sizes[second]}

    def locate(self, unit: Expr) -> tuple[Expr, Expr, Expr]:
        """Its first program, its lines, and the units from it to the end of its band."""
        widest = self._widest * _GROUPS_IN_A_BAND
        band, within = _divmod(unit, widest * self._strips)
        width = widest.minimum(self.length - band * widest)
        strip, place = _divmod(within, width)
        line = strip * self.tallest
        height = self.tallest.minimum(self._lines - line)
        return line * self.length + band * widest + place, height, width - place

    def test(self, top: Expr, line: Expr, height: Expr, width: Expr) -> tuple[Expr, Expr]:
        """The line before which the group from `line` ends, and its width.

        The width holds for all lines of the strip, so that each of its groups has the same.
        """
        steps = zip(*(map(index_expr, self._steps[side]) for side in Side), strict=True)
        along, across = zip(*(self.by_side(*each) for each in steps), strict=True)
        count = len(along)

        def visit(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            end, fitting, *known = map(Expr, carried)
            row, place = _divmod(Expr(index), width)
            program, starts = top + row * self.length + place, place.equals(0)
            keys = self._neighbours.built_keys(self.ids(program.minimum(self.total - 1)))
            wanted = (
                starts.select(*pair) for pair in zip(known[:count], known[count:], strict=True)
            )
            fails = ~(_all_equal(keys, wanted) & (program < self.total))
            end = (fails & starts & (row > line)).select(end.minimum(row), end)
            fitting = (fails & ~starts).select(fitting.minimum(place), fitting)
            below = (
                starts.select(key + step, old)
                for key, step, old in zip(keys, across, known[:count], strict=True)
            )
            beside = (key + step for key, step in zip(keys, along, strict=True))
            return [each.value for each in (end, fitting, *below, *beside)]

        programs = height * width
        initial = [height.value, width.value, *[top.value] * 2 * count]
        end, fitting, *_ = carrying_loop(
            0, (programs > 1).select(programs, 0).value, initial, visit
        )
        return Expr(end), Expr(fitting)

    def _measure_line(self) -> tuple[Expr, Expr]:
        """How many programs from the first on are neighbours, and whether they are so by rows.

        Loaded values, such as the expert of a block of rows, would only hide the pattern.
        """
        origin = self._neighbours.built_keys(dict.fromkeys(_AXES, constant(0, "i32")), loads=False)

        def lies_along(side: Side, keys: list[Expr], distance: Expr) -> Expr:
            if side in self._neighbours.steps:
                steps = map(index_expr, self._steps[side])
                wanted = (key + step * distance for key, step in zip(origin, steps, strict=True))
                return _all_equal(keys, wanted)
            [other] = self._neighbours.steps.values()
            moving = [k for k, key in enumerate(self._neighbours.keys) if key in other]
            return _all_equal((keys[k] for k in moving), (origin[k] for k in moving))

        def narrow(carried: list[ir.Value]) -> list[ir.Value]:
            good, bad, along_rows = map(Expr, carried)
            # Doubling first keeps the search from a later line that looks the same.
            middle = (good * 2 + 1).minimum((good + bad) >> 1)
            keys = self._neighbours.built_keys(self.ids(middle), loads=False)
            rows, columns = (lies_along(side, keys, middle) for side in Side)
            side = middle.equals(1).select(rows, along_rows)
            holds = side.select(rows, columns)
            return [holds.select(middle, good).value, holds.select(bad, middle).value, side.value]

        def is_open(carried: list[ir.Value]) -> ir.Value:
            return (Expr(carried[1]) - Expr(carried[0]) > 1).value

        initial = [index_expr(0).value, self.total.value, constant(0, "i1")]
        _, length, along_rows = while_loop(initial, is_open, narrow)
        return Expr(length), Expr(along_rows)

    def _best_height(self, widest: Expr, tallest: Expr) -> Expr:
        """Tall strips load less, but a small grid would have too few units for all blocks."""
        along, across = self.by_side(*map(index_expr, self._shape.loading))
        lines = self.total.ceil_div(self.length)

        def consider(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            (best, least), height = map(Expr, carried), Expr(index)
            units = (lines.ceil_div(height) * self.length).ceil_div(self._blocks)
            loading = units * along + units.ceil_div(widest) * height * across
            cycles = loading.maximum(units * height * self._shape.multiplying) + (loading >> 3)
            is_better = cycles.compare("ult", least)
            return [is_better.select(height, best).value, is_better.select(cycles, least).value]

        initial = [index_expr(1).value, index_expr(-1).value]
        return Expr(carrying_loop(1, (tallest.minimum(lines) + 1).value, initial, consider)[0])


def _order_of_axes(neighbours: Neighbours) -> tuple[Side | None, list[int]]:
    """The grid's axes from the fastest, and the side that the first counts along, if it does."""
    counting: dict[int, Side] = {}
    moving: set[int] = set()
    for side, steps in sorted(neighbours.steps.items(), reverse=True):
        for key, step in steps.items():
            moving |= neighbours.axes_of(key)
            is_own = sum(key in each for each in neighbours.steps.values()) == 1
            if (
                isinstance(op := producer(key), tile.ProgramIdOp)
                and step == 1
                and len(steps) == is_own
            ):
                counting[op.axis] = side
    order = list(dict.fromkeys([*counting, *(k for k in _AXES if k in moving), *_AXES]))
    return counting.get(order[0]), order


def _divmod(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    quotient = dividend / divisor
    return quotient, dividend - quotient * divisor


def _all_equal(values: Iterable[Expr], others: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.and_, map(Expr.equals, values, others))
