"""Measures configurations of a Triton kernel, or of a host function that launches several."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeAlias

from triton.errors import TritonError

from tilenpu._adapters.triton import autotuning
from tilenpu._adapters.triton.launcher import launches_diverted
from tilenpu._runtime.snapshots import Storages, capture, capture_arguments, is_array
from tilenpu._simulator import device
from tilenpu._support.errors import CompileError, DeviceError
from tilenpu._tuning import jobs
from tilenpu._tuning.values import Measurement, values_after

Config: TypeAlias = Mapping[str, Any]

_MOST_OUTCOMES = 16
"""Kept for candidates that give the same code. Each has a copy of the arrays that changed."""


def _identity(name: str, source: object, args: Sequence[Any], target: str) -> str:
    """The same for the same source, chip, scalars, shapes and types, in any process."""
    views = capture_arguments(args, {})
    described = [
        (view.dtype, view.shape, view.strides) if (view := views.get(position)) else arg
        for position, arg in enumerate(args)
    ]
    digest = hashlib.sha256(repr((source, described)).encode()).hexdigest()
    return f"{name}-{target}-{digest[:16]}"


class KernelProblem:
    """A kernel with its grid and arguments, which are read once and never written."""

    def __init__(
        self, kernel: Any, grid: Any, args: Sequence[Any], target: str, executor: Executor
    ) -> None:
        self._kernel, self._grid, self._args, self._target = kernel, grid, args, target
        self._executor = executor
        self._storages: Storages = {}
        self._views = capture_arguments(args, self._storages)
        self._started: dict[object, Future[jobs.Outcome | str]] = {}
        self._function = kernel
        while not hasattr(self._function, "cache_key"):  # inside `triton.heuristics`
            if hasattr(self._function, "configs"):
                raise TypeError("tune takes a `triton.jit` kernel, without `triton.autotune`")
            self._function = self._function.fn
        self.identity = _identity(self._function.__name__, self._function.src, args, target)

    def measure(self, configs: Sequence[Config]) -> list[Measurement | str]:
        """For a candidate that is rejected, the reason."""
        started = list(map(self._start, configs))
        outcomes = [each if isinstance(each, str) else each.result() for each in started]
        return [each if isinstance(each, str) else self._measurement(each) for each in outcomes]

    def _start(self, config: Config) -> Future[jobs.Outcome | str] | str:
        try:
            with device(self._target), launches_diverted(self._function.fn) as launches:
                self._kernel[self._grid](*self._args, **config)
        except (CompileError, TritonError) as error:
            return str(error)
        [(program, grid, args)] = launches
        places = tuple(capture(arg, self._storages) if is_array(arg) else arg for arg in args)
        if (code := (program.ir("hivm"), grid, places)) not in self._started:
            job = jobs.Job(program.to_bytes(), self._target, grid, places, self._storages)
            self._started[code] = self._executor.submit(jobs.run, job)
            if len(self._started) > _MOST_OUTCOMES:
                del self._started[next(iter(self._started))]
        return self._started[code]

    def _measurement(self, outcome: jobs.Outcome) -> Measurement:
        memory = self._storages | outcome.changed
        views = self._views.items()
        values = {f"argument {i}": view.over(memory[view.storage]) for i, view in views}
        return Measurement(outcome.microseconds, values)


class FunctionProblem:
    """A function that takes a configuration as keywords. It runs here, on the caller's arrays."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], target: str) -> None:
        self._function, self._args, self._target = function, args, target
        name = getattr(function, "__name__", type(function).__name__)
        try:
            source = inspect.getsource(function)
        except (OSError, TypeError):
            source = repr(function)  # which is not the same in another process
        self.identity = _identity(name, source, args, target)

    def measure(self, configs: Sequence[Config]) -> list[Measurement | str]:
        return list(map(self._measure, configs))

    def _measure(self, config: Config) -> Measurement | str:
        before = autotuning.configs_measured
        try:
            measurement = self._call(config)
            # The trials of a kernel's own autotuner are not part of the function's time.
            return measurement if autotuning.configs_measured == before else self._call(config)
        except (CompileError, DeviceError, TritonError) as error:
            return str(error)

    def _call(self, config: Config) -> Measurement:
        with device(self._target, check=True, timing=True) as ours:
            values = values_after(partial(self._function, *self._args, **config), self._args)
        if not ours.launches:
            raise ValueError("the function launches no kernel, so there is nothing to time")
        return Measurement(sum(launch.microseconds for launch in ours.launches), values)
