"""Simulated time, for events and for `triton.testing.do_bench`."""

import math
import time
from contextvars import ContextVar
from typing import Self

_cache_clearings = ContextVar("tilenpu.cache_clearings", default=0)


class Event:
    """A moment on the device's clock. While one is recorded, every launch is timed."""

    def __init__(self, enable_timing: bool = True) -> None:
        pass

    def record(self, stream: object = None) -> None:
        from tilenpu._simulator import Stopwatch

        self._since = Stopwatch()
        self._host_seconds = time.perf_counter()
        self._clearings = _cache_clearings.get()

    def elapsed_time(self, end: Self) -> float:
        """In milliseconds. Without a launch in between, it is the host's time."""
        if self._since.launches == end._since.launches:
            return (end._host_seconds - self._host_seconds) * 1000
        if self._clearings != end._clearings:
            return math.inf
        return (self._since.microseconds - end._since.microseconds) / 1000


def clear_cache() -> None:
    """Empties L2.

    `do_bench` calls this inside the interval from which it works out how often to repeat, and
    outside those that it reports. That it takes for ever keeps the repeats to one, which is all
    that a deterministic clock needs.
    """
    from tilenpu._simulator.devices import empty_l2

    empty_l2()
    _cache_clearings.set(_cache_clearings.get() + 1)


def synchronize() -> None:
    """A launch has finished when it returns."""


def current_device() -> int:
    return 0
