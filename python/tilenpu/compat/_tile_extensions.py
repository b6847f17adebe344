"""The functions of Triton-Ascend's `extension` module that work on tiles, in stock Triton ops."""

import math
from typing import Any

import triton
import triton.language as tl

from tilenpu.compat._tiles import Tiles, builtin, plain

__all__ = ["cast", "extract_slice", "flip", "get_element", "insert_slice", "sort"]


@builtin
def extract_slice(
    ful: tl.tensor, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None
) -> tl.tensor:
    tiles, sizes = Tiles(_semantic), plain(sizes)
    for axis, offset, stride in _sliced_axes(ful, offsets, sizes, strides):
        steps = tiles.multiply(tiles.positions(sizes, axis), stride)
        ful = tiles.take(ful, tiles.add(steps, offset), axis)
    return ful


@builtin
def insert_slice(
    ful: tl.tensor, sub: tl.tensor, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None
) -> tl.tensor:
    tiles, sizes, shape = Tiles(_semantic), plain(sizes), plain(ful.shape)
    if plain(sub.shape) != sizes or sub.dtype != ful.dtype:
        raise ValueError(f"cannot insert a {sub.type} as a slice of sizes {sizes} of {ful.type}")
    covered = []
    for axis, offset, stride in _sliced_axes(ful, offsets, sizes, strides):
        index = tiles.subtract(tiles.positions(shape, axis), offset)
        if not _is_constant(stride, 1):
            on_step = _semantic.equal(_semantic.mod(index, stride), _semantic.to_tensor(0))
            index = _semantic.where(on_step, _semantic.floordiv(index, stride), -1)
        inside = tiles.within(index, sizes[axis])
        covered.append(inside)
        if sizes[axis] != 1:  # a single slice is broadcast
            sub = tiles.take(sub, _semantic.where(inside, index, 0), axis)
    return _semantic.where(tiles.all_of(covered, shape), sub, ful) if covered else sub


def _sliced_axes(
    tile: tl.tensor, offsets: Any, sizes: list[int], strides: Any
) -> list[tuple[int, Any, Any]]:
    """The axis, offset and stride of each axis that the slice does not take whole."""
    shape, offsets, strides = plain(tile.shape), plain(offsets), plain(strides)
    if not len(shape) == len(offsets) == len(sizes) == len(strides):
        raise ValueError(f"a slice of {tile.type} needs {len(shape)} offsets, sizes and strides")
    if not all(
        isinstance(size, int) and 0 < size <= n for size, n in zip(sizes, shape, strict=True)
    ):
        raise ValueError(f"the sizes of a slice must be constants that fit in {tile.type}")
    return [
        (axis, offsets[axis], strides[axis])
        for axis, size in enumerate(sizes)
        if size != shape[axis]
    ]


def _is_constant(value: Any, constant: int) -> bool:
    return isinstance(value, int) and value == constant


@builtin
def get_element(
    src: tl.tensor, indice: Any, _semantic: Any = None, _generator: Any = None
) -> tl.tensor:
    ones = [1] * len(src.shape)
    element = extract_slice(src, indice, ones, ones, _semantic=_semantic)
    return element.item(_semantic=_semantic, _generator=_generator)


@builtin
def flip(ptr: tl.tensor, dim: Any = -1, _semantic: Any = None) -> tl.tensor:
    tiles, shape = Tiles(_semantic), plain(ptr.shape)
    axis = _axis(dim, shape)
    return tiles.take(ptr, tiles.subtract(shape[axis] - 1, tiles.positions(shape, axis)), axis)


@builtin
def sort(
    ptr: tl.tensor,
    dim: Any = -1,
    descending: Any = False,
    _semantic: Any = None,
    _generator: Any = None,
) -> tl.tensor:
    """Stock Triton sorts powers of two, so the tile is padded with values that end up last."""
    shape = plain(ptr.shape)
    if _axis(dim, shape) != len(shape) - 1:
        raise ValueError("only the last axis can be sorted")
    low, high = _limits(ptr.dtype)
    padded_shape = [triton.next_power_of_2(size) for size in shape]
    padding = _semantic.full(padded_shape, low if plain(descending) else high, ptr.dtype)
    corner = {"offsets": [0] * len(shape), "sizes": shape, "strides": [1] * len(shape)}
    padded = insert_slice(padding, ptr, **corner, _semantic=_semantic)
    order = {"descending": tl.constexpr(plain(descending))}
    return extract_slice(
        _generator.call_JitFunction(tl.sort, [padded], order), **corner, _semantic=_semantic
    )


def _axis(dim: Any, shape: list[int]) -> int:
    if not -len(shape) <= plain(dim) < len(shape):
        raise ValueError(f"a tile of shape {shape} has no axis {plain(dim)}")
    return int(plain(dim)) % len(shape)


def _limits(dtype: tl.dtype) -> tuple[float, float]:
    if dtype.is_floating():
        return -math.inf, math.inf
    return dtype.get_int_min_value(), dtype.get_int_max_value()


@builtin
def cast(
    input: Any,
    dtype: Any,
    fp_downcast_rounding: Any = None,
    bitcast: Any = False,
    overflow_mode: Any = None,
    _semantic: Any = None,
) -> tl.tensor:
    """With `overflow_mode="saturate"`, values beyond an integer type become its limits."""
    if plain(overflow_mode) not in (None, "trunc", "saturate"):
        raise ValueError(f"overflow_mode must be 'trunc' or 'saturate', not {plain(overflow_mode)}")
    source, dtype = _semantic.to_tensor(input), plain(dtype)
    result = tl.cast(source, dtype, fp_downcast_rounding, bitcast, _semantic=_semantic)
    if (
        plain(overflow_mode) != "saturate"
        or plain(bitcast)
        or not dtype.is_int()
        or dtype.is_bool()
    ):
        return result
    tiles = Tiles(_semantic)
    if source.dtype.is_floating() and source.dtype.primitive_bitwidth < 32:
        source = tiles.cast(source, tl.float32)  # which holds every limit, nearly
    lowest, highest = _limits(source.dtype)
    for limit, beyond in zip(
        _limits(dtype), (_semantic.less_equal, _semantic.greater_equal), strict=True
    ):
        if lowest < limit < highest:
            overflows = beyond(source, _semantic.full([], limit, source.dtype))
            result = _semantic.where(overflows, _semantic.full([], limit, dtype), result)
    return result
