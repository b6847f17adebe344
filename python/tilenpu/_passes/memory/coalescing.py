"""Groups values that can share a buffer because they are never live together."""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from tilenpu._analysis.liveness import Interval

_Key = TypeVar("_Key", bound=Hashable)


class Groups(Generic[_Key]):
    """A union-find whose sets hold disjoint intervals, and no pair that must stay `apart`."""

    def __init__(
        self, lives: Mapping[_Key, Interval], apart: Sequence[tuple[_Key, _Key]] = ()
    ) -> None:
        self._apart: defaultdict[_Key, list[_Key]] = defaultdict(list)
        for first, second in apart:
            self._apart[first].append(second)
            self._apart[second].append(first)
        self._parent = {key: key for key in lives}
        self._lives = {key: [life] for key, life in lives.items()}

    def leader(self, key: _Key) -> _Key:
        while self._parent[key] != key:
            key = self._parent[key]
        return key

    def merge(self, first: _Key, second: _Key) -> None:
        """Puts the two in one group, unless their groups are ever live together."""
        small, large = sorted(map(self.leader, (first, second)), key=lambda k: len(self._lives[k]))
        lives = self._lives[large]
        if any(_overlaps(life, lives) for life in self._lives[small]):
            return
        if large in map(self.leader, self._apart[small]):
            return
        for life in self._lives.pop(small):
            insort(lives, life)
        self._apart[large] += self._apart.pop(small)
        self._parent[small] = large


def _overlaps(life: Interval, ordered: list[Interval]) -> bool:
    last = bisect(ordered, life.end, key=lambda other: other.start) - 1
    return last >= 0 and ordered[last].end >= life.start
