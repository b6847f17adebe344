"""Kernels on the rows of contiguous matrices. A tile is `ROWS` whole rows, unless it says so."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.common import greater, greatest, read, to_bytes

_jit = triton.jit(do_not_specialize=["m"], do_not_specialize_on_alignment=["n"])


@triton.jit
def _tile(block, m, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The rows as a column, the columns as a row, and which elements exist."""
    rows = (block.to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    return rows, columns, (rows < m) & (columns < n)


@triton.jit
def _mean(x, n):
    return tl.sum(x, 1, keep_dims=True) * (1 / n)


@triton.jit
def _read_piece(row, exists, N: tl.constexpr, PIECES: tl.constexpr, k: tl.constexpr):
    columns = _piece(PIECES, k)
    return read(row + columns, exists & (columns < N))


@triton.jit
def _piece(PIECES: tl.constexpr, k: tl.constexpr):
    return (k * PIECES[0] + tl.arange(0, PIECES[k]))[None, :]


@triton.jit(do_not_specialize=["m"])
def normalise(
    x, weight, bias, out, scales, m, eps,
    CENTRED: tl.constexpr, N: tl.constexpr, ROWS: tl.constexpr, PIECES: tl.constexpr,
    residual=None, total=None,
):  # fmt: skip
    """Rows are in one or two `PIECES`, since a tile's sides must be powers of two."""
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    pieces, centred, sums, squares, exists = (), (), 0.0, 0.0, rows < m
    for k in tl.static_range(len(PIECES)):
        v = _read_piece(x + rows * N, exists, N, PIECES, k)
        if residual is not None:
            v += _read_piece(residual + rows * N, exists, N, PIECES, k)
            tl.store(total + rows * N + _piece(PIECES, k), v, exists & (_piece(PIECES, k) < N))
        pieces += (v,)
        if CENTRED:
            sums += tl.sum(v, 1, keep_dims=True)
    for k in tl.static_range(len(PIECES)):
        v = pieces[k]
        if CENTRED:
            v -= sums * (1 / N)
            if k * PIECES[0] + PIECES[k] > N:
                v *= tl.where(_piece(PIECES, k) < N, 1.0, 0.0)
        centred += (v,)
        squares += tl.sum(v * v, 1, keep_dims=True)
    scale = tl.rsqrt(squares * (1 / N) + eps)
    tl.store(scales + rows, scale, exists)
    for k in tl.static_range(len(PIECES)):
        v = centred[k] * scale * _read_piece(weight, True, N, PIECES, k)
        if bias is not None:
            v += _read_piece(bias, True, N, PIECES, k)
        tl.store(out + rows * N + _piece(PIECES, k), v, exists & (_piece(PIECES, k) < N))


@_jit
def normalise_backward(
    gradient, x, weight, scales, of_x, shares, m, n,
    CENTRED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each program has a row of `shares` for the weight's gradient, and one for the bias's."""
    columns = tl.arange(0, COLUMNS)[None, :]
    w = read(weight + columns, columns < n)
    of_weight, of_bias = tl.zeros((1, COLUMNS), tl.float32), tl.zeros((1, COLUMNS), tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(m, ROWS), tl.num_programs(0)):
        rows, _, inside = _tile(block, m, n, ROWS, COLUMNS)
        at, scale = rows * n + columns, read(scales + rows, rows < m)
        v, g = read(x + at, inside), read(gradient + at, inside)
        if CENTRED:
            v -= _mean(v, n)
            of_bias += tl.sum(g, 0, keep_dims=True)
        v *= scale
        of_weight += tl.sum(g * v, 0, keep_dims=True)
        g *= w
        change = g - v * _mean(g * v, n)
        tl.store(of_x + at, (change - _mean(g, n) if CENTRED else change) * scale, inside)
    own = shares + 2 * tl.program_id(0) * n + columns
    tl.store(own, of_weight, columns < n)
    tl.store(own + n, of_bias, columns < n)


@_jit
def sum_of_rows(x, out, m, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """A program has some columns, and every so many blocks of rows, which give a row of `out`."""
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(m, ROWS), tl.num_programs(0)):
        rows, _, _ = _tile(block, m, n, ROWS, COLUMNS)
        total += read(x + rows * n + columns[None, :], (rows < m) & (columns < n)[None, :])
    tl.store(out + tl.program_id(0) * n + columns, tl.sum(total, 0), columns < n)


@_jit
def swiglu(x, gradient, out, m, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Rows of `x` have `n` gates and `n` values. With `gradient`, `out` gets that of `x`."""
    rows, columns, _ = _tile(tl.program_id(0), m, n, ROWS, COLUMNS)
    columns += tl.program_id(1) * COLUMNS
    at, inside = 2 * rows * n + columns, (rows < m) & (columns < n)
    gate, value = read(x + at, inside), read(x + n + at, inside)
    opening = tl.sigmoid(gate)
    if gradient is None:
        tl.store(out + rows * n + columns, gate * opening * value, inside)
    else:
        g = read(gradient + rows * n + columns, inside) * opening
        tl.store(out + at, g * value * (1 + gate * (1 - opening)), inside)
        tl.store(out + n + at, g * gate, inside)


@_jit
def quantise(x, smoothing, out, scales, m, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns, inside = _tile(tl.program_id(0), m, n, ROWS, COLUMNS)
    v = read(x + rows * n + columns, inside)
    if smoothing is not None:
        v *= read(smoothing + columns, columns < n)
    peak = greatest(tl.abs(v), 1, True)
    tl.store(scales + rows, peak / 127, rows < m)
    tl.store(out + rows * n + columns, to_bytes(v * (127 / greater(peak, 1e-36))), inside)


@triton.jit(do_not_specialize=["n", "ignored"], debug=True)
def cross_entropy(logits, labels, losses, totals, n, ignored, COLUMNS: tl.constexpr):
    """A program has one row, of any length. `totals` gets its log-sum-exp."""
    row = tl.program_id(0).to(tl.int64)
    label, peak, mass = tl.load(labels + row), -3.4028234e38, 0.0
    is_counted = label != ignored
    tl.device_assert(~is_counted | ((label >= 0) & (label < n)), "a label is out of range")
    for first in range(0, n, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        v = tl.load(logits + row * n + columns, columns < n, -float("inf")).to(tl.float32)
        higher = greater(peak, greatest(v, 0))
        mass, peak = mass * tl.exp(peak - higher) + tl.sum(tl.exp(v - higher)), higher
    total = peak + tl.log(mass)
    tl.store(totals + row, total)
    tl.store(
        losses + row, tl.where(is_counted, total - read(logits + row * n + label, is_counted), 0.0)
    )


@triton.jit(do_not_specialize=["n", "ignored"])
def cross_entropy_backward(
    gradient, logits, labels, totals, out, n, ignored, COLUMNS: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    columns, label = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS), tl.load(labels + row)
    chances = tl.exp(read(logits + row * n + columns, columns < n) - tl.load(totals + row))
    if label // COLUMNS == tl.program_id(1):
        is_label = tl.arange(0, COLUMNS) == (label % COLUMNS).to(tl.int32)
        chances = tl.where(is_label, chances - 1, chances)
    weight = tl.where(label == ignored, 0.0, tl.load(gradient + row))
    tl.store(out + row * n + columns, chances * weight, columns < n)
