"""Devices: which chip a launch runs on, and how closely it is watched."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tilenpu._errors import UnsupportedError
from tilenpu._targets import DEFAULT_TARGET, Target, target_named


@dataclass(frozen=True)
class Launch:
    """A launch that has finished."""

    name: str
    grid: tuple[int, int, int]
    blocks: int
    """Fewer than the grid has programs, if the kernel loops over them."""


@dataclass
class Device:
    chosen: Target | None
    """None runs each program on the chip that it was compiled for."""
    check: bool
    launches: list[Launch] = field(default_factory=list)

    @property
    def target(self) -> Target:
        """The chip to compile for."""
        return self.chosen or DEFAULT_TARGET


_current: ContextVar[Device | None] = ContextVar("tilenpu.device", default=None)


@contextmanager
def device(
    target: str | None = None, check: bool = False, timing: bool = False
) -> Iterator[Device]:
    """Runs this thread's launches on `target`, and lists them in `.launches`.

    With `check`, a race, a use of uninitialised data, a misaligned operand or a misused flag
    raises DeviceError.
    """
    entered = _open(target, check, timing)
    token = _current.set(entered)
    try:
        yield entered
    finally:
        _current.reset(token)


def current_device() -> Device:
    """That of the innermost `device` block, or else the one that the environment describes."""
    return _current.get() or _open(
        None, os.environ.get("TILENPU_CHECK") == "1", os.environ.get("TILENPU_TIMING") == "1"
    )


def _open(target: str | None, check: bool, timing: bool) -> Device:
    if timing:
        raise UnsupportedError("tilenpu has no timing model yet, so timing cannot be turned on")
    if target is None:
        target = os.environ.get("TILENPU_TARGET") or None
    return Device(None if target is None else target_named(target), bool(check))
