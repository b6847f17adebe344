"""Builds scatters, of which the last wins where several updates replace one element."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from tilenpu._importers.tensors import Point, as_index, filled, generate, read, sizes_of
from tilenpu._ir import build, constant
from tilenpu._ir.arith import Expr, Index, index_expr, mul
from tilenpu_dialects.mlir import ir


def scatter(
    destination: ir.Value,
    updates: ir.Value,
    axes: Sequence[int],
    place: Callable[[Point], tuple[Point, Expr | None]],
    combiner: str | None,
    is_unique: bool = False,
) -> ir.Value:
    """`axes` and `combiner` are those of `graph.scatter`.

    For the first element of a window, `place` gives where it goes, and whether it does.
    """
    whole = sizes_of(destination)
    sizes = [size if axis < 0 else 1 for axis, size in zip(axes, sizes_of(updates), strict=True)]
    total: Index = reduce(mul, whole, 1)
    integer = "i32" if isinstance(total, int) and total < 2**31 else "i64"

    def start(at: Point) -> Expr:
        target, is_kept = place(at)
        offset = _offset(target, whole).cast("index_cast", integer)
        return offset if is_kept is None else is_kept.select(offset, -1)

    starts = generate(sizes, integer, start)
    is_single = all(isinstance(size, int) for size in sizes) and math.prod(sizes) < 2
    if not (combiner or is_unique or is_single or (isinstance(total, int) and not total)):
        starts = _without_the_overwritten(starts, total)
    return _op(updates, destination, starts, axes, combiner)


def _without_the_overwritten(starts: ir.Value, total: Index) -> ir.Value:
    sizes = sizes_of(starts)
    turns = generate(sizes, "i32", lambda at: _offset(at, sizes).cast("index_cast", "i32"))
    last = _op(turns, filled([total], constant(0, "i32")), starts, [-1] * len(sizes), "maxsi")

    def start(at: Point) -> Expr:
        own = read(starts, at)
        return read(last, [as_index(own.maximum(0))]).equals(read(turns, at)).select(own, -1)

    return generate(sizes, starts.type.element_type, start)


def _offset(at: Point, sizes: Sequence[Index]) -> Expr:
    offset = index_expr(0)
    for coordinate, size in zip(at, sizes, strict=True):
        offset = offset * index_expr(size) + coordinate
    return offset


def _op(
    updates: ir.Value, whole: ir.Value, starts: ir.Value, axes: Sequence[int], combiner: str | None
) -> ir.Value:
    named = {"combiner": ir.StringAttr.get(combiner)} if combiner else {}
    moves = ir.DenseI64ArrayAttr.get(list(axes))
    return build("graph.scatter", [updates, whole, starts], whole.type, axes=moves, **named)
