"""Takes tiles apart and together along an outer axis, by copies of whole blocks.

Triton splits and joins only along the last axis, so kernels move the axis there and back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilenpu._analysis.layout import fills_blocks
from tilenpu._builders.views import empty, part_of
from tilenpu._ir import element_type, producer, reshape
from tilenpu._passes.buffer_instructions import NUMBERS
from tilenpu_dialects import mlir, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def split_outer_axis(op: tile.SplitOp) -> list[ir.Value] | None:
    if not isinstance(moved := producer(op.source), tile.TransposeOp):
        return None
    *others, axis = moved.permutation
    if others != sorted(others) or not _has_whole_rows(moved.source):
        return None
    return [reshape(half, shape_of(op.results[0])) for half in _halves(moved.source, axis)]


def join_outer_axis(op: tile.TransposeOp) -> ir.Value | None:
    pairs = producer(op.source)
    if not isinstance(pairs, tile.JoinOp) or (axis := moved_axis(op)) is None:
        return None
    return _side_by_side(list(pairs.operands), op.result, axis)


def moved_axis(op: ir.OpView) -> int | None:
    """Where a transposition puts the last axis, if no other moves and rows are whole blocks."""
    if not isinstance(op, tile.TransposeOp):
        return None
    others = list(op.permutation)
    others.pop(axis := others.index(len(others) - 1))
    return axis if others == sorted(others) and _has_whole_rows(op.result) else None


def swap_halves(op: tile.FlipOp) -> ir.Value | None:
    if shape_of(op.source)[op.axis] != 2 or not _has_whole_rows(op.source):
        return None
    return _side_by_side(_halves(op.source, op.axis)[::-1], op.result, op.axis)


def _half_shape(whole: ir.Value, axis: int) -> tuple[int, int]:
    return math.prod(shape_of(whole)[:axis]), math.prod(shape_of(whole)[axis + 1 :])


def _has_whole_rows(whole: ir.Value) -> bool:
    element = element_type(whole)
    return str(element) in (*NUMBERS, "bf16") and fills_blocks(shape_of(whole)[-1], element)


def _halves(whole: ir.Value, axis: int) -> list[ir.Value]:
    rows, length = _half_shape(whole, axis)
    matrix = reshape(whole, [rows, 2 * length])
    return [part_of(matrix, [0, start], [rows, length]) for start in (0, length)]


def _side_by_side(halves: Sequence[ir.Value], like: ir.Value, axis: int) -> ir.Value:
    rows, length = size = _half_shape(like, axis)
    matrix = empty([rows, 2 * length], element_type(like))
    for start, half in zip((0, length), halves, strict=True):
        part = reshape(half, list(size))
        matrix = mlir.tensor.insert_slice(part, matrix, [], [], [], [0, start], size, [1, 1])
    return reshape(matrix, shape_of(like))
