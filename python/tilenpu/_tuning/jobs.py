"""One launch as plain data, so that any process can run it on its own copy of the arrays."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bf16 and fp8)
import numpy as np

from tilenpu._errors import DeviceError
from tilenpu._program import Program
from tilenpu._simulator import device
from tilenpu._simulator.memory import is_tensor, region_of

Array: TypeAlias = np.ndarray[Any, Any]
Storages: TypeAlias = dict[int, bytes]
"""The bytes behind arrays, by their address in the caller's process."""


@dataclass(frozen=True)
class View:
    """An array, as a place in a storage. Arrays that overlap go on overlapping in a copy."""

    storage: int
    offset: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def over(self, data: bytes | bytearray) -> Array:
        return np.ndarray(self.shape, self.dtype, data, self.offset, self.strides)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def capture(array: Any, storages: Storages) -> View:
    """Adds the array's storage to `storages`, unless it is there."""
    region = region_of(array, "an argument")
    start = region.pointer + region.begin
    if start not in storages:
        storages[start] = ctypes.string_at(start, region.end - region.begin)
    dtype = str(array.dtype).removeprefix("torch.")
    strides = (
        tuple(stride * array.element_size() for stride in array.stride())
        if is_tensor(array)
        else array.strides
    )
    return View(start, -region.begin, dtype, tuple(array.shape), strides)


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
