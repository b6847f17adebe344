"""Single measurements. Times are in seconds, and are the least of a few runs."""

import re
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import loky
import torch

import tilenpu
from tilenpu._corpus import kernels

from .workloads import WORKLOADS, Workload


class Machine(NamedTuple):
    label: str
    target: str
    options: dict[str, str]


MACHINES = (
    Machine("910B", "Ascend910B1", {}),
    Machine("950", "Ascend950PR_9589", {}),
    Machine("950 SIMT", "Ascend950PR_9589", {"compile_mode": "simt_only"}),
)


def least_time(run: Callable[[], object]) -> float:
    return min(timeit.repeat(run, number=1, repeat=5))


def launch_time(workload: Workload, machine: Machine, **watching: bool) -> float:
    with tilenpu.device(machine.target, **watching):
        workload.out.zero_()
        workload.launch(**machine.options)
        workload.verify()
        return least_time(lambda: workload.launch(**machine.options))


def warm_launch_time(machine: Machine, **watching: bool) -> float:
    """The median for one block that adds 1024 elements, Triton's own dispatch included."""
    x, y, out = (torch.ones(1024) for _ in range(3))
    with tilenpu.device(machine.target, **watching):
        times = timeit.repeat(
            lambda: kernels.add[1,](x, y, out, 1024, 1024, **machine.options), number=1, repeat=500
        )
    return statistics.median(times)


def interpreter_times(names: list[str], rows: int) -> list[float]:
    """Of one run each. Triton chooses its interpreter when it is imported, so in a new process."""
    return _in_new_process({"TRITON_INTERPRET": "1"}, _interpret, names, rows)


def peak_memory(name: str, rows: int, check: bool) -> int:
    """How many bytes a launch adds to a process that has its arguments and its compiled kernel."""
    return _in_new_process({}, _peak_memory, name, rows, check)


def _in_new_process(environment: dict[str, str], function: Callable[..., Any], *args: Any) -> Any:
    with loky.ProcessPoolExecutor(1, env=environment) as process:
        return process.submit(function, *args).result()


def _interpret(names: list[str], rows: int) -> list[float]:
    workloads = (WORKLOADS[name](rows) for name in names)
    return [timeit.timeit(workload.launch, number=1) for workload in workloads]


def _peak_memory(name: str, rows: int, check: bool) -> int:
    workload = WORKLOADS[name](rows)
    workload.kernel[1,](*workload.args)
    Path("/proc/self/clear_refs").write_text("5")  # Linux then measures the peak afresh.
    before = _peak_resident_bytes()
    with tilenpu.device(check=check):
        workload.launch()
    return _peak_resident_bytes() - before


def _peak_resident_bytes() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
