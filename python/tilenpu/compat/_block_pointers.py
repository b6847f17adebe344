"""Block pointers, which Triton 3.9 has dropped. An access expands one into a tile of pointers."""

from collections.abc import Sequence
from typing import Any

import triton.language as tl
from triton.language.core import base_type, base_value

from tilenpu.compat._tiles import Tiles, builtin, plain


class BlockPointerType(base_type):
    """Carries a block pointer through loops, branches and calls as a tuple of scalars."""

    def __init__(self, scalars: tl.tuple_type, block_shape: list[int]) -> None:
        self.scalars = scalars
        self.block_shape = block_shape

    @property
    def element_ty(self) -> tl.dtype:
        return self.scalars[0].element_ty

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlockPointerType) and self.mangle() == other.mangle()

    def mangle(self) -> str:
        return f"B{self.scalars.mangle()}S{'_'.join(map(str, self.block_shape))}S"

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        self.scalars._flatten_ir_types(builder, out)

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple["BlockPointer", int]:
        scalars, cursor = self.scalars._unflatten_ir(handles, cursor)
        return BlockPointer(scalars, self.block_shape), cursor


class BlockPointer(base_value):
    """`scalars` is the base, then the shape, the strides and the offsets of the block."""

    def __init__(self, scalars: tl.tuple, block_shape: list[int]) -> None:
        self.scalars = scalars
        self.type = self.dtype = BlockPointerType(scalars.type, block_shape)

    def _set_name(self, builder: Any, name: str) -> None:
        self.scalars._set_name(builder, name)

    def _flatten_ir(self, handles: list[Any]) -> None:
        self.scalars._flatten_ir(handles)

    def expand(self, checked_axes: Any, semantic: Any) -> tuple[tl.tensor, tl.tensor | None]:
        """The pointer to each element, and the mask of those in bounds along the checked axes."""
        tiles, block_shape = Tiles(semantic), self.type.block_shape
        base, shape, strides, offsets = self.scalars
        indices = [tiles.positions(block_shape, *start) for start in enumerate(offsets)]
        axes = _as_list(plain(checked_axes))
        if not all(axis in range(len(block_shape)) for axis in axes):
            raise ValueError(f"boundary_check {axes} is not within a block of shape {block_shape}")
        bounds = [tiles.within(indices[axis], shape[axis]) for axis in axes]
        return tiles.pointers(base, indices, list(strides)), tiles.all_of(bounds, block_shape)

    @builtin
    def advance(self, offsets: Any, _semantic: Any = None) -> Any:
        return advance(self, offsets, _semantic=_semantic)

    @builtin
    def load(self, *args: Any, **kwargs: Any) -> tl.tensor:
        return tl.load(self, *args, **kwargs)

    @builtin
    def store(self, *args: Any, **kwargs: Any) -> tl.tensor:
        return tl.store(self, *args, **kwargs)


@builtin
def make_block_ptr(
    base: tl.tensor,
    shape: Any,
    strides: Any,
    offsets: Any,
    block_shape: Any,
    order: Any,
    _semantic: Any = None,
) -> BlockPointer:
    if not base.type.is_ptr():
        raise ValueError(f"the base of a block pointer must be one pointer, not {base.type}")
    block_shape = _as_list(plain(block_shape))
    if sorted(_as_list(plain(order))) != list(range(len(block_shape))):
        raise ValueError(f"order must be a permutation of the {len(block_shape)} axes")
    scalars = [
        _scalars("shape", shape, block_shape, tl.int64, _semantic),
        _scalars("strides", strides, block_shape, tl.int64, _semantic),
        _scalars("offsets", offsets, block_shape, tl.int32, _semantic),
    ]
    return BlockPointer(tl.tuple([base, *scalars]), block_shape)


@builtin
def advance(base: BlockPointer, offsets: Any, _semantic: Any = None) -> BlockPointer:
    *unchanged, starts = base.scalars
    steps = _scalars("offsets", offsets, base.type.block_shape, tl.int32, _semantic)
    moved = tl.tuple(list(map(Tiles(_semantic).add, starts, steps)))
    return BlockPointer(tl.tuple([*unchanged, moved]), base.type.block_shape)


def _scalars(
    name: str, values: Any, block_shape: Sequence[int], dtype: tl.dtype, semantic: Any
) -> tl.tuple:
    values = _as_list(plain(values))
    if len(values) != len(block_shape):
        raise ValueError(f"{name} has {len(values)} entries for a block of shape {block_shape}")
    return tl.tuple([Tiles(semantic).cast(value, dtype) for value in values])


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
