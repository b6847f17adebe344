"""Runs a program's HIVM and its Ascend C side by side."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tilenpu
from tilenpu._adapters.triton.launcher import launches_diverted
from tilenpu._support.errors import UnsupportedError

from ..library.judge import Form, Trial
from ..speed.workloads import Workload

TARGET = "Ascend910B1"
VERDICTS = ("same", "refused", "faulty", "differs")
"""A form is faulty if the checker reports its HIVM too."""


def rebuilt(program: tilenpu.Program, folder: str | Path) -> tilenpu.Program:
    (path := Path(folder, "kernel.asc")).write_text(program.ir("ascendc"))
    return tilenpu.compile(path, target=TARGET)


def verdict(form: Form) -> tuple[str, str]:
    """One of VERDICTS, and the details."""
    trial = Trial(form)
    with tempfile.TemporaryDirectory() as folder:
        try:
            emitted = rebuilt(trial.program, folder)
        except UnsupportedError as error:
            return "refused", error.message
        if not (difference := trial.difference_of(emitted)):
            return "same", ""
    return "faulty" if trial.checkers_report() else "differs", difference


class Figures(NamedTuple):
    """Pairs are of the HIVM and of the Ascend C. Times are the processor's, in seconds."""

    cycles: tuple[int, ...]
    launches: tuple[float, ...]
    build: float


def _seconds(run: Callable[[], object]) -> float:
    start = time.process_time() + sum(os.times()[2:4])
    run()
    return time.process_time() + sum(os.times()[2:4]) - start


def measure(workload: Workload) -> Figures:
    """The build is that of an empty cache, if the caller has emptied it."""
    with tilenpu.device(TARGET), launches_diverted(workload.kernel.fn) as launches:
        workload.launch()
    [(program, grid, args)] = launches
    programs, cycles, times = [program], [], []
    with tempfile.TemporaryDirectory() as folder:
        build = _seconds(lambda: programs.append(rebuilt(program, folder)))
        for each in programs:
            workload.out.zero_()
            with tilenpu.device(TARGET, timing=True):
                cycles.append(each.launch(grid, *args).cycles)
            workload.verify()
            with tilenpu.device(TARGET):
                times.append(min(_seconds(partial(each.launch, grid, *args)) for _ in range(3)))
    return Figures(tuple(cycles), tuple(times), build)
