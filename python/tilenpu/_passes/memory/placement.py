"""Gives buffers addresses in one memory, from their sizes and lifetimes."""

import heapq
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Request:
    """A buffer that needs `size` bytes from time `start` to time `end`, both included."""

    size: int
    start: int
    end: int
    movers: frozenset[str] = frozenset()
    """The pipes other than the computing ones that access it."""
    alignment: int = 1


def place(requests: Sequence[Request], capacity: int) -> list[int]:
    """An offset for each request, such that buffers that live together are apart.

    The first layout that fits is taken, or else the smallest. Offsets are sums of sizes and
    multiples of alignments, so they are aligned if all of those are.
    """
    tried = []
    for offsets in _layouts(requests):
        if extent(requests, offsets) <= capacity:
            return offsets
        tried.append(offsets)
    return min(tried, key=lambda offsets: extent(requests, offsets))


def extent(requests: Sequence[Request], offsets: Sequence[int]) -> int:
    return max((at + each.size for each, at in zip(requests, offsets, strict=True)), default=0)


def _layouts(requests: Sequence[Request]) -> Iterator[list[int]]:
    yield apart_by_pipe(requests)
    yield _first_fit(requests, _largest_first)
    yield _first_fit(requests, lambda request: (request.start - request.end, -request.size))
    yield _first_fit(requests, lambda request: (request.start, -request.size))


def _largest_first(request: Request) -> tuple[int, int]:
    return -request.size, request.start


def apart_by_pipe(requests: Sequence[Request], crowded: Set[str] = frozenset()) -> list[int]:
    """A roomy layout, in which reusing an address seldom makes one pipe wait for another.

    Buffers share addresses only with those that the same DMA pipes move, and not with the next
    such buffer, whose transfer can then overlap the work on this one. Those of the `crowded` pipes
    may share with the next.
    """
    arenas = defaultdict(list)
    for index in sorted(range(len(requests)), key=lambda index: requests[index].start):
        arenas[requests[index].movers].append(index)
    offsets = [0] * len(requests)
    base = 0
    for movers, indices in arenas.items():
        members = [requests[index] for index in indices]
        placed = _first_fit(
            _outlasting_next(members) if movers - crowded else members, _largest_first
        )
        base += -base % max(member.alignment for member in members)
        for index, offset in zip(indices, placed, strict=True):
            offsets[index] = base + offset
        base += extent(members, placed)
    return offsets


def _outlasting_next(ordered: list[Request]) -> list[Request]:
    """Makes each buffer live as long as the first that starts after it ends."""
    following = (bisect(ordered, each.end, key=lambda other: other.start) for each in ordered)
    return [
        replace(each, end=ordered[index].end) if index < len(ordered) else each
        for each, index in zip(ordered, following, strict=True)
    ]


def _first_fit(
    requests: Sequence[Request], priority: Callable[[Request], tuple[int, int]]
) -> list[int]:
    """Puts each buffer in the lowest gap between those already placed that live with it."""
    neighbours = _living_together(requests)
    offsets: dict[int, int] = {}
    for index in sorted(range(len(requests)), key=lambda index: priority(requests[index])):
        offset = 0
        taken = ((offsets[n], requests[n].size) for n in neighbours[index] if n in offsets)
        for start, size in sorted(taken):
            if offset + requests[index].size <= start:
                break
            offset = max(offset, start + size)
            offset += -offset % requests[index].alignment
        offsets[index] = offset
    return [offsets[index] for index in range(len(requests))]


def _living_together(requests: Sequence[Request]) -> list[list[int]]:
    neighbours: list[list[int]] = [[] for _ in requests]
    live: list[tuple[int, int]] = []
    for index in sorted(range(len(requests)), key=lambda index: requests[index].start):
        while live and live[0][0] < requests[index].start:
            heapq.heappop(live)
        for _, other in live:
            neighbours[index].append(other)
            neighbours[other].append(index)
        heapq.heappush(live, (requests[index].end, index))
    return neighbours
