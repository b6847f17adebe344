"""Products of matrices."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.activations import activate


@triton.jit
def _tile_of_product(
    a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK: tl.constexpr
):
    depth = tl.arange(0, TK)
    kind: tl.constexpr = tl.int32 if a.dtype.element_ty.is_int() else tl.float32
    total = tl.zeros((rows.shape[0], columns.shape[0]), kind)
    for done in range(0, k, TK):
        at, inside = done + depth, depth < k - done
        left = a + rows[:, None] * a_row + at[None, :] * a_step
        right = b + at[:, None] * b_step + columns[None, :] * b_column
        total = tl.dot(
            tl.load(left, (rows < m)[:, None] & inside[None, :], 0),
            tl.load(right, inside[:, None] & (columns < n)[None, :], 0),
            total,
            out_dtype=kind,
        )
    return total


_SIZES = ["m", "n", "k", "a_batch", "b_batch", "out_batch", "bias_batch"]
_STRIDES = ["a_row", "a_step", "b_step", "b_column", "out_row", "out_column", "bias_row"]


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=_STRIDES)
def matmul(
    a, b, bias, out, m, n, k, alpha, beta,
    a_batch, a_row, a_step, b_batch, b_step, b_column,
    bias_batch, bias_row, bias_column, out_batch, out_row, out_column,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr, BIAS_IS_ROW: tl.constexpr,
    ACTIVATION: tl.constexpr,
):  # fmt: skip
    batch = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1).to(tl.int64) * TN + tl.arange(0, TN)
    rows = tl.program_id(2).to(tl.int64) * TM + tl.arange(0, TM)
    a, b = a + batch * a_batch, b + batch * b_batch
    total = _tile_of_product(a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    if alpha is not None:
        total *= alpha
    if bias is not None:
        bias += batch * bias_batch + columns[None, :] * bias_column
        if BIAS_IS_ROW:
            added = tl.load(bias, (columns < n)[None, :], 0.0).to(tl.float32)
        else:
            added = tl.load(bias + rows[:, None] * bias_row, inside).to(tl.float32)
        total += added if beta is None else added * beta
    out += batch * out_batch + rows[:, None] * out_row + columns[None, :] * out_column
    tl.store(out, activate(total, ACTIVATION), inside)


@triton.jit(do_not_specialize=["m", "k"], do_not_specialize_on_alignment=_STRIDES[:4])
def side_by_side(
    a, weights, widths, out, m, k, a_row, a_step, b_step, b_column, out_row,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """The products of one matrix with several, as neighbouring columns of `out`."""
    block, b, n, first = tl.program_id(0), weights[0], tl.cast(widths[0], tl.int32), 0
    for i in tl.static_range(1, len(weights)):
        if block >= tl.cdiv(n, TN):
            block, first = block - tl.cdiv(n, TN), first + n
            b, n = weights[i], tl.cast(widths[i], tl.int32)
    columns = block.to(tl.int64) * TN + tl.arange(0, TN)
    rows = tl.program_id(1).to(tl.int64) * TM + tl.arange(0, TM)
    total = _tile_of_product(a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + first + rows[:, None] * out_row + columns[None, :], total, inside)


@triton.jit(do_not_specialize=["m"], do_not_specialize_on_alignment=["n", "k", *_STRIDES[:4]])
def of_bytes(
    a, b, row_scales, column_scales, bias, out, m, n, k, a_row, a_step, b_step, b_column,
    ONE_SCALE: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """A bias of integers is added before the scales, and one of floats after them."""
    columns = tl.program_id(0).to(tl.int64) * TN + tl.arange(0, TN)
    rows = tl.program_id(1).to(tl.int64) * TM + tl.arange(0, TM)
    total = _tile_of_product(a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK)
    if bias is not None:
        added = tl.load(bias + columns, columns < n, 0)[None, :]
        if added.dtype.is_int():
            total += added
    if ONE_SCALE:
        scaled = total.to(tl.float32) * tl.load(column_scales).to(tl.float32)
    else:
        scales = tl.load(column_scales + columns, columns < n).to(tl.float32)
        scaled = total.to(tl.float32) * scales[None, :]
    if row_scales is not None:
        scaled *= tl.load(row_scales + rows, rows < m).to(tl.float32)[:, None]
    if bias is not None and added.dtype.is_floating():
        scaled += added.to(tl.float32)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + rows[:, None] * n + columns[None, :], scaled, inside)


@triton.jit
def _group(ends, group, m):
    """Its first row, and the one after its last."""
    first = tl.load(ends + group - 1, group > 0, 0)
    end = tl.load(ends + group)
    tl.device_assert(
        (first >= 0) & (first <= end) & (end <= m), "the groups' ends are out of order"
    )
    return first.to(tl.int64), end.to(tl.int64)


@triton.jit(
    do_not_specialize=["m", "groups"], do_not_specialize_on_alignment=_STRIDES[:4], debug=True
)
def grouped(
    a, b, ends, bias, out, m, n, k, groups, a_row, a_step, b_group, b_step, b_column,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """Each group of rows has a matrix of its own. One more program zeroes the rows behind them."""
    group, columns = tl.program_id(0), tl.program_id(1).to(tl.int64) * TN + tl.arange(0, TN)
    first, end = _group(ends, tl.minimum(group, groups - 1), m)
    depth = tl.where(group < groups, k, 0)
    first, end = tl.where(group < groups, first, end), tl.where(group < groups, end, m)
    b += group.to(tl.int64) * b_group
    for start in range(first, end, TM):
        rows = start + tl.arange(0, TM)
        total = _tile_of_product(
            a, b, rows, columns, end, n, depth, a_row, a_step, b_step, b_column, TK
        )
        if bias is not None:
            total += tl.load(
                bias + group * n + columns, columns < tl.where(group < groups, n, 0), 0.0
            ).to(tl.float32)[None, :]
        inside = (rows < end)[:, None] & (columns < n)[None, :]
        tl.store(out + rows[:, None] * n + columns[None, :], total, inside)


@triton.jit(do_not_specialize=["k"], do_not_specialize_on_alignment=_STRIDES[:4], debug=True)
def grouped_along_k(
    a, b, ends, out, m, n, k, a_row, a_step, b_step, b_column,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """A matrix for each group of steps."""
    group, columns = tl.program_id(0), tl.program_id(1).to(tl.int64) * TN + tl.arange(0, TN)
    rows = tl.program_id(2).to(tl.int64) * TM + tl.arange(0, TM)
    first, end = _group(ends, group, k)
    a, b, depth = a + first * a_step, b + first * b_step, (end - first).to(tl.int32)
    total = _tile_of_product(a, b, rows, columns, m, n, depth, a_row, a_step, b_step, b_column, TK)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + (group.to(tl.int64) * m + rows[:, None]) * n + columns[None, :], total, inside)
