"""Products of matrices."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.activations import activate


@triton.jit
def tile_of_product(
    a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK: tl.constexpr, start=None
):
    """`start` is a row to begin each sum from, which the cube takes for nothing."""
    depth = tl.arange(0, TK)
    kind: tl.constexpr = tl.int32 if a.dtype.element_ty.is_int() else tl.float32
    total = tl.zeros((rows.shape[0], columns.shape[0]), kind)
    if start is not None:
        total = start.to(kind).broadcast_to(total.shape)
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
    total = tile_of_product(a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK)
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
    a, weights, biases, widths, out, m, k, a_row, a_step, b_step, b_column, out_row,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """The products of one matrix with several, as neighbouring columns of `out`."""
    block, b, n, first = tl.program_id(0), weights[0], tl.cast(widths[0], tl.int32), 0
    bias = biases[0] if len(biases) else b
    for i in tl.static_range(1, len(weights)):
        if block >= tl.cdiv(n, TN):
            block, first = block - tl.cdiv(n, TN), first + n
            b, n = weights[i], tl.cast(widths[i], tl.int32)
            if len(biases):
                bias = biases[i]
    columns = block.to(tl.int64) * TN + tl.arange(0, TN)
    rows = tl.program_id(1).to(tl.int64) * TM + tl.arange(0, TM)
    total = tile_of_product(a, b, rows, columns, m, n, k, a_row, a_step, b_step, b_column, TK)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    if len(biases):
        total += tl.load(bias + columns[None, :], (columns < n)[None, :], 0.0).to(tl.float32)
    tl.store(out + first + rows[:, None] * out_row + columns[None, :], total, inside)
