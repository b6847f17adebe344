"""Products by groups of rows or of steps, and products of bytes."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.common import read, to_bytes
from tilenpu.ops._kernels.products import tile_of_product

_STRIDES = ["a_row", "a_step", "b_step", "b_column"]


@triton.jit
def _of_columns(numbers, group, columns, n, is_used, ONE: tl.constexpr = False):
    if ONE:
        row = tl.load(numbers)
    else:
        row = tl.load(numbers + group * n + columns, columns < tl.where(is_used, n, 0), 0)[None, :]
    return row


@triton.jit
def _finish(total, terms, out, rows, columns, m, n, group, is_used, ONE_SCALE: tl.constexpr):
    """Stores `total * scales * row_scales + shift`. `terms` has the bias, and then those three."""
    _, scales, row_scales, shift = terms
    if scales is not None:
        factors = _of_columns(scales, group, columns, n, is_used, ONE_SCALE)
        total = total.to(tl.float32) * factors.to(tl.float32)
    if row_scales is not None:
        total *= read(row_scales + rows, rows < tl.where(is_used, m, 0))[:, None]
    if shift is not None:
        total += _of_columns(shift, group, columns, n, is_used).to(tl.float32)
    if out.dtype.element_ty == tl.int8:
        total = to_bytes(total)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + rows[:, None] * n + columns[None, :], total, inside)


@triton.jit(do_not_specialize=["m"], do_not_specialize_on_alignment=["n", "k", *_STRIDES])
def of_bytes(
    a, b, terms, out, m, n, k, a_row, a_step, b_step, b_column,
    ONE_SCALE: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    columns = tl.program_id(0).to(tl.int64) * TN + tl.arange(0, TN)
    rows = tl.program_id(1).to(tl.int64) * TM + tl.arange(0, TM)
    bias = None if terms[0] is None else _of_columns(terms[0], 0, columns, n, True)
    total = tile_of_product(a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK, bias)
    _finish(total, terms, out, rows, columns, m, n, 0, True, ONE_SCALE)


@triton.jit
def _group(ends, group, m):
    """Its first row, and the one after its last."""
    first = tl.load(ends + group - 1, group > 0, 0)
    end = tl.load(ends + group)
    tl.device_assert(
        (first >= 0) & (first <= end) & (end <= m), "the groups' ends are out of order"
    )
    return first.to(tl.int64), end.to(tl.int64)


@triton.jit(do_not_specialize=["m", "groups"], do_not_specialize_on_alignment=_STRIDES, debug=True)
def grouped(
    a, b, terms, out, m, n, k, a_row, a_step, b_step, b_column, ends, groups, b_group,
    ONE_SCALE: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """Each group of rows has a matrix of its own, and the rows behind them are zeroed.

    Programs take the tiles of all groups in turn, so that a large group is shared.
    """
    turn, across = tl.program_id(0), tl.cdiv(n, TN)
    for group in range(groups + 1):
        is_used = group < groups
        first, end = _group(ends, tl.minimum(group, groups - 1), m)
        first, end = tl.where(is_used, first, end), tl.where(is_used, end, m)
        tiles, own = (
            tl.cdiv((end - first).to(tl.int32), TM) * across,
            b + tl.cast(group, tl.int64) * b_group,
        )
        for tile in range(turn, tiles, tl.num_programs(0)):
            rows = first + tile // across * TM + tl.arange(0, TM)
            columns, depth = (
                (tile % across).to(tl.int64) * TN + tl.arange(0, TN),
                tl.where(is_used, k, 0),
            )
            bias = None if terms[0] is None else _of_columns(terms[0], group, columns, n, is_used)
            total = tile_of_product(
                a, own, rows, columns, end, n, depth, a_row, a_step, b_step, b_column, TK, bias
            )
            _finish(total, terms, out, rows, columns, end, n, group, is_used, ONE_SCALE)
        turn = (turn + tl.num_programs(0) - tiles % tl.num_programs(0)) % tl.num_programs(0)


@triton.jit(do_not_specialize=["k"], do_not_specialize_on_alignment=_STRIDES, debug=True)
def grouped_along_k(
    a, b, ends, out, m, n, k, a_row, a_step, b_step, b_column,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """A matrix for each group of steps."""
    group, columns = tl.program_id(0), tl.program_id(1).to(tl.int64) * TN + tl.arange(0, TN)
    rows = tl.program_id(2).to(tl.int64) * TM + tl.arange(0, TM)
    first, end = _group(ends, group, k)
    a, b, depth = a + first * a_step, b + first * b_step, (end - first).to(tl.int32)
    total = tile_of_product(a, b, rows, columns, m, n, depth, a_row, a_step, b_step, b_column, TK)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + (group.to(tl.int64) * m + rows[:, None]) * n + columns[None, :], total, inside)
