"""Triton-Ascend's on-chip buffers, and `fixpipe` and `copy`, which move data between them.

Our compiler plans the chip's memories itself, so a buffer lives in the program's workspace. One in
UB has a copy for each vector core.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import triton.language as tl
from triton.language.core import base_type, base_value

from tilenpu.compat import _runtime
from tilenpu.compat._core_extensions import VECTOR_CORES, enum, vector_core
from tilenpu.compat._tiles import Tiles, builtin, plain

ascend_address_space = enum("ascend_address_space", "UB L1 L0A L0B L0C")
FixpipeDMAMode = enum("FixpipeDMAMode", "NZ2DN NZ2ND NZ2NZ")
FixpipeDualDstMode = enum("FixpipeDualDstMode", "NO_DUAL COLUMN_SPLIT ROW_SPLIT")

_UB, _L1 = ascend_address_space.UB, ascend_address_space.L1
_SPLIT_AXES = {FixpipeDualDstMode.ROW_SPLIT: 0, FixpipeDualDstMode.COLUMN_SPLIT: 1}


@dataclass(frozen=True)
class BufferType(base_type):
    """Carries a buffer through loops, branches and calls as a pointer to its first element."""

    element_ty: tl.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    space: Any
    core_stride: int
    is_of_tensor: bool = False

    def mangle(self) -> str:
        numbers = (*self.shape, *self.strides, self.core_stride, int(self.is_of_tensor))
        return f"B{self.element_ty.mangle()}{self.space.name}S{'_'.join(map(str, numbers))}S"

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        tl.pointer_type(self.element_ty)._flatten_ir_types(builder, out)

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple["buffer", int]:
        start, cursor = tl.pointer_type(self.element_ty)._unflatten_ir(handles, cursor)
        return buffer(start, self), cursor


class buffer(base_value):
    def __init__(self, start: tl.tensor, type: BufferType) -> None:
        self.start, self.type = start, type
        self.dtype, self.shape, self.space = type.element_ty, list(type.shape), type.space

    def _set_name(self, builder: Any, name: str) -> None:
        self.start._set_name(builder, name)

    def _flatten_ir(self, handles: list[Any]) -> None:
        self.start._flatten_ir(handles)

    def pointers(self, semantic: Any, core: int | None = None) -> tl.tensor:
        """To each element, in the copy of this vector core or else of the one that runs."""
        tiles, start = Tiles(semantic), self.start
        if self.type.core_stride:
            number = (
                vector_core(semantic, divides=False) if core is None else tiles.cast(core, tl.int64)
            )
            start = tiles.add(start, tiles.multiply(number, self.type.core_stride))
        indices = [tiles.positions(self.shape, axis) for axis in range(len(self.shape))]
        return tiles.pointers(start, indices, self.type.strides)

    def write(self, tile: tl.tensor, semantic: Any, core: int | None = None) -> None:
        if self.type.is_of_tensor:
            raise NotImplementedError(
                "a buffer that to_buffer made cannot be written, as its tensor would not change; "
                "make it with alloc, and read it with to_tensor afterwards"
            )
        if (plain(tile.shape), tile.dtype) != (self.shape, self.dtype):
            raise TypeError(f"a {tile.type} does not suit a buffer of {self.shape} {self.dtype}")
        tl.store(self.pointers(semantic, core), tile, _semantic=semantic)

    @builtin
    def subview(self, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Any:
        return subview(self, offsets, sizes, strides, _semantic=_semantic)

    @builtin
    def to_tensor(
        self, writable: Any = True, target_shape: Any = None, _semantic: Any = None
    ) -> Any:
        return to_tensor(self, writable, target_shape, _semantic=_semantic)


@builtin
def alloc(
    etype: Any,
    shape: Any,
    _address_space: Any = None,
    is_mem_unique: Any = False,
    _semantic: Any = None,
) -> buffer:
    etype, shape, space = plain(etype), plain(shape), plain(_address_space) or _UB
    if not (shape and all(isinstance(size, int) and size > 0 for size in shape)):
        raise TypeError(f"the shape of a buffer must be positive constants, not {shape}")
    size, builder = math.prod(shape), _semantic.builder
    count = builder.get_int64(size * (VECTOR_CORES if space is _UB else 1))
    call = "", "", "__tilenpu_workspace", [count], builder.get_int64_ty(), False
    address = tl.tensor(builder.create_extern_elementwise(*call), tl.int64)
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    type = BufferType(etype, tuple(shape), strides, space, size if space is _UB else 0)
    return buffer(_semantic.cast(address, tl.pointer_type(etype)), type)


@builtin
def to_buffer(
    tensor: tl.tensor, space: Any = None, bind_buffer: Any = None, _semantic: Any = None
) -> Any:
    if (bound := plain(bind_buffer)) is not None:
        bound.write(tensor, _semantic)
        return bound
    new = alloc(tensor.dtype, tensor.shape, space, _semantic=_semantic)
    new.write(tensor, _semantic)
    return buffer(new.start, replace(new.type, is_of_tensor=True))


@builtin
def to_tensor(
    memref: buffer, writable: Any = True, target_shape: Any = None, _semantic: Any = None
) -> tl.tensor:
    """What it holds now. With `target_shape`, the matrix whose fractals those are."""
    tile = tl.load(memref.pointers(_semantic), _semantic=_semantic)
    if (wanted := plain(target_shape)) is None:
        return tile
    match memref.shape:
        case [across, down, rows, columns] if wanted == [down * rows, across * columns]:
            return _semantic.reshape(_semantic.permute(tile, (1, 2, 0, 3)), wanted, False)
    raise NotImplementedError(
        f"a buffer of {memref.shape} is not the fractals of a {wanted} matrix"
    )


@builtin
def subview(src: buffer, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> buffer:
    tiles, offsets, sizes, steps = Tiles(_semantic), plain(offsets), plain(sizes), plain(strides)
    if not len(src.shape) == len(offsets) == len(sizes) == len(steps):
        raise ValueError(
            f"a subview of {src.shape} needs {len(src.shape)} offsets, sizes and strides"
        )
    for whole, offset, size, step in zip(src.shape, offsets, sizes, steps, strict=True):
        first = offset if isinstance(offset, int) else 0
        if not (
            isinstance(size, int)
            and isinstance(step, int)
            and 0 <= first <= first + (size - 1) * step < whole
        ):
            raise ValueError(
                f"the sizes and strides of a subview must be constants that fit in {src.shape}"
            )
    strides = tuple(map(math.prod, zip(src.type.strides, steps, strict=True)))
    start = tiles.pointers(src.start, offsets, src.type.strides)
    return buffer(start, replace(src.type, shape=tuple(sizes), strides=strides))


@builtin
def copy(src: buffer, dst: buffer, _semantic: Any = None) -> None:
    if getattr(src, "space", None) is not _UB or getattr(dst, "space", None) not in (_UB, _L1):
        raise TypeError("copy takes a buffer in UB, and one in UB or L1")
    dst.write(to_tensor(src, _semantic=_semantic), _semantic)


@builtin
def fixpipe(
    src: tl.tensor,
    dst: buffer,
    dma_mode: Any = FixpipeDMAMode.NZ2ND,
    dual_dst_mode: Any = FixpipeDualDstMode.NO_DUAL,
    _semantic: Any = None,
) -> None:
    """To the first vector core, or half to each."""
    if _runtime.chip().family != "950":
        raise NotImplementedError(f"fixpipe needs a 950, and the chip is {_runtime.chip().name}")
    if getattr(dst, "space", None) is not _UB or len(src.shape) != 2:
        raise TypeError("fixpipe takes a matrix, and a buffer in UB")
    mode, axis = plain(dma_mode), _SPLIT_AXES.get(plain(dual_dst_mode))
    if mode is FixpipeDMAMode.NZ2NZ or (mode is FixpipeDMAMode.NZ2DN and axis is not None):
        raise NotImplementedError("fixpipe supports NZ2ND, and NZ2DN with one destination")
    if axis is None:
        is_transposed = mode is FixpipeDMAMode.NZ2DN
        dst.write(_semantic.permute(src, (1, 0)) if is_transposed else src, _semantic, core=0)
        return
    # The two copies together are one view, with an axis for the core.
    vector_core(_semantic, divides=True)
    shape, strides = list(dst.shape), list(dst.type.strides)
    shape.insert(axis, VECTOR_CORES)
    strides.insert(axis, dst.type.core_stride)
    if plain(src.shape) != [
        size * (VECTOR_CORES if i == axis else 1) for i, size in enumerate(dst.shape)
    ]:
        raise TypeError(f"a buffer of {dst.shape} is not half of a {src.type} along axis {axis}")
    both = replace(dst.type, shape=tuple(shape), strides=tuple(strides), core_stride=0)
    buffer(dst.start, both).write(_semantic.reshape(src, shape, False), _semantic)


LANGUAGE = {each.__name__: each for each in (alloc, buffer, subview, to_buffer, to_tensor)}
EXTENSION = {
    "copy_from_ub_to_l1": copy,
    **{each.__name__: each for each in (ascend_address_space, FixpipeDMAMode, FixpipeDualDstMode)},
    **{each.__name__: each for each in (copy, fixpipe)},
}
