"""Dependences between the ops of a function, over plain data.

A function is a tree of bodies and steps. Memory is cut into numbered cells so that an access
covers whole cells, and two accesses depend on each other if they share one and do not commute.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

Cells: TypeAlias = frozenset[int]

READ = "read"
WRITE = "write"
NEVER = -1
SCALAR_STORES = "scalar stores"
"""Stands for a pipe: what the scalar unit stores to UB lands later than it goes on issuing."""


class Lane(NamedTuple):
    """One pipe of one core. It starts its instructions in order."""

    core: str
    pipe: str


@dataclass(frozen=True)
class CellAccess:
    lane: Lane
    mode: str
    """READ, WRITE, or the kind of an atomic store. Two of one mode commute, except writes."""
    copies: tuple[Cells, ...]
    """The cells; for a double buffer, those of even and those of odd iterations of `loop`."""
    loop: Body | None = None

    def cells(self, body: Body, iteration: int) -> Cells:
        """What may be touched in that iteration of `body`."""
        if self.loop is body:
            return self.copies[iteration % len(self.copies)]
        return frozenset().union(*self.copies)


@dataclass(eq=False)
class Step:
    """An op: its own accesses, and the bodies that it may run."""

    own: tuple[CellAccess, ...] = ()
    bodies: tuple[Body, ...] = ()

    @cached_property
    def accesses(self) -> tuple[CellAccess, ...]:
        """All that the op may access, as seen from outside."""
        merged: dict[tuple[Lane, str, Body | None], list[set[int]]] = {}
        nested = (
            access for body in self.bodies if not body.is_sealed for access in body.accesses()
        )
        for access in (*self.own, *nested):
            loop = None if access.loop in self.bodies else access.loop
            copies = merged.setdefault(
                (access.lane, access.mode, loop), [set(), set()] if loop else [set()]
            )
            for index, cells in enumerate(access.copies):
                copies[index % len(copies)] |= cells
        return tuple(
            CellAccess(lane, mode, tuple(map(frozenset, copies)), loop)
            for (lane, mode, loop), copies in merged.items()
        )


@dataclass(eq=False)
class Body:
    """Steps that run one after another: once, or any number of times if it `repeats`."""

    steps: list[Step] = field(default_factory=list)
    repeats: bool = False
    exit: int | None = None
    """For a while loop, the number of steps before its test."""
    unshared: Cells = frozenset()
    """Cells through which iterations do not depend on each other."""
    settled: Cells = frozenset()
    """Cells that an inner loop orders itself, from one of its runs to the next."""
    is_sealed: bool = False
    """Whether barriers on all pipes already order its accesses with all others."""

    def accesses(self) -> Iterator[CellAccess]:
        return (access for step in self.steps for access in step.accesses)

    def inside_out(self) -> Iterator[Body]:
        """This body and all nested ones, each after those that it holds."""
        for step in self.steps:
            for body in step.bodies:
                yield from body.inside_out()
        yield self


class Source(NamedTuple):
    """The latest access of some lane that a new access depends on."""

    lane: Lane
    time: int
    hidden: int
    """The time of the last such access by another step, or NEVER."""


class History:
    """When each cell was last accessed by each lane in each mode.

    Earlier accesses need no record: a lane that has finished one has finished all before it.
    Times count steps, through iteration after iteration of a body that has `period` of them.
    """

    def __init__(self, period: int) -> None:
        self._period = period
        self._latest: defaultdict[int, dict[tuple[Lane, str], Source]] = defaultdict(dict)

    def record(self, access: CellAccess, cells: Iterable[int], time: int) -> None:
        key = access.lane, access.mode
        for cell in cells:
            hidden = NEVER
            if old := self._latest[cell].get(key):
                hidden = old.time if (time - old.time) % self._period else old.hidden
            self._latest[cell][key] = Source(access.lane, time, hidden)

    def forget(self, cells: Iterable[int]) -> None:
        for cell in cells:
            self._latest.pop(cell, None)

    def sources(self, access: CellAccess, cells: Iterable[int]) -> set[Source]:
        return {
            source
            for cell in cells
            for (_, mode), source in self._latest[cell].items()
            if mode != access.mode or mode == WRITE
        }
