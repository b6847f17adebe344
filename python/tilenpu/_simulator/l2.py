"""What the L2 of a device holds between its timed launches."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from tilenpu import _native
from tilenpu._simulator import memory
from tilenpu._targets import Target
from tilenpu._targets.timing_figures import timing_of


class Timed(NamedTuple):
    """What a launch needs to be timed."""

    costs: _native.Costs
    l2: _native.L2Cache
    residents: dict[int, _native.Resident]
    """By the first byte of each array."""


class L2:
    """Knows an array by its owner, and not by its address, which the host may give to another."""

    def __init__(self, target: Target) -> None:
        self._costs = _costs(target)
        self._cache = _native.L2Cache(timing_of(target).memory.l2_size)
        self._residents: dict[int, tuple[weakref.ref[Any], _native.Resident]] = {}

    def for_launch(self, arguments: Iterable[Any]) -> Timed:
        residents = {}
        for owner in map(memory.owner_of, arguments):
            if owner is not None:
                region = memory.region_of(owner, "")
                residents[region.pointer + region.begin] = self._resident(owner)
        return Timed(self._costs, self._cache, residents)

    def _resident(self, owner: Any) -> _native.Resident:
        residents, key = self._residents, id(owner)
        if key not in residents:
            residents[key] = weakref.ref(owner, lambda _: residents.pop(key)), _native.Resident()
        return residents[key][1]


@functools.cache
def _costs(target: Target) -> _native.Costs:
    return _native.Costs(timing_of(target).figures())
