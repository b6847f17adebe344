"""One launch as plain data, so that any process can run it on its own copy of the arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilenpu._runtime.program import Program
from tilenpu._runtime.snapshots import Storages, View
from tilenpu._simulator import device
from tilenpu._support.errors import DeviceError


@dataclass(frozen=True)
class Job:
    program: bytes
    target: str
    grid: tuple[int, int, int]
    args: tuple[Any, ...]
    """Scalars and Views."""
    storages: Storages


@dataclass(frozen=True)
class Outcome:
    microseconds: float
    changed: Storages


def run(job: Job) -> Outcome | str:
    """Launches with the checker and the timing model. A fault comes back as its report."""
    memory = {start: bytearray(data) for start, data in job.storages.items()}
    args = [arg.over(memory[arg.storage]) if isinstance(arg, View) else arg for arg in job.args]
    try:
        with device(job.target, check=True, timing=True):
            launch = Program.from_bytes(job.program).launch(job.grid, *args)
    except DeviceError as fault:
        return str(fault)
    changed = {start: bytes(data) for start, data in memory.items() if data != job.storages[start]}
    return Outcome(launch.microseconds, changed)
