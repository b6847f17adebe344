"""Copies rows that an index chooses, such as tokens or the pages of a cache, straight into L1."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tilenpu._builders.addresses import Axis
from tilenpu._builders.views import strided_view
from tilenpu._ir import APART
from tilenpu._ir.arith import (
    Index,
    add,
    dot,
    index_expr,
    index_value,
    is_number,
    known,
    minimum,
    sub,
)
from tilenpu._ir.control import carrying_while, loop, when
from tilenpu._passes.cube.fractals import Fractals, as_stored
from tilenpu._passes.cube.row_indices import Run
from tilenpu._passes.cube.row_strides import move_rows
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir

Move = Callable[[ir.Value, ir.Value], object]


def move_runs(
    op: tile.AccessOp, rows: Axis, columns: Axis, shift: Index, fractals: Fractals, move: Move
) -> None:
    """Calls `move` on each run of rows that are equally far apart, and on its place in L1."""
    base, start = as_stored(op.base), add(known(op.offset), shift)

    def move_run(first: Index) -> Index:
        run = Run(first)
        offset, stride = dot([first], [rows.stride], start), rows.stride
        if op.indirect is not None:
            moved = run.read(op.indirect)
            offset, stride = add(offset, moved.index), add(stride, moved.step)
        is_live = None if op.mask is None else run.read(op.mask).value.value
        if run.is_one_row:
            count, stride = 1, columns.size
        else:
            count = functools.reduce(minimum, run.rooms, sub(rows.upper, first))
        with when(is_live):
            matrix = strided_view(base, offset, [count, columns.upper], [stride, 1])
            move_rows(matrix, fractals.rows(first, count), move)
        return count

    if op.indirect is None and op.mask is None:
        move_run(rows.lower)
        return
    with loop(index_value(rows.lower), rows.upper) as row:
        is_by_rows = is_number(move_run(row), 1)
    repeating = index_value(row).owner.owner
    if not is_by_rows:
        erase(repeating)
        repeating = carrying_while(
            index_value(rows.lower),
            lambda first: (index_expr(first) < index_expr(rows.upper)).value,
            lambda first: index_value(add(first, move_run(first))),
        ).owner
    repeating.attributes[APART] = ir.UnitAttr.get()
