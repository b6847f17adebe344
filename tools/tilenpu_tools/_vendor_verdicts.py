"""`--compiler=vendor`: what Huawei's compiler makes of each kernel that a script launches."""

import io
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilenpu._adapters.triton.launcher import Launcher
from tilenpu._adapters.triton.vendor.toolchain import Toolchain
from tilenpu._debugger.recording import Call
from tilenpu._runtime.program import KernelProgram, Program, load
from tilenpu._simulator import Stopwatch, current_target, device, memory
from tilenpu._simulator.faults import add_distinct
from tilenpu._support.errors import CompileError, DeviceError, Error
from tilenpu._tuning.values import Values, difference

_TOLERANCE = 1e-2
_LEAST_PATIENCE, _MOST_SLOWER = 10, 200
"""In CPU seconds, and as a multiple of ours. The vendor's code for a spin lock may never end."""
_MOST_LAUNCHES = 4
"""That are compared for one kernel, each with another grid or other integers."""


class _Run(NamedTuple):
    values: Values | None
    microseconds: float | None
    faults: list[DeviceError]


@dataclass
class _Verdict:
    """On one compiled kernel. The times are those of its first launch."""

    name: str
    theirs: Program | None = None
    refusal: str | None = None
    obstacle: Error | None = None
    """Why the simulator cannot run what the vendor compiled."""
    wrong: str | None = None
    is_compared: bool = False
    faults: list[DeviceError] = field(default_factory=list)
    our_kinds: set[str] = field(default_factory=set)
    times: tuple[float | None, float | None] = (None, None)
    launches: set[tuple[object, ...]] = field(default_factory=set)

    @property
    def is_bad(self) -> bool:
        return bool(self.refusal or self.wrong or self.faults)

    def row(self) -> list[str]:
        kinds = dict.fromkeys(fault.kind for fault in self.faults)
        found = ", ".join(kind + " (ours too)" * (kind in self.our_kinds) for kind in kinds)
        return [
            self.name,
            "no" if self.refusal else "yes",
            "wrong" if self.wrong else "right" if self.is_compared else "-",
            found or ("clean" if self.is_compared else "-"),
            *("-" if each is None else f"{each:.2f}" for each in self.times),
        ]

    def details(self) -> list[str]:
        obstacle = self.obstacle and f"the simulator cannot run it: {self.obstacle}"
        return [str(each) for each in (self.refusal, obstacle, self.wrong, *self.faults) if each]


class _Comparison:
    def __init__(self) -> None:
        self.verdicts: dict[str, _Verdict] = {}
        self._toolchain = Toolchain()

    def before_launch(
        self, source: Any, metadata: Any, ours: Program, grid: tuple[int, int, int], args: list[Any]
    ) -> None:
        if Stopwatch.running or 0 in grid or not hasattr(source, "fn"):  # the script times itself
            return
        assert isinstance(ours, KernelProgram)
        if metadata.hash not in self.verdicts:
            self.verdicts[metadata.hash] = self._compile(source, metadata)
        verdict = self.verdicts[metadata.hash]
        launch = (grid, *(arg for arg in args if isinstance(arg, int)))
        if launch not in verdict.launches and len(verdict.launches) < _MOST_LAUNCHES:
            _compare(verdict, Call(ours, grid, args))
            verdict.launches.add(launch)

    def _compile(self, source: Any, metadata: Any) -> _Verdict:
        earlier = sum(each.name.split()[0] == metadata.name for each in self.verdicts.values())
        verdict = _Verdict(f"{metadata.name} #{earlier + 1}" if earlier else metadata.name)
        try:
            hivm = self._toolchain.compile(source, current_target(), metadata.multibuffer)
        except CompileError as error:
            verdict.refusal = error.message
            return verdict
        try:
            verdict.theirs = load(hivm)
        except CompileError as error:
            verdict.obstacle = error
        return verdict


def _compare(verdict: _Verdict, call: Call) -> None:
    start = time.process_time()
    ours, theirs = _run(call.program, call), _Run(None, None, [])
    patience = _LEAST_PATIENCE + _MOST_SLOWER * (time.process_time() - start)
    try:
        with _limited_to(patience):
            theirs = _run(verdict.theirs, call) if verdict.theirs else theirs
    except TimeoutError:
        verdict.theirs, verdict.wrong = None, f"it has not ended after {patience:.0f} CPU seconds"
    except Error as error:
        verdict.theirs, verdict.obstacle = None, error
    if not verdict.launches:
        verdict.times = theirs.microseconds, ours.microseconds
    add_distinct(verdict.faults, theirs.faults)
    verdict.our_kinds.update(fault.kind for fault in ours.faults)
    if theirs.values is not None and ours.values is not None:
        verdict.is_compared = True
        verdict.wrong = verdict.wrong or difference(theirs.values, ours.values, _TOLERANCE)


@contextmanager
def _limited_to(seconds: float) -> Iterator[None]:
    """A launch looks for signals, which only the main thread can be given."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise TimeoutError

    handler = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def _run(program: Program, call: Call) -> _Run:
    """On a device of its own. Memory is put back, for the script's own launch."""
    with (
        memory.restored(call.regions),
        device(current_target(), check="all", timing=True) as own,
        redirect_stdout(io.StringIO()),
    ):
        try:
            launch = program.launch(call.grid, *call.args)
        except DeviceError:
            return _Run(None, None, own.faults)
        values = {name: array.copy() for name, array in call.storages}
        return _Run(values, launch.microseconds, own.faults)


@contextmanager
def comparing() -> Iterator[None]:
    """Prints the table, and exits with status 1 if it has bad news."""
    comparison = _Comparison()
    Launcher.before_launch = comparison.before_launch
    try:
        yield
    finally:
        Launcher.before_launch = None
        if verdicts := list(comparison.verdicts.values()):
            _print(verdicts)
    if not verdicts:
        raise Error("there is nothing to compare: the script launched no Triton kernel")
    if any(verdict.is_bad for verdict in verdicts):
        sys.exit(1)


def _print(verdicts: list[_Verdict]) -> None:
    heading = ["Kernel", "Compiles", "Result", "Checker", "Vendor, us", "tilenpu, us"]
    rows = [heading, *(verdict.row() for verdict in verdicts)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\nThe vendor's compiler, on the simulator. All times are estimates.\n")
    for row in rows:
        print("  ".join(map(format, row, map("{}{}".format, "<<<<>>", widths))))
    for verdict in verdicts:
        for detail in verdict.details():
            print(f"\n{verdict.name}: {detail}")
