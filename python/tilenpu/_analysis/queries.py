"""The analyses in the form that pass writers get them: questions about ops and values."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from tilenpu._analysis import hazards
from tilenpu._analysis.aliases import Aliases
from tilenpu._analysis.control_flow import is_loop
from tilenpu._analysis.effects import Access, accesses, is_allocated
from tilenpu._analysis.liveness import Timeline
from tilenpu._analysis.steps import Footprints
from tilenpu._ir import ancestors, is_memref, name_of, ops_after, producer, walk
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir

_Kind: TypeAlias = Literal["read-after-write", "write-after-read", "write-after-write"]


class Aliasing:
    """Which memrefs may share bytes. Different arguments may, unless `arguments_alias` is off."""

    def __init__(self, function: ir.OpView, *, arguments_alias: bool = True) -> None:
        self._aliases = Aliases(function)
        self._arguments_alias = arguments_alias
        footprints = Footprints(function, self._aliases.all_roots, arguments_alias)
        self._cells = {
            root: frozenset().union(*footprints.copies(root)) for root in self._aliases.all_roots
        }

    def roots(self, memref: ir.Value) -> list[ir.Value]:
        """The arguments, allocations and addresses that it may be a view of."""
        return list(self._aliases.roots(memref))

    def may_alias(self, one: ir.Value, other: ir.Value) -> bool:
        """Views of one buffer always may. Once memory is planned, addresses are compared."""
        return any(self._overlap(a, b) for a in self.roots(one) for b in self.roots(other))

    def _overlap(self, one: ir.Value, other: ir.Value) -> bool:
        if one == other or self._cells[one] & self._cells[other]:
            return True
        if is_allocated(one) or is_allocated(other) or _space(one) is not _space(other):
            return False
        return self._arguments_alias or any(producer(root) is not None for root in (one, other))


def _space(memref: ir.Value) -> hivm.AddressSpace:
    return hivm.space_of(memref.type) or hivm.AddressSpace.GM


class Dependence(NamedTuple):
    source: ir.OpView
    """The op that must come first."""
    kind: _Kind
    loop: ir.OpView | None
    """The loop in an earlier iteration of which the source runs. None if it is in the same one."""


class Dependences:
    """The order that memory puts on ops. Those through operands are not listed."""

    def __init__(self, function: ir.OpView, *, arguments_alias: bool = True) -> None:
        self._aliasing = Aliasing(function, arguments_alias=arguments_alias)
        self._places = Timeline(function).places
        self._accesses = accesses(function)

    def of(self, op: ir.OpView) -> list[Dependence]:
        """What the op, or any nested in it, depends on outside it or in its earlier runs."""
        place = self._places[op]
        found: dict[Dependence, None] = {}
        for later in accesses(op):
            for earlier in self._accesses:
                if not self._may_meet(earlier, later):
                    continue
                source = self._places[earlier.op]
                loops: list[ir.OpView | None] = [None] if source.start < place.start else []
                loops += (loop for loop in place.loops if loop in source.loops)
                found |= dict.fromkeys(
                    Dependence(earlier.op, kind, loop)
                    for loop in loops
                    for kind in _kinds(earlier, later)
                )
        return list(found)

    def _may_meet(self, one: Access, other: Access) -> bool:
        if one.memref is None or other.memref is None:
            return True
        return self._aliasing.may_alias(one.memref, other.memref)


def _kinds(earlier: Access, later: Access) -> Iterator[_Kind]:
    if earlier.writes and later.reads:
        yield "read-after-write"
    if earlier.reads and later.writes:
        yield "write-after-read"
    if earlier.writes and later.writes:
        yield "write-after-write"


class Liveness:
    """Which values are still needed. A buffer is, for as long as any view of it is."""

    def __init__(self, function: ir.OpView) -> None:
        self._timeline, self._aliases = Timeline(function), Aliases(function)
        self._ends: dict[ir.Value, int] = {}
        for op, place in self._timeline.places.items():
            for value in (each for operand in op.operands for each in self._behind(operand)):
                end = self._timeline.needed(value, op, place.start).end
                self._ends[value] = max(end, self._ends.get(value, 0))

    def _behind(self, value: ir.Value) -> list[ir.Value]:
        return self._aliases.roots(value) if is_memref(value) else [value]

    def live_after(self, op: ir.OpView) -> list[ir.Value]:
        """The tiles, scalars and buffers that exist after the op, and that a later op uses."""
        now = self._timeline.places[op].end
        return [v for v, end in self._ends.items() if self._timeline.birth(v) <= now < end]

    def is_live_after(self, value: ir.Value, op: ir.OpView) -> bool:
        return not set(self._behind(value)).isdisjoint(self.live_after(op))


class Hazards:
    """Whether the order of accesses matters in a `tile` kernel, going by their addresses too.

    Different arguments may overlap if the module says so.
    """

    def __init__(self, kernel: ir.OpView) -> None:
        self._hazards = hazards.Hazards(kernel)

    def conflict(self, one: ir.OpView, other: ir.OpView, across: Iterable[ir.OpView] = ()) -> bool:
        """Whether they, or ops in them, may touch the same bytes, and one of them writes.

        They are taken to be in one iteration of each loop around them, or in any two of the loops
        `across`. An op that is or holds a loop stands for all its iterations.
        """
        loops = [*across, *filter(is_loop, (one, other, *walk(one), *walk(other)))]
        return any(self._hazards.conflict(a, b, loops) for a, b in _pairs(one, other))

    def parts_conflict(self, one: ir.OpView, other: ir.OpView, axes: tuple[int, int]) -> bool:
        """Whether, cut along these axes, part of one access may meet another part of the other."""
        cuts = dict(zip((one, other), axes, strict=True))
        for op, axis in cuts.items():
            if isinstance(op, tile.AccessOp) and axis not in range(len(op.strides)):
                raise ValueError(f"this '{name_of(op)}' has no axis {axis}")
        if one == other and axes[0] != axes[1]:
            return self.conflict(one, other)
        return any(self._hazards.parts_conflict(a, b, cuts) for a, b in _pairs(one, other))

    def is_overwritten(self, load: ir.OpView, before: ir.OpView) -> bool:
        """Whether what a `tile.load` read may change before a later op has last run."""
        if not isinstance(load, tile.LoadOp):
            raise TypeError(f"expected a 'tile.load', not '{name_of(load)}'")
        if set(ancestors(before)).isdisjoint(ops_after(load)):
            raise ValueError(f"this '{name_of(before)}' is not after the load, in its block")
        return self._hazards.is_overwritten(load, before)

    def is_read_only(self, op: ir.OpView) -> bool:
        """Whether nothing in the kernel may write to any array that the op accesses."""
        return not any(map(self._hazards.may_be_written, hazards.accesses_in([op])))


def _pairs(
    one: ir.OpView, other: ir.OpView
) -> Iterator[tuple[hazards.Footprint, hazards.Footprint]]:
    return itertools.product(hazards.accesses_in([one]), hazards.accesses_in([other]))
