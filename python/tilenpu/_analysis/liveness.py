"""When values are live, on one time line for a whole function."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._analysis.control_flow import is_loop, require_structured
from tilenpu._ir import blocks_of
from tilenpu_dialects.mlir import ir


class Interval(NamedTuple):
    """Both ends are included."""

    start: int
    end: int

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.start, other.start), max(self.end, other.end))


@dataclass
class Place:
    """An op reads its operands at `start`, runs its regions, and gives its results at `end`."""

    start: int
    end: int
    loops: tuple[ir.OpView, ...]
    """The loops around the op, outermost first."""


class Timeline:
    """Numbers the ops of a function in the order that they are written."""

    def __init__(self, function: ir.OpView) -> None:
        self.places: dict[ir.OpView, Place] = {}
        self._block_starts: dict[ir.Block, int] = {}
        self._clock = itertools.count()
        self._number(function, ())

    def _number(self, parent: ir.OpView, loops: tuple[ir.OpView, ...]) -> None:
        for block in blocks_of(parent):
            self._block_starts[block] = next(self._clock)
            for op in block.operations:
                require_structured(op)
                place = self.places[op] = Place(next(self._clock), 0, loops)
                if len(op.regions):
                    self._number(op, (*loops, op) if is_loop(op) else loops)
                place.end = next(self._clock)

    def birth(self, value: ir.Value) -> int:
        owner = value.owner
        return self._block_starts[owner] if isinstance(owner, ir.Block) else self.places[owner].end

    def needed(self, value: ir.Value, user: ir.OpView, time: int) -> Interval:
        """When a use at `time` needs the value: throughout any loop that does not define it."""
        birth = self.birth(value)
        for loop in self.places[user].loops:
            place = self.places[loop]
            if place.start > birth:
                return Interval(place.start, place.end)
        return Interval(time, time)
