"""Copies the operands of a product from global memory into L1."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tilenpu._builders.addresses import Axis, axes_of, global_view
from tilenpu._ir import (
    element_type,
)
from tilenpu._ir.arith import (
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
from tilenpu._passes.cube.extents import Extents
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


def fetch(op: tile.LoadOp, axes: list[Axis], needed: Extents, shift: Index = 0) -> Fractals:
    """Only what is `needed` is copied, and padded."""
    axes, tests = list(axes), []
    for k, axis in enumerate(axes):
        if k in needed:
            upper = needed[k] if axis.is_whole else minimum(axis.upper, needed[k])
            lower = 0 if is_number(axis.lower, 0) else minimum(axis.lower, upper)
            axes[k] = replace(axis, lower=lower, upper=upper)
        if not axis.is_whole:
            tests.append(index_expr(axes[k].count()) < index_expr(needed.get(k, axis.size)))
    rows, columns = needed.get(0), needed.get(1)
    transposed = not is_contiguous_along(op, -1)
    if transposed:
        axes, rows, columns = [*axes[:-2], axes[-1], axes[-2]], columns, rows
    shape = [axis.size for axis in axes]
    fractals = Fractals.allocate(shape, element_type(op.result), hivm.AddressSpace.L1)
    if op.mask is not None or tests:
        fractals = fractals.packed(rows)
        with when(functools.reduce(operator.or_, tests).value if op.mask is None else None):
            fractals.clear(None if op.other is None or is_zero(op.other) else op.other, columns)
    if choosers_of(op) or not is_number(axes[-2].lower, 0):
        move_runs(op, axes[0], axes[1], shift, fractals, _to_fractals)
    else:
        with each_matrix(op, axes, shift) as (index, source, extent):
            move_rows(source, fractals.matrix(index, extent), _to_fractals)
    return replace(fractals, transposed=transposed)


def _to_fractals(rows: ir.Value, fractals: ir.Value) -> None:
    hivm.ND2NZOp(rows, fractals, dst_continuous=True)


def bounded_depth(factors: Collection[Factor], depth: Index) -> Index:
    """Without the end along k at which all factors have only zeros. A sum needs one to start."""
    if not all(f.is_bounded and (f.load.other is None or is_zero(f.load.other)) for f in factors):
        return depth
    ends = dict.fromkeys(factor.load.upper[factor.k] for factor in factors)
    return minimum(functools.reduce(maximum, map(known, ends), 1), depth)


def load_deep(factor: Factor, start: int, size: int, depth: Index, needed: Extents) -> Fractals:
    """`depth` elements along k from `start` on, in a buffer with room for `size`."""
    op, k = factor.load, factor.k
    axes, count = (
        axes_of(op),
        maximum(sub(known(op.upper[k]), start), 0) if factor.is_bounded else size,
    )
    axes[k] = replace(axes[k], size=size, upper=count)
    fractals = fetch(op, axes, needed | {k: depth}, mul(start, axes[k].stride))
    return replace(fractals, transposed=fractals.transposed != factor.is_swapped)
