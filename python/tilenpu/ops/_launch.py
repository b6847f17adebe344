"""What every launch of the library, or of a compiled model, has in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import triton

_options: ContextVar[Mapping[str, Any] | None] = ContextVar("tilenpu.options", default=None)


@contextmanager
def compiling_with(options: Mapping[str, Any]) -> Iterator[None]:
    """Gives the compiler's options to each kernel that is launched inside."""
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)


def current_options() -> Mapping[str, Any]:
    return _options.get() or {}


@contextmanager
def on_simulator() -> Iterator[None]:
    """Makes ours Triton's active driver, as that of a GPU may be."""
    ours, drivers = triton.backends.backends["tilenpu"].driver, triton.runtime.driver
    if isinstance(other := drivers.active, ours):
        yield
        return
    drivers.set_active(ours())
    try:
        yield
    finally:
        drivers.set_active(other)


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **keywords: Any) -> None:
    """Does nothing for an empty grid."""
    if all(grid):
        with on_simulator():
            kernel[grid](*args, **{"sanitize_overflow": False, **keywords, **current_options()})
