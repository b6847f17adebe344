"""Narrow tiles: those with size 1 on each axis along which they do not vary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tilenpu import _ir
from tilenpu._frontends.triton.forms import Slot, common_tile_type
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

T = TypeVar("T")

AxisMap = Sequence[int | None]
"""For each axis of a new tile, the old axis that it is, or None for a new one of size 1."""


def narrowest(value: ir.Value) -> ir.Value:
    """What a tile was broadcast from."""
    while isinstance(op := _ir.producer(value), tile.BroadcastOp):
        value = op.source
    return value


def broadcast_together(*tiles: ir.Value) -> list[Expr]:
    shape = common_tile_type(*(value.type for value in tiles)).shape
    return [Expr(_ir.broadcast(value, shape)) for value in tiles]


def varies(slot: Slot, axis: int) -> bool:
    return not isinstance(slot, int) and shape_of(slot)[axis] > 1


def positions(shape: Sequence[int], axis: int) -> ir.Value:
    """Each element's index along an axis, as a narrow tile of i32."""
    vector = tile.ArangeOp(_ir.constant(0, "i32"), result=_ir.shaped([shape[axis]], "i32")).result
    return _ir.reshape(vector, [size if k == axis else 1 for k, size in enumerate(shape)])


def remap(items: Sequence[T], axes: AxisMap, new: T) -> tuple[T, ...]:
    """Moves what there is one of for each axis."""
    return tuple(new if axis is None else items[axis] for axis in axes)


def remap_tile(slot: Slot, axes: AxisMap) -> Slot:
    if isinstance(slot, int):
        return slot
    shape = shape_of(slot)
    moved = [axis for axis in axes if axis is not None and shape[axis] > 1]
    if moved != sorted(moved):
        return tile.TransposeOp(slot, permutation=axes).result
    return _ir.reshape(slot, remap(shape, axes, 1))


def unit_axis_map(old: Sequence[int], new: Sequence[int]) -> AxisMap | None:
    """The map of a reshape that only adds and drops axes of size 1, if it is one."""
    if [size for size in old if size > 1] != [size for size in new if size > 1]:
        return None
    kept = (axis for axis, size in enumerate(old) if size > 1)
    return [next(kept) if size > 1 else None for size in new]
