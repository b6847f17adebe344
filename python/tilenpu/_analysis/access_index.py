"""Finds the accesses that another may conflict with, without trying every pair."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from tilenpu._analysis.control_flow import enclosing_loop
from tilenpu._analysis.hazards import Footprint, Hazards, is_private
from tilenpu_dialects.mlir import ir


class AccessIndex:
    """Accesses by whether they write, by their array, and by their place in it."""

    def __init__(self, hazards: Hazards) -> None:
        self._hazards = hazards
        self._identities: set[Hashable] = set()
        self._arrays: dict[bool, defaultdict[ir.Value | None, dict[Hashable, _Series]]] = {
            writes: defaultdict(dict) for writes in (False, True)
        }

    def add(self, access: Footprint, kind: Hashable = None) -> None:
        """The first access to some addresses stands for all later ones of its `kind`."""
        if self._is_harmless(access):
            return
        key = _series_of(access)
        identity = key, access.writes, access.offset, access.shape, access.strides, kind
        if identity in self._identities:
            return
        self._identities.add(identity)
        for array in self._hazards.arrays_of(access):
            self._arrays[access.writes][array].setdefault(key, _Series(access)).add(access)

    def suspects(self, access: Footprint) -> Iterator[Footprint]:
        """All that conflict with it in an iteration, one at least if any do across loops, and
        few others."""
        if self._is_harmless(access):
            return
        own = _series_of(access)
        for writes in (True, False) if access.writes else (True,):
            arrays = self._arrays[writes]
            for array in self._overlapping(access, arrays):
                for key, series in arrays.get(array, {}).items():
                    yield from series.near(access) if key == own else series.accesses

    def _is_harmless(self, access: Footprint) -> bool:
        return not access.writes and not self._hazards.may_change(access)

    def _overlapping(
        self, access: Footprint, known: Iterable[ir.Value | None]
    ) -> Iterator[ir.Value | None]:
        for array in self._hazards.arrays_of(access):
            if array is None:
                yield from (other for other in known if not is_private(other))
            else:
                yield from [array] if is_private(array) else [array, None]


def suspect_pairs(
    accesses: Iterable[Footprint], hazards: Hazards, kind_of: Callable[[ir.OpView], Hashable]
) -> Iterator[tuple[Footprint, Footprint]]:
    """Each access, after each of its `suspects` among those before it.

    `kind_of` gives all that the caller wants to know of an op, besides its addresses.
    """
    index = AccessIndex(hazards)
    for access in accesses:
        yield from ((earlier, access) for earlier in index.suspects(access))
        index.add(access, kind_of(access.op))


def _series_of(access: Footprint) -> Hashable:
    if access.start is None or access.span is None:
        return access
    strides = frozenset(stride for stride in access.strides if not isinstance(stride, int))
    loop = enclosing_loop(access.op)
    # The bindings raise when an op is compared with None.
    return access.base, access.start.where(bool), strides, () if loop is None else loop


def _span(access: Footprint) -> range:
    return access.span or range(0)


def _start(access: Footprint) -> int:
    return _span(access).start


class _Series:
    """Accesses whose offsets differ by constants, as those of an unrolled loop do."""

    def __init__(self, first: Footprint) -> None:
        self.accesses: list[Footprint] = []
        self._longest = 0
        self._highest = first

    def add(self, access: Footprint) -> None:
        insort(self.accesses, access, key=_start)
        self._longest = max(self._longest, _span(access).stop - _start(access))
        self._highest = max(self._highest, access, key=lambda each: _span(each).stop)

    def near(self, access: Footprint) -> list[Footprint]:
        """Those that it may overlap; and the outermost, which are first to meet it when a loop
        moves the series."""
        first = bisect_left(self.accesses, _start(access) - self._longest + 1, key=_start)
        end = bisect_left(self.accesses, _span(access).stop, key=_start)
        return [*self.accesses[first:end], self.accesses[0], self._highest]
