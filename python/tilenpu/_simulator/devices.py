"""Devices: which chip a launch runs on, and how closely it is watched."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tilenpu._simulator import faults
from tilenpu._simulator.node.actors import current_actor
from tilenpu._support.environment import setting
from tilenpu._support.errors import DeviceError, Error
from tilenpu._targets import DEFAULT_TARGET, Target, TargetLike

if TYPE_CHECKING:
    from tilenpu._profile.profile import Profile
    from tilenpu._simulator.l2 import L2

LIBRARIES = ("builtin", "vendor")
_CHECKS: dict[str, bool | str] = {"1": True, "all": "all"}
_TRAPS: dict[str, bool | str] = {"": False, "0": False, "1": True, "nan": "nan"}


@dataclass(frozen=True)
class Launch:
    """A launch that has finished."""

    name: str
    grid: tuple[int, int, int]
    blocks: int
    """Fewer than the grid has programs, if the kernel loops over them."""
    _profile: Profile | None = field(default=None, repr=False, compare=False)
    program: Any = field(default=None, repr=False, compare=False)
    """The `tilenpu.Program` that ran, with its IR and its remarks."""

    @property
    def cycles(self) -> int:
        """An estimate of the time from the first instruction on any core to the last."""
        return self._timed().cycles

    @property
    def microseconds(self) -> float:
        """An estimate of what a profiler on the chip would show: `cycles`, and the launch cost."""
        return self._timed().microseconds

    def report(self) -> str:
        """The estimated time, what limits it, each pipe's use, and the costliest source lines."""
        from tilenpu._profile.report import report

        return report(self._timed())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace for Perfetto, with a track for each pipe and an arrow for each flag."""
        from tilenpu._profile.perfetto import perfetto_trace

        Path(path).write_text(perfetto_trace([self._timed()]))

    def _timed(self) -> Profile:
        if self._profile is None:
            advice = "launch it in tilenpu.device(timing=True), or set TILENPU_TIMING=1"
            raise Error(f"the launch of '{self.name}' was not timed; {advice}")
        return self._profile


class Stopwatch:
    """While it lives, every launch in the process is timed, and added to it.

    One that a rank of a node has started takes only the launches of that rank.
    """

    running: ClassVar[weakref.WeakSet[Stopwatch]] = weakref.WeakSet()
    _lock = threading.Lock()

    def __init__(self) -> None:
        self.launches = 0
        self.microseconds = 0.0
        self._member = getattr(current_actor(), "member", None)
        with self._lock:
            self.running.add(self)

    def add(self, profile: Profile) -> None:
        self.launches += 1
        self.microseconds += profile.microseconds

    @classmethod
    def add_to_all(cls, profile: Profile) -> None:
        member = getattr(current_actor(), "member", None)
        with cls._lock:
            for stopwatch in cls.running:
                if stopwatch._member in (None, member):
                    stopwatch.add(profile)


os.register_at_fork(
    before=Stopwatch._lock.acquire,
    after_in_parent=Stopwatch._lock.release,
    after_in_child=Stopwatch._lock.release,
)


@dataclass
class Device:
    chosen: Target | None
    """None runs each program on the chip that it was compiled for."""
    check: bool | str
    timing: bool
    launches: list[Launch] = field(default_factory=list)
    library: str = "builtin"
    trap: bool | str = False
    faults: list[DeviceError] = field(default_factory=list)
    """With `check="all"`, the distinct ones of its launches."""
    _l2: dict[Target, L2] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def target(self) -> Target:
        """The chip to compile for."""
        return self.chosen or DEFAULT_TARGET

    def save_faults(self, path: str | os.PathLike[str]) -> None:
        """Writes them as JUnit if the path ends in .xml, or as SARIF if in .sarif."""
        from tilenpu._simulator.fault_reports import save_report

        save_report(path, self.faults)

    def _l2_of(self, target: Target) -> L2:
        from tilenpu._simulator.l2 import L2

        return self._l2.get(target) or self._l2.setdefault(target, L2(target))


_current: ContextVar[Device | None] = ContextVar("tilenpu.device", default=None)
_shared_l2: list[dict[Target, L2]] = []


@contextmanager
def device(
    target: TargetLike | None = None,
    check: bool | str = False,
    timing: bool = False,
    library: str | None = None,
    trap: bool | str | None = None,
) -> Iterator[Device]:
    """Runs this thread's launches on `target`, and lists them in `.launches`.

    With `check`, a race, a use of uninitialised data, a misaligned operand or a misused flag
    raises DeviceError; with "all", it is listed in `.faults` and the launch goes on if it can.
    With `timing`, each launch has an estimate of its time on the chip, and
    finds in L2 what the launches before it left there.
    `library` says what executes the ops: "builtin", or "vendor" for the vendor's device library.
    With `trap`, a Triton kernel that stores a NaN or an infinity raises DeviceError at the op that
    made it; with "nan", only for a NaN. By default these two are as in the enclosing block, or as
    TILENPU_LIBRARY and TILENPU_TRAP say.
    """
    if trap not in (None, *_TRAPS.values()):
        raise Error(f"trap must be True, False or 'nan', not {trap!r}")
    entered = _open(target, check, timing, library or current_library())
    entered.trap = current_trap() if trap is None else trap
    with using(entered):
        yield entered


@contextmanager
def using(entered: Device) -> Iterator[None]:
    token = _current.set(entered)
    try:
        yield
    finally:
        _current.reset(token)


def current_device() -> Device:
    """That of the innermost `device` block, or else the one that the environment describes."""
    if entered := _current.get():
        return entered
    implied = _open(
        None,
        _CHECKS.get(setting(b"TILENPU_CHECK"), False),
        setting(b"TILENPU_TIMING") == "1",
        current_library(),
    )
    implied.faults = faults.of_process
    if _shared_l2:
        implied._l2 = _shared_l2[-1]
    return implied


@contextmanager
def shared_l2() -> Iterator[None]:
    """Launches outside any `device` block share one L2, where else each would find it empty."""
    _shared_l2.append({})
    try:
        yield
    finally:
        _shared_l2.pop()


def empty_l2() -> None:
    current_device()._l2.clear()


@contextmanager
def spare_l2() -> Iterator[None]:
    """Launches inside find L2 empty, and leave the device's own as it was."""
    caches = current_device()._l2
    own = caches.copy()
    caches.clear()
    try:
        yield
    finally:
        caches.clear()
        caches.update(own)


def current_library() -> str:
    entered = _current.get()
    return entered.library if entered else setting(b"TILENPU_LIBRARY") or "builtin"


def current_trap() -> bool | str:
    if entered := _current.get():
        return entered.trap
    if (word := setting(b"TILENPU_TRAP")) not in _TRAPS:
        raise Error(f"TILENPU_TRAP must be 1 or nan, not {word!r}")
    return _TRAPS[word]


def current_target() -> Target:
    """`current_device().target`, which Triton asks for at each launch, with one look-up at most."""
    return (_current.get() or _open(None, False, False)).target


def _open(
    target: TargetLike | None, check: bool | str, timing: bool, library: str = "builtin"
) -> Device:
    if library not in LIBRARIES:
        raise Error(f"there is no library {library!r}: choose 'builtin' or 'vendor'")
    if target is None:
        target = setting(b"TILENPU_TARGET") or None
    return Device(
        None if target is None else Target.of(target),
        check if check == "all" else bool(check),
        bool(timing),
        library=library,
    )
