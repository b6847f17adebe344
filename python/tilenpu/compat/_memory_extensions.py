"""The indexed loads and stores of Triton-Ascend's `extension` module, as tiles of pointers."""

import math
from typing import Any

import triton.language as tl

from tilenpu.compat._tiles import Tiles, builtin, plain

__all__ = ["gather_out_to_ub", "index_put", "index_select_simd", "scatter_ub_to_out"]


@builtin
def index_select_simd(
    src: tl.tensor,
    dim: Any,
    index: tl.tensor,
    src_shape: Any,
    src_offset: Any,
    read_shape: Any,
    _semantic: Any = None,
) -> tl.tensor:
    """Loads the slices `index` along `dim` of a dense tensor, cut at its edges along the others."""
    tiles, dim = Tiles(_semantic), plain(dim)
    extents, starts, shape = plain(src_shape), plain(src_offset), plain(read_shape)
    shape[dim] = plain(index.shape)[0]
    indices = _positions(tiles, shape, starts, dim, tiles.along(index, dim, len(shape)))
    strides: list[Any] = [1]
    for extent in reversed(extents[1:]):
        strides.insert(0, tiles.multiply(tiles.cast(extent, tl.int64), strides[0]))
    bounds = [tiles.within(i, extents[axis]) for axis, i in enumerate(indices) if axis != dim]
    pointers = tiles.pointers(src, indices, strides)
    return tl.load(pointers, tiles.all_of(bounds, shape), _semantic=_semantic)


@builtin
def index_put(
    ptr: tl.tensor,
    index: tl.tensor,
    value: tl.tensor,
    dim: Any,
    index_boundary: Any,
    end_offset: Any,
    start_offset: Any,
    dst_stride: Any,
    _semantic: Any = None,
) -> None:
    """Stores the slices of `value` along `dim` at the positions `index`."""
    tiles, dim, shape = Tiles(_semantic), plain(dim), plain(value.shape)
    index = _semantic.reshape(index, [math.prod(plain(index.shape))], False)
    index = tiles.along(index, dim, len(shape))
    mask = _mask(tiles, shape, index, index_boundary, start_offset, end_offset)
    indices = _positions(tiles, shape, plain(start_offset), dim, index)
    tl.store(tiles.pointers(ptr, indices, plain(dst_stride)), value, mask, _semantic=_semantic)


@builtin
def gather_out_to_ub(
    src: tl.tensor,
    index: tl.tensor,
    index_boundary: Any,
    dim: Any,
    src_stride: Any,
    end_offset: Any,
    start_offset: Any,
    other: Any = None,
    _semantic: Any = None,
) -> tl.tensor:
    """`torch.gather` from device memory."""
    tiles = Tiles(_semantic)
    mask = _mask(tiles, plain(index.shape), index, index_boundary, start_offset, end_offset)
    pointers = _element_pointers(tiles, src, index, plain(dim), src_stride, plain(start_offset))
    return tl.load(pointers, mask, other, _semantic=_semantic)


@builtin
def scatter_ub_to_out(
    ptr: tl.tensor,
    value: Any,
    index: tl.tensor,
    index_boundary: Any,
    dim: Any,
    dst_stride: Any,
    end_offset: Any,
    start_offset: Any,
    _semantic: Any = None,
) -> None:
    """`torch.scatter` into device memory."""
    tiles = Tiles(_semantic)
    mask = _mask(tiles, plain(index.shape), index, index_boundary, start_offset, end_offset)
    pointers = _element_pointers(tiles, ptr, index, plain(dim), dst_stride, plain(start_offset))
    tl.store(pointers, value, mask, _semantic=_semantic)


def _element_pointers(
    tiles: Tiles, base: tl.tensor, index: tl.tensor, dim: int, strides: Any, starts: list[Any]
) -> tl.tensor:
    indices = _positions(tiles, plain(index.shape), starts, dim, tiles.add(index, starts[dim]))
    return tiles.pointers(base, indices, plain(strides))


def _positions(
    tiles: Tiles, shape: list[int], starts: list[Any], dim: int, index: tl.tensor
) -> list[tl.tensor]:
    """Each element's position in memory along each axis: `index` along `dim`."""
    if dim not in range(len(shape)) or len(starts) != len(shape):
        raise ValueError(f"dim {dim} and {len(starts)} offsets do not suit the shape {shape}")
    return [
        index if axis == dim else tiles.positions(shape, axis, start)
        for axis, start in enumerate(starts)
    ]


def _mask(
    tiles: Tiles, shape: list[int], index: tl.tensor, boundary: Any, starts: Any, ends: Any
) -> tl.tensor | None:
    """The elements before the end offsets whose index is inside the boundary."""
    bounds = [
        tiles.within(tiles.positions(shape, axis, start), end)
        for axis, (start, end) in enumerate(zip(plain(starts), plain(ends), strict=True))
    ]
    return tiles.all_of([*bounds, tiles.within(index, plain(boundary))], shape)
