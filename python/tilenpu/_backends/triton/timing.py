"""Host time, for Triton's autotuner and for `triton.testing.do_bench`."""

import inspect
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Self


class Event:
    """A moment on the host's clock."""

    def __init__(self, enable_timing: bool = True) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: Self) -> float:
        """In milliseconds."""
        return (end._seconds - self._seconds) * 1000


def synchronize() -> None:
    """A launch has finished when it returns."""


def benchmark_config(launch: Callable[[], object], *, quantiles: Sequence[float]) -> list[float]:
    """The milliseconds that one launch takes, as every quantile.

    The autotuner drops a config that does not fit without a word, so the reason is given here.
    """
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.runtime.errors import OutOfResources

    try:
        launch()  # compiles
    except (OutOfResources, CompileTimeAssertionFailure) as reason:
        config = inspect.getclosurevars(launch).nonlocals["config"]
        warnings.warn(f"autotuning skips the config ({config}): {reason}", stacklevel=1)
        raise
    start = time.perf_counter()
    launch()
    return [(time.perf_counter() - start) * 1000] * len(quantiles)
