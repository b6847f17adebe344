"""What a run leaves in its arrays, and whether two runs agree."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilenpu._runtime.snapshots import Array, Storages, capture_arguments

# An optimisation may round differently: by a few units in the last place, and in a long sum of
# single-precision numbers by more.
_ULPS = 4
_LEAST_TOLERANCES = {4: 1e-4, 8: 1e-9}


class Results(NamedTuple):
    changed: Storages
    returned: Sequence[Array]


class Arguments:
    """The arrays of a run, as they are before it."""

    def __init__(self, args: Sequence[Any]) -> None:
        self._storages: Storages = {}
        self._views = capture_arguments(args, self._storages)

    def results(self, returned: Sequence[Array]) -> Results:
        now = ((start, ctypes.string_at(start, len(old))) for start, old in self._storages.items())
        return Results({s: data for s, data in now if data != self._storages[s]}, returned)

    def restore(self) -> None:
        """A subprocess's writes reach us through a mapped file, or through shared memory."""
        for start in self.results(()).changed:
            ctypes.memmove(start, self._storages[start], len(self._storages[start]))

    def difference(self, got: Results, wanted: Results, tolerance: float | None) -> str | None:
        """Describes the first array in which the runs differ by more than rounding."""
        for (name, one), (_, other) in zip(self._arrays(got), self._arrays(wanted), strict=True):
            if (wrong := _wrong(one, other, tolerance)).any():
                first = tuple(map(int, np.argwhere(wrong)[0]))
                return (
                    f"{wrong.sum()} of {wrong.size} values of {name} differ: at {list(first)} "
                    f"there is {one[first]!s}, not {other[first]!s}"
                )
        return None

    def are_identical(self, got: Results, wanted: Results) -> bool:
        return self.difference(got, wanted, 0) is None

    def _arrays(self, results: Results) -> Iterator[tuple[str, Array]]:
        for position, array in enumerate(results.returned):
            yield f"result {position}", array
        memory = self._storages | results.changed
        for position, view in self._views.items():
            yield f"argument {position}", view.over(memory[view.storage])
        # A kernel may write beyond a view. Where views share a storage, its type is unknown.
        for position, view in self._views.items():
            dtypes = {each.dtype for each in self._views.values() if each.storage == view.storage}
            part = view.over(data := memory[view.storage])
            if len(dtypes) == 1 and len(data) > part.nbytes:
                whole = np.frombuffer(data, part.dtype, len(data) // part.itemsize)
                yield f"the storage of argument {position}", whole


def _wrong(got: Array, wanted: Array, tolerance: float | None) -> Array:
    if got.dtype.kind in "biu":
        return np.asarray(got != wanted)
    if tolerance is None:
        ulps = _ULPS * float(np.spacing(got.dtype.type(1)))
        tolerance = max(ulps, _LEAST_TOLERANCES.get(got.itemsize, 0))
    with np.errstate(all="ignore"):
        got, wanted = got.astype(float), wanted.astype(float)
        sizes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
        typical = np.median(sizes) if sizes.size else 0  # what cancels to near 0 errs by as much
        return np.asarray(~np.isclose(got, wanted, tolerance, tolerance * typical, equal_nan=True))
