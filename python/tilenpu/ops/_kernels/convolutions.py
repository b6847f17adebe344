"""Convolutions of tensors with contiguous channels, as products whose rows are positions.

`geometry` has, for each axis of positions: the output's size, the input's size and stride, and the
window's size, step, padding and dilation. A tap is a place in the window, counted through all axes.
"""

import triton
import triton.language as tl


@triton.jit
def _sources(rows, tap, batch_stride, geometry):
    """The offset of the input's position that each row of the output meets, and if there is one."""
    offsets, inside = tl.zeros(rows.shape, tl.int64), tl.full(rows.shape, 1, tl.int1)
    for axis in tl.static_range(len(geometry) - 1, -1, -1):
        outputs, size, stride, window, step, padding, dilation = geometry[axis]
        i = rows % outputs * step + (tap % window * dilation - padding)
        offsets, inside = offsets + i.to(tl.int64) * stride, inside & (i >= 0) & (i < size)
        rows, tap = rows // outputs, tap // window
    return offsets + rows.to(tl.int64) * batch_stride, inside


@triton.jit
def _offset(index, sizes, strides):
    """The first stride is that of an axis of any size, ahead of those of `sizes`."""
    offset = tl.zeros_like(index).to(tl.int64)
    for axis in tl.static_range(len(sizes) - 1, -1, -1):
        offset += (index % sizes[axis]).to(tl.int64) * strides[axis + 1]
        index //= sizes[axis]
    return offset + index.to(tl.int64) * strides[0]


@triton.jit(do_not_specialize=["m", "taps", "x_batch"])
def convolve(
    x, w, bias, out, m, n, k, taps, x_batch, geometry,
    window, w_taps, w_group, w_step, w_column, outputs, out_strides,
    PER_CHANNEL: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """A group has `k` inputs and `n` outputs. With `PER_CHANNEL`, each output has its own input."""
    group, columns = tl.program_id(0), tl.program_id(1) * TN + tl.arange(0, TN)
    rows, depth = tl.program_id(2) * TM + tl.arange(0, TM), tl.arange(0, TK)
    x, w = x + group * k, w + group.to(tl.int64) * w_group + columns[None, :] * w_column
    total, exists = tl.zeros((TM, TN), tl.float32), (columns < n)[None, :]
    for tap in range(taps):
        sources, inside = _sources(rows, tap, x_batch, geometry)
        left, inside = x + sources[:, None], (inside & (rows < m))[:, None]
        right = w + _offset(tap, window, w_taps)
        if PER_CHANNEL:
            v = tl.load(left + columns[None, :], inside & exists, 0.0).to(tl.float32)
            total += v * tl.load(right, exists, 0.0).to(tl.float32)
        else:
            for done in range(0, k, TK):
                at, is_left = done + depth, depth < k - done
                total = tl.dot(
                    tl.load(left + at[None, :], inside & is_left[None, :], 0.0),
                    tl.load(right + at[:, None] * w_step, is_left[:, None] & exists, 0.0),
                    total,
                )
    if bias is not None:
        total += tl.load(bias + group * n + columns[None, :], exists, 0.0).to(tl.float32)
    out += _offset(rows, outputs, out_strides)[:, None] + group * n + columns[None, :]
    tl.store(out, total, (rows < m)[:, None] & exists)


@triton.jit(do_not_specialize=["m", "taps", "share", "x_batch"])
def correlate(
    x, y, out, m, n, k, taps, groups, share, x_batch, geometry,
    PER_CHANNEL: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """The gradient of the weights, from each `share` of the `m` rows of the outputs' gradient `y`.

    `out` is [share, input, tap, group, output].
    """
    part, tap, group = (
        tl.program_id(0) // groups // taps,
        tl.program_id(0) // groups % taps,
        tl.program_id(0) % groups,
    )
    columns = (tl.program_id(1) * TN + tl.arange(0, TN))[None, :]
    inputs, end = tl.program_id(2) * TM + tl.arange(0, TM), tl.minimum(m, (part + 1) * share)
    total = tl.zeros((TK if PER_CHANNEL else TM, TN), tl.float32)
    for done in range(part * share, end, TK):
        rows = done + tl.arange(0, TK)
        sources, inside = _sources(rows, tap, x_batch, geometry)
        left, inside = x + group * k + sources[:, None], (inside & (rows < end))[:, None]
        at = (rows.to(tl.int64)[:, None] * groups + group) * n + columns
        right = tl.load(y + at, (rows < end)[:, None] & (columns < n), 0.0)
        if PER_CHANNEL:
            v = tl.load(left + columns, inside & (columns < n), 0.0)
            total += v.to(tl.float32) * right.to(tl.float32)
        else:
            v = tl.load(left + inputs[None, :], inside & (inputs < k)[None, :], 0.0)
            total = tl.dot(tl.trans(v), right, total)
    if PER_CHANNEL:
        total = tl.sum(total, 0, keep_dims=True)
    at = (((part * k + inputs.to(tl.int64)[:, None]) * taps + tap) * groups + group) * n + columns
    tl.store(out + at, total, (inputs < k)[:, None] & (columns < n))


@triton.jit(do_not_specialize=["m", "n", "parts"])
def transpose(x, out, m, n, parts, TM: tl.constexpr, TN: tl.constexpr):
    """Of a batch of contiguous matrices. With `parts`, of the sum of so many."""
    start = tl.program_id(0).to(tl.int64) * m * n
    rows = tl.program_id(1).to(tl.int64) * TM + tl.arange(0, TM)
    columns = tl.program_id(2).to(tl.int64) * TN + tl.arange(0, TN)
    x += start + rows[:, None] * n + columns[None, :]
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    v = tl.load(x, inside)
    if parts is not None:
        for part in range(1, parts):
            v += tl.load(x + tl.cast(part, tl.int64) * m * n, inside)
    out += start + columns[:, None] * m + rows[None, :]
    tl.store(
        out, tl.trans(v.to(out.dtype.element_ty)), (columns < n)[:, None] & (rows < m)[None, :]
    )
