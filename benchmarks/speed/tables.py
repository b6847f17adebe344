"""The sections of the benchmark. Each prints a Markdown table, a row at a time."""

import math
import statistics
from collections.abc import Iterable

from .. import markdown
from . import measures
from .measures import MACHINES
from .workloads import WORKLOADS


def launches(names: list[str], rows: int) -> None:
    """Milliseconds for a warm launch"""
    markdown.heading(
        "Kernel", "Interpreter", "Eager PyTorch", *(machine.label for machine in MACHINES)
    )
    table = []
    for name, interpreted in zip(names, measures.interpreter_times(names, rows), strict=True):
        workload = WORKLOADS[name](rows)
        eager = measures.least_time(workload.eager)
        table.append([interpreted, eager, *(measures.launch_time(workload, m) for m in MACHINES)])
        markdown.row(_title(name), *(f"{seconds * 1e3:,.1f}" for seconds in table[-1]))
    means = _geometric_means(table)
    markdown.row(
        "Times faster than the interpreter", *(f"{means[0] / mean:,.0f}" for mean in means)
    )


def overheads(names: list[str], rows: int) -> None:
    """Times a plain launch"""
    modes = ("check", "timing")
    markdown.heading(
        "Kernel", *(f"{machine.label}, {mode}" for mode in modes for machine in MACHINES)
    )
    table = []
    for name in names:
        workload = WORKLOADS[name](rows)
        plain = [measures.launch_time(workload, machine) for machine in MACHINES]
        table.append(
            [
                measures.launch_time(workload, machine, **{mode: True}) / seconds
                for mode in modes
                for machine, seconds in zip(MACHINES, plain, strict=True)
            ]
        )
        markdown.row(_title(name), *(f"{ratio:.1f}" for ratio in table[-1]))
    markdown.row("Geometric mean", *(f"{mean:.1f}" for mean in _geometric_means(table)))


def latency(names: list[str], rows: int) -> None:
    """Microseconds for a warm launch of one block"""
    markdown.heading("Device", *(machine.label for machine in MACHINES))
    for label, watching in {
        "plain": {},
        "check": {"check": True},
        "timing": {"timing": True},
    }.items():
        times = (measures.warm_launch_time(machine, **watching) for machine in MACHINES)
        markdown.row(label, *(f"{seconds * 1e6:.0f}" for seconds in times))


def scaling(names: list[str], rows: int) -> None:
    """The first kernel on the 910B, with ten times the blocks"""
    markdown.heading(
        "Blocks", "Arguments, MiB", "Plain, ms", "Checked, ms", "Plain, MiB", "Checked, MiB"
    )
    for size in (rows, 10 * rows):
        workload = WORKLOADS[names[0]](size)
        arguments = sum(getattr(argument, "nbytes", 0) for argument in workload.args)
        times = [measures.launch_time(workload, MACHINES[0], check=on) for on in (False, True)]
        peaks = [measures.peak_memory(names[0], size, check=on) for on in (False, True)]
        markdown.row(
            f"{math.prod(workload.grid):,}",
            f"{arguments / 2**20:,.0f}",
            *(f"{seconds * 1e3:,.1f}" for seconds in times),
            *(f"{peak / 2**20:,.1f}" for peak in peaks),
        )


SECTIONS = {section.__name__: section for section in (launches, overheads, latency, scaling)}


def _title(name: str) -> str:
    return WORKLOADS[name].__doc__ or name


def _geometric_means(table: Iterable[list[float]]) -> list[float]:
    return [statistics.geometric_mean(column) for column in zip(*table, strict=True)]
