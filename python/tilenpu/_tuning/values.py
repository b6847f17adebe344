"""The values that a candidate gave, and how they differ from the right ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tilenpu._runtime.snapshots import Array, Storages, capture, is_array
from tilenpu._simulator import memory

Values: TypeAlias = dict[str, Array]
"""By what a message calls them, such as "argument 1" or "result 0"."""

# By the bytes of a float. Tile sizes change the order of sums, and so their rounding.
_TOLERANCES = {1: 0.25, 2: 2e-2, 4: 1e-4, 8: 1e-9}


@dataclass(frozen=True)
class Measurement:
    microseconds: float
    values: Values


def copy_of(array: Any) -> Array:
    storages: Storages = {}
    view = capture(array, storages)
    return view.over(storages[view.storage])


def _arrays_among(args: Sequence[Any]) -> dict[str, Any]:
    arrays = (memory.array_behind(arg) for arg in args)
    return {f"argument {i}": array for i, array in enumerate(arrays) if array is not None}


def values_in(args: Sequence[Any]) -> Values:
    return {name: copy_of(array) for name, array in _arrays_among(args).items()}


def values_after(call: Callable[[], Any], args: Sequence[Any]) -> Values:
    """What the call returns and leaves in the arguments, which are then put back as they were."""
    regions = [memory.region_of(array, name) for name, array in _arrays_among(args).items()]
    with memory.restored(regions):
        results = {f"result {i}": each for i, each in enumerate(_leaves(call()))}
        return values_in(args) | results


def _leaves(result: Any) -> Iterator[Array]:
    if isinstance(result, Mapping | tuple | list):
        for each in result.values() if isinstance(result, Mapping) else result:
            yield from _leaves(each)
    elif is_array(result):
        yield copy_of(result)
    elif isinstance(result, int | float | np.generic):
        yield np.asarray(result)


def expected_values(args: Sequence[Any], expected: Mapping[int, Any]) -> Values:
    given, values = _arrays_among(args), {}
    for position, array in expected.items():
        if (name := f"argument {position!r}") not in given or not is_array(array):
            raise ValueError(f"expected[{position!r}] must be an array, as that argument must")
        if (shape := tuple(array.shape)) != (wanted := tuple(given[name].shape)):
            raise ValueError(f"expected[{position}] has the shape {shape}, not {wanted}")
        values[name] = copy_of(array)
    return values


def reference_values(args: Sequence[Any], reference: Callable[..., Any]) -> Values:
    """What it returns, and the arguments that it changes: the others may be scratch."""
    before = values_in(args)
    values = {
        name: array
        for name, array in values_after(lambda: reference(*args), args).items()
        if name not in before or array.tobytes() != before[name].tobytes()
    }
    if not values:
        raise ValueError("the reference returns no array and changes none")
    return values


def difference(values: Values, expected: Values, tolerance: float | None) -> str | None:
    """Describes the first array that is wrong."""
    for name, want in expected.items():
        if name not in values:
            return f"wrong values: there is no {name}"
        got = values[name]
        if got.shape != want.shape:
            return f"wrong values: {name} has the shape {got.shape}, not {want.shape}"
        if got.dtype.kind in "biu":
            wrong = got != want
        else:
            limit = _TOLERANCES[got.itemsize] if tolerance is None else tolerance
            wrong = ~np.isclose(got.astype(float), want.astype(float), limit, limit, equal_nan=True)
        if wrong.any():
            first = tuple(map(int, np.argwhere(wrong)[0]))
            return (
                f"wrong values: {wrong.sum()} of {wrong.size} in {name}; "
                f"at {first} there is {got[first]}, not {want[first]}"
            )
    return None
