"""Copies the operands of a product from global memory into L1."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tilenpu._builders.addresses import Axis, axes_of, global_view, is_partial
from tilenpu._ir import (
    element_type,
)
from tilenpu._ir.arith import (
    Expr,
    Index,
    add,
    index_expr,
    is_number,
    known,
    maximum,
    minimum,
    mul,
    sub,
)
from tilenpu._ir.control import loop, when
from tilenpu._passes.cube.capabilities import (
    choosers_of,
    is_contiguous_along,
    is_zero,
)
from tilenpu._passes.cube.deep_loops import Factor
from tilenpu._passes.cube.fractals import Fractals, as_stored
from tilenpu._passes.cube.gathers import move_runs
from tilenpu._passes.cube.row_strides import move_rows
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir


@contextmanager
def each_matrix(
    op: tile.AccessOp, axes: list[Axis], shift: Index = 0
) -> Iterator[tuple[Index, ir.Value, list[Index]]]:
    """Runs for each matrix that is accessed, given its index, its view and its extent."""
    *batch, rows, columns = axes
    base = as_stored(op.base)
    with loop(0, batch[0].upper if batch else 1) as index:
        offset = add(add(known(op.offset), shift), mul(index, batch[0].stride) if batch else 0)
        yield index, global_view(base, offset, [rows, columns]), [rows.upper, columns.upper]


def fetch(
    op: tile.LoadOp, axes: list[Axis], needs_padding: ir.Value | None, shift: Index = 0
) -> Fractals:
    transposed = not is_contiguous_along(op, -1)
    if transposed:
        axes = [*axes[:-2], axes[-1], axes[-2]]
    shape = [axis.size for axis in axes]
    fractals = Fractals.allocate(shape, element_type(op.result), hivm.AddressSpace.L1)
    if op.mask is not None or needs_padding is not None:
        with when(needs_padding if op.mask is None else None):
            fractals.clear(None if op.other is None or is_zero(op.other) else op.other)
    if choosers_of(op) or not is_number(axes[-2].lower, 0):
        move_runs(op, axes[0], axes[1], shift, fractals, _to_fractals)
    else:
        with each_matrix(op, axes, shift) as (index, source, extent):
            move_rows(source, fractals.matrix(index, extent), _to_fractals)
    return replace(fractals, transposed=transposed)


def _to_fractals(rows: ir.Value, fractals: ir.Value) -> None:
    hivm.ND2NZOp(rows, fractals, dst_continuous=True)


def load_deep(factor: Factor, start: int, size: int, depth: Index) -> Fractals:
    """`depth` elements along k from `start` on, in a buffer with room for `size`."""
    op, k = factor.load, factor.k
    axes, count = axes_of(op), depth
    tests = [is_partial([axes[1 - k]])]
    if factor.is_bounded:
        count = minimum(maximum(sub(known(op.upper[k]), start), 0), depth)
        tests.append((index_expr(count) < index_expr(depth)).value)
    axes[k] = replace(axes[k], size=size, upper=count)
    known_tests = [Expr(test) for test in tests if test is not None]
    needs_padding = functools.reduce(operator.or_, known_tests).value if known_tests else None
    fractals = fetch(op, axes, needs_padding, mul(start, axes[k].stride))
    return replace(fractals, transposed=fractals.transposed != factor.is_swapped)
