"""Checks the arguments of a launch, and turns them into words and regions of memory.

A kernel's code asks for its arguments by word. A scalar is one word. An array is a region, and a
word for each dynamic size and then for each dynamic stride of its type.
"""

from __future__ import annotations

import functools
import itertools
import math
import numbers
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilenpu._hivm.abi import SUPPLIED, Parameter, Signature
from tilenpu._ir.dtypes import NAMES, dtype_of
from tilenpu._native import RegionKind
from tilenpu._simulator.memory import (
    Region,
    array_behind,
    is_pointer,
    is_tensor,
    region_of,
    region_of_pointer,
    region_of_tensor,
)
from tilenpu._support import limits
from tilenpu_dialects.hacc import ArgType

_FLOATS = {element for element, name in NAMES.items() if "float" in name}
_LARGEST_F32 = float(np.finfo(np.float32).max)
_BOOLS = ("bool", "int1")
ANY_ELEMENT = "any"
"""The element of an array that the kernel takes as bytes."""
# For each element type, the names that NumPy, torch and Triton have for what it accepts. Integers
# in the IR have no sign.
_DTYPES: dict[str, tuple[str, ...]] = {
    "f16": ("float16", "fp16"),
    "bf16": ("bfloat16", "bf16"),
    "f32": ("float32", "fp32"),
    "f64": ("float64", "fp64"),
    "f8E4M3FN": ("float8_e4m3fn", "fp8e4nv"),
    "f8E5M2": ("float8_e5m2", "fp8e5"),
    "f8E4M3FNUZ": ("float8_e4m3fnuz", "fp8e4b8"),
    "f8E5M2FNUZ": ("float8_e5m2fnuz", "fp8e5b16"),
    "i1": (*_BOOLS, "int8", "uint8"),
    "i8": ("int8", "uint8", *_BOOLS, "fp8e4b15"),  # MLIR has no type for the last.
    "ui8": ("uint8", *_BOOLS),
    "index": ("int64",),
    **{f"i{bits}": (f"int{bits}", f"uint{bits}") for bits in (16, 32, 64)},
    **{f"ui{bits}": (f"uint{bits}",) for bits in (16, 32, 64)},
}


@dataclass(slots=True)
class Bound:
    words: list[int]
    regions: list[Region]
    owners: list[Any]
    """Keeps the memory of the regions alive."""
    unwritten: dict[int, int] = field(default_factory=dict)
    """By region, the address of its shadow if the checker is to have one."""


_Step = Callable[[Bound, Sequence[Any], int], None]
"""Binds one parameter, given the arguments and the number of blocks."""


def normalize_grid(grid: int | Sequence[int]) -> tuple[int, int, int]:
    # What Triton passes, without the cost of the general case.
    if type(grid) is tuple and len(grid) == 3:
        x, y, z = grid
        are_positive = type(x) is type(y) is type(z) is int and x > 0 and y > 0 and z > 0
        if are_positive and x * y * z <= limits.GRID_PROGRAMS:
            return x, y, z
    try:
        sizes = [operator.index(size) for size in (grid if isinstance(grid, Sequence) else [grid])]
    except TypeError:
        raise TypeError(f"the grid must be one to three integers, not {grid!r}") from None
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise ValueError(f"the grid must be one to three sizes, none negative, not {grid!r}")
    if max(*sizes, math.prod(sizes)) > limits.GRID_PROGRAMS:
        raise ValueError(f"the grid {grid!r} has more than {limits.GRID_PROGRAMS} programs")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


class Binder:
    """Binds arguments to one signature. All that it can work out ahead of a launch, it does."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        given = [parameter for parameter in signature.parameters if parameter.supplied is None]
        self._may_end_in_grid = len(given) >= 3 and all(
            last.element == "i32" and not last.is_array and last.name is None for last in given[-3:]
        )
        # The vendor's convention always ends in the grid. A kernel written by hand may, or not.
        follows_vendor = len(signature.parameters) - len(given) == len(SUPPLIED)
        self.parameters = given[:-3] if self._may_end_in_grid and follows_vendor else given
        self._given = len(given)
        positions = itertools.count()
        self._steps = [
            self._supplier(parameter)
            if parameter.supplied is not None
            else _binder(parameter, next(positions))
            for parameter in signature.parameters
        ]

    def bind(self, args: Sequence[Any], grid: tuple[int, int, int], blocks: int) -> Bound:
        if self._may_end_in_grid and len(args) == self._given - 3:
            args = (*args, *grid)
        elif len(args) != len(self.parameters):
            count = len(self.parameters)
            raise TypeError(
                f"'{self._signature.name}' takes {count} argument{'s' * (count != 1)}"
                f" ({', '.join(map(_describe, self.parameters))}), but got {len(args)}"
            )
        bound = Bound([], [], [])
        for step in self._steps:
            step(bound, args, blocks)
        return bound

    def _supplier(self, parameter: Parameter) -> _Step:
        def supply(bound: Bound, args: Sequence[Any], blocks: int) -> None:
            self._supply(bound, parameter, blocks)

        is_workspace = parameter.supplied is ArgType.WORKSPACE
        size = self._signature.workspace_bytes if is_workspace else self._signature.lock_words
        if size and parameter.is_array:
            return supply
        empty = Bound([], [], [])
        supply(empty, (), 0)

        def supply_empty(bound: Bound, args: Sequence[Any], blocks: int) -> None:
            bound.words += empty.words
            bound.regions += empty.regions

        return supply_empty

    def _supply(self, bound: Bound, parameter: Parameter, blocks: int) -> None:
        signature = self._signature
        if parameter.shape is None:
            bound.words.append(0)
            return
        memory: np.ndarray[Any, Any]
        if parameter.supplied is ArgType.WORKSPACE:
            name, kind = "the workspace", RegionKind.WORKSPACE
            memory = _allocate(name, signature.workspace_bytes * blocks)
        else:
            name, kind = "the lock buffer", RegionKind.ARRAY
            memory = _allocate(name, signature.lock_words * 8).view(np.int64)
            if signature.lock_value:
                memory.fill(signature.lock_value)
        bound.owners.append(memory)
        pointer = memory.ctypes.data if memory.size else 0
        bound.regions.append(Region(name, pointer, 0, memory.nbytes, kind))
        bound.words += [memory.nbytes] * parameter.shape.count(None)
        bound.words += [1] * parameter.strides.count(None)


def _allocate(name: str, size: int) -> np.ndarray[Any, Any]:
    if size > limits.WORKSPACE_BYTES:
        limit = limits.in_gib(limits.WORKSPACE_BYTES)
        raise ValueError(f"{name} would take {size} bytes, which is above the limit of {limit}")
    try:
        return np.zeros(size, np.uint8)
    except MemoryError:
        raise ValueError(f"{name} of {size} bytes does not fit in the host's memory") from None


def _binder(parameter: Parameter, position: int) -> _Step:
    """Each step takes the usual argument at once, and leaves the rest to the general case."""
    element = parameter.element
    name = f"argument {repr(parameter.name) if parameter.name else position}"
    is_flat = parameter.shape == (None,) and parameter.strides in ((), (1,))
    limit = 0 if parameter.is_array or element in _FLOATS else 1 << _bits_in(element) - 1
    accepted: set[tuple[type, Any]] = set()

    def bind_array(bound: Bound, args: Sequence[Any], blocks: int) -> None:
        value = args[position]
        kind = type(value), getattr(value, "dtype", None)
        if accepted and is_tensor(value) and kind in accepted:
            bound.regions.append(region_of_tensor(value, name))
            bound.words.append(value.numel())
            return
        _bind_array(bound, parameter, value, name)
        if is_flat and is_tensor(value):
            accepted.add(kind)

    def bind_scalar(bound: Bound, args: Sequence[Any], blocks: int) -> None:
        value = args[position]
        if type(value) is not int or not -limit <= value < limit:
            value = _scalar_bits(element, value, name)
        bound.words.append(value)

    return bind_array if parameter.is_array else bind_scalar


def _bits_in(integer: str) -> int:
    return 64 if integer == "index" else int(integer.lstrip("sui"))


def _describe(parameter: Parameter) -> str:
    type = f"{parameter.element} array" if parameter.is_array else parameter.element
    return f"{parameter.name}: {type}" if parameter.name else type


def _scalar_bits(element: str, value: Any, name: str) -> int:
    if element == "f32" and type(value) is float and abs(value) <= _LARGEST_F32:
        return int.from_bytes(struct.pack("<f", value), "little", signed=True)
    if element in _FLOATS:
        is_bf16 = isinstance(value, np.generic) and value.dtype.name == "bfloat16"
        if not (isinstance(value, numbers.Real | np.bool_) or is_bf16):
            raise TypeError(f"{name} must be a number ({element}), not {type(value).__name__}")
        with np.errstate(over="ignore"):
            rounded = np.array(float(value)).astype(dtype_of(element))
        return int.from_bytes(rounded.tobytes(), "little", signed=True)
    if not isinstance(value, int | np.integer | np.bool_):
        raise TypeError(f"{name} must be an integer ({element}), not {type(value).__name__}")
    bits = _bits_in(element)
    number = int(value)
    if not -(1 << bits - 1) <= number < 1 << bits:
        raise ValueError(f"{name} is {number}, which does not fit in {element}")
    return number - (1 << 64) if number >= 1 << 63 else number


def _bind_array(bound: Bound, parameter: Parameter, value: Any, name: str) -> None:
    assert parameter.shape is not None
    if value is None or type(value) is int:
        if not 0 <= (address := value or 0) < 1 << 63:
            raise ValueError(f"{name} is {value}, which is not an address")
        bound.regions.append(Region(name, address, 0, 0, RegionKind.ADDRESS))
        bound.words += [0] * (parameter.shape + parameter.strides).count(None)
        return
    is_array = isinstance(value, np.ndarray) or is_tensor(value)
    if not (is_array or is_pointer(value)):
        wanted = f"an array of {parameter.element}"
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
    dtype = _name_of(value.dtype)
    if parameter.element != ANY_ELEMENT and dtype not in (accepted := _DTYPES[parameter.element]):
        raise TypeError(f"{name} must have the dtype {accepted[0]}, not {dtype}")
    array = value if is_array else array_behind(value)
    if isinstance(array, np.ndarray) and not array.flags.aligned:
        raise ValueError(f"{name} has elements that are not aligned to their size; copy it")
    bound.regions.append(region_of(value, name) if is_array else region_of_pointer(value, name))
    if array is None:
        bound.words += [0] * (parameter.shape + parameter.strides).count(None)
    else:
        bound.words += _layout_words(parameter, array, name)


@functools.lru_cache(typed=True)
def _name_of(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]


def _layout_words(parameter: Parameter, array: Any, name: str) -> list[int]:
    """The dynamic sizes and strides of the parameter's type.

    `memref<?xT>` is a pointer, as in Triton: the kernel is told any strides in other arguments.
    Any other type says where the elements are, and the array must agree.
    """
    shape, strides = parameter.shape or (), parameter.strides
    if shape == (None,) and strides in ((), (1,)):
        return [math.prod(array.shape)]
    if isinstance(array, np.ndarray):
        steps = [step // array.itemsize for step in array.strides]
        is_contiguous = array.flags.c_contiguous
    else:
        steps, is_contiguous = array.stride(), array.is_contiguous()
    if not is_contiguous:
        _require_strides(parameter, array.shape, steps, name)
    if None not in shape and None not in strides:
        return []
    if shape == (None,) and None not in strides:
        return [math.prod(array.shape)]
    if len(shape) != array.ndim:
        raise ValueError(f"{name} must have {len(shape)} dimensions, not {array.ndim}")
    actual = [*array.shape, *steps]
    return [actual[i] for i, static in enumerate(shape + strides) if static is None]


def _require_strides(
    parameter: Parameter, sizes: Sequence[int], steps: Sequence[int], name: str
) -> None:
    wanted = parameter.strides
    if len(wanted) == len(steps) and all(
        size == 1 or stride in (None, step)
        for size, stride, step in zip(sizes, wanted, steps, strict=True)
    ):
        return
    listed = ", ".join("?" if stride is None else str(stride) for stride in wanted)
    layout = f"have the strides [{listed}]" if wanted else "be contiguous"
    raise ValueError(f"{name} must {layout}, as its type says, but has the strides {list(steps)}")
