"""Moves tiles between the cube and the vector cores on the chip, where it has paths for that."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilenpu._analysis.layout import block_elements, fills_blocks
from tilenpu._builders.views import as_buffer, strided_view, window
from tilenpu._driver import remark
from tilenpu._ir import element_type, producer, reshape, users
from tilenpu._ir.arith import Index, add, mul, to_index
from tilenpu._ir.control import loop
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

CROSSING = "tile.crossing"
"""Marks a workspace that one core stores a whole tile to, and the other then loads it from."""

_ROWS, _COLUMNS = -2, -1
_SPLITS = {_ROWS: hivm.DualDstMode.ROW_SPLIT, _COLUMNS: hivm.DualDstMode.COLUMN_SPLIT}
_SPLIT_COLUMNS = 32
"""`fixpipe` splits columns only if their number is a multiple of this."""


@dataclass(frozen=True)
class Crossing:
    """The vector cores' end of a tile that crosses on the chip."""

    access: tile.AccessOp
    cut: int | None
    """The axis, counted from the last, of which each vector core has half."""

    @property
    def split(self) -> hivm.DualDstMode:
        return hivm.DualDstMode.NO_DUAL if self.cut is None else _SPLITS[self.cut]


def crossing_of(on_cube: tile.AccessOp, is_shared: bool) -> Crossing | None:
    """The other end of the cube's access, unless the tile has to pass through global memory.

    `is_shared` tells whether the kernel runs on two vector cores.
    """
    workspace = producer(on_cube.base)
    if workspace is None or CROSSING not in workspace.attributes:
        return None
    others = [op for op in users(on_cube.base) if op != on_cube]
    if len(others) != 1 or tile.CUBE in others[0].attributes:
        return None  # The cube reads its own product back.
    whole, part = shape_of(on_cube.tile), shape_of(others[0].tile)
    cut = next((axis for axis in range(-len(whole), 0) if whole[axis] != part[axis]), None)
    crossing = Crossing(others[0], cut)
    if obstacle := _obstacle(crossing, is_shared):
        remark(on_cube, f"this tile passes between the cores through global memory: {obstacle}")
        return None
    return crossing


def _obstacle(crossing: Crossing, is_shared: bool) -> str | None:
    part = crossing.access.tile
    columns = shape_of(part)[_COLUMNS]
    if not fills_blocks(columns, element_type(part)):
        return "its rows are not a multiple of 32 bytes"
    if isinstance(crossing.access, tile.StoreOp) or not is_shared:
        return None
    if crossing.cut is None:
        return "both vector cores need all of it"
    if crossing.cut not in _SPLITS or (crossing.cut == _COLUMNS and 2 * columns % _SPLIT_COLUMNS):
        return "the cube cannot halve it as the vector cores do"
    return None


def send_to_cube(crossing: Crossing, value: ir.Value, buffer: ir.Value, height: int) -> None:
    """Copies a vector core's part of a tile into L1, as column blocks of `height` rows each."""
    *batch, rows, columns = shape_of(value)
    c0, count = block_elements(element_type(value)), math.prod(batch)
    matrix_size = height * columns * (2 if crossing.cut == _COLUMNS else 1)
    start: Index = 0
    if crossing.cut is not None:
        part_sizes = {_COLUMNS: height * columns, _ROWS: rows * c0}
        part_size = part_sizes.get(crossing.cut, count * matrix_size)
        start = mul(to_index(tile.SubBlockIdOp().result), part_size)
    sizes = [rows, columns // c0, c0]
    source = as_buffer(reshape(value, [count * rows, *sizes[1:]]))
    with loop(0, count) as index:
        offset = add(start, mul(index, matrix_size))
        destination = strided_view(buffer, offset, sizes, [c0, height * c0, 1])
        hivm.CopyOp(window(source, [mul(index, rows), 0, 0], sizes), destination)
