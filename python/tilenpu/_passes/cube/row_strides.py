"""The cube's DMA encodes the stride between rows of global memory without a sign, and not as 0."""

from __future__ import annotations

from collections.abc import Callable

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.layout import slice_of
from tilenpu._builders.memrefs import sizes_of, subview
from tilenpu._builders.views import strided_view
from tilenpu._ir.arith import add, div, index_expr, mul, rem
from tilenpu._ir.control import either, loop
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS
from tilenpu_dialects.mlir import ir


def move_rows(
    matrix: ir.Value, fractals: ir.Value, move: Callable[[ir.Value, ir.Value], object]
) -> None:
    """Calls `move` on both, or on each row of them where the matrix's stride is not positive."""
    view = matrix.owner.opview
    [offset], [rows, columns], [stride, step] = slice_of(view)

    def at_once() -> None:
        move(matrix, fractals)

    def by_row() -> None:
        blocks, _, _, lanes = sizes_of(fractals)
        with loop(0, rows) as row:
            start = add(offset, mul(row, stride))
            place = [0, div(row, FRACTAL_ROWS), rem(row, FRACTAL_ROWS), 0]
            move(
                strided_view(view.operands[0], start, [1, columns], [1, step]),
                subview(fractals, place, [blocks, 1, 1, lanes], [1] * 4, rank=4),
            )

    possible = symbolic(stride).range
    if possible.low > 0:
        at_once()
    elif possible.high <= 0:
        by_row()
    else:
        either((index_expr(stride) > 0).value, at_once, by_row)
