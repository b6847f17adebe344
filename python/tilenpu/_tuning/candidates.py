"""Turns a configuration of a Triton kernel into a job, and judges the values that it gave."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from triton.errors import TritonError

from tilenpu._adapters.triton.launcher import launches_diverted
from tilenpu._runtime.snapshots import Array, Storages, View, capture, capture_arguments, is_array
from tilenpu._simulator import device
from tilenpu._support.errors import CompileError
from tilenpu._tuning.jobs import Job, Outcome

# By the bytes of a float. Tile sizes change the order of sums, and so their rounding.
_TOLERANCES = {1: 0.25, 2: 2e-2, 4: 1e-4, 8: 1e-9}


class Problem:
    """A kernel with its grid and arguments, which are read once and never written."""

    def __init__(self, kernel: Any, grid: Any, args: Sequence[Any], target: str) -> None:
        self._kernel, self._grid, self._args, self._target = kernel, grid, args, target
        self._storages: Storages = {}
        self._views = capture_arguments(args, self._storages)

    @property
    def identity(self) -> str:
        """The same for the same source, chip, scalars, shapes and types, in any process."""
        function = self._kernel
        while not hasattr(function, "cache_key"):  # inside `triton.heuristics`
            function = function.fn
        args = [
            (view.dtype, view.shape, view.strides) if (view := self._views.get(position)) else arg
            for position, arg in enumerate(self._args)
        ]
        digest = hashlib.sha256(repr((function.src, args)).encode()).hexdigest()
        return f"{function.__name__}-{self._target}-{digest[:16]}"

    def job(self, config: Mapping[str, Any]) -> Job | str:
        """Compiles a candidate. If that fails, gives the reason."""
        try:
            with device(self._target), launches_diverted() as launches:
                self._kernel[self._grid](*self._args, **config)
        except (CompileError, TritonError) as error:
            return str(error)
        if len(launches) != 1:
            raise TypeError("tune takes a `triton.jit` kernel, without `triton.autotune`")
        [(program, grid, args)] = launches
        places = (capture(arg, self._storages) if is_array(arg) else arg for arg in args)
        return Job(program.to_bytes(), self._target, grid, tuple(places), self._storages)

    def results(self, outcome: Outcome) -> dict[int, Array]:
        """The array arguments after a launch, by position."""
        memory = self._storages | outcome.changed
        return {position: view.over(memory[view.storage]) for position, view in self._views.items()}

    def as_results(self, expected: Mapping[int, Any]) -> dict[int, Array]:
        results = {}
        for position, array in expected.items():
            if position not in self._views or not is_array(array):
                raise ValueError(f"expected[{position!r}] must be an array, as that argument must")
            storages: Storages = {}
            view: View = capture(array, storages)
            if view.shape != (shape := self._views[position].shape):
                raise ValueError(f"expected[{position}] has the shape {view.shape}, not {shape}")
            results[position] = view.over(storages[view.storage])
        return results


def difference(
    results: Mapping[int, Array], expected: Mapping[int, Array], tolerance: float | None
) -> str | None:
    """Describes the first argument that has wrong values."""
    for position, want in expected.items():
        got = results[position]
        if got.dtype.kind in "biu":
            wrong = got != want
        else:
            limit = _TOLERANCES[got.itemsize] if tolerance is None else tolerance
            wrong = ~np.isclose(got.astype(float), want.astype(float), limit, limit, equal_nan=True)
        if wrong.any():
            first = tuple(map(int, np.argwhere(wrong)[0]))
            return (
                f"wrong values: {wrong.sum()} of {wrong.size} in argument {position}; "
                f"at {first} there is {got[first]}, not {want[first]}"
            )
    return None
