"""Convolutions of tensors with contiguous channels, as products whose rows are positions.

`geometry` has, for each axis of positions: the output's size, the input's size and stride, and the
window's size, step, padding and dilation. A tap is a place in the window, counted through all axes.
"""

import triton
import triton.language as tl

from tilenpu.ops._kernels.common import read


@triton.jit
def _sources(rows, tap, batch_stride, geometry, SKIPPED: tl.constexpr = 0):
    """The offset of the input's position that each row of the output meets, and if there is one.

    With the last axis `SKIPPED`, rows and taps are counted without it.
    """
    offsets, inside = tl.zeros_like(rows).to(tl.int64), True
    for axis in tl.static_range(len(geometry) - 1 - SKIPPED, -1, -1):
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


@triton.jit
def _start(bias, columns, exists, ROWS: tl.constexpr):
    """The cube can start its sums from a row, but not add one."""
    row = tl.zeros(columns.shape, tl.float32) if bias is None else read(bias + columns, exists)
    return row.broadcast_to(ROWS, columns.shape[1])


@triton.jit(do_not_specialize=["m", "taps", "x_batch"])
def convolve(
    x, w, bias, out, m, n, k, taps, x_batch, geometry,
    window, w_taps, w_group, w_step, w_column, outputs, out_strides,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """A group has `k` inputs and `n` outputs."""
    group, columns = tl.program_id(0), (tl.program_id(1) * TN + tl.arange(0, TN))[None, :]
    rows, depth = tl.program_id(2) * TM + tl.arange(0, TM), tl.arange(0, TK)
    x, w = x + group * k, w + group.to(tl.int64) * w_group + columns * w_column
    total, steps = _start(bias, group * n + columns, columns < n, TM), tl.cdiv(k, TK)
    for step in range(taps * steps):
        tap, done = step // steps, step % steps * TK
        sources, inside = _sources(rows, tap, x_batch, geometry)
        at, is_left = done + depth, depth < k - done
        inside = (inside & (rows < m))[:, None] & is_left[None, :]
        v = tl.load(x + sources[:, None] + at[None, :], inside, 0.0)
        weights = w + _offset(tap, window, w_taps) + at[:, None] * w_step
        total = tl.dot(v, tl.load(weights, is_left[:, None] & (columns < n), 0.0), total)
    out += _offset(rows, outputs, out_strides)[:, None] + group * n + columns
    tl.store(out, total, (rows < m)[:, None] & (columns < n))


@triton.jit(do_not_specialize=["m", "taps", "share", "x_batch"])
def correlate(
    x, y, out, m, n, k, taps, groups, share, x_batch, geometry,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    """The gradient of the weights, from each `share` of the `m` rows of the outputs' gradient `y`.

    `out` is [share, input, tap, group, output].
    """
    group, rest = tl.program_id(0) % groups, tl.program_id(0) // groups
    part, tap, total = rest // taps, rest % taps, tl.zeros((TM, TN), tl.float32)
    columns = (tl.program_id(1) * TN + tl.arange(0, TN))[None, :]
    inputs, end = tl.program_id(2) * TM + tl.arange(0, TM), tl.minimum(m, (part + 1) * share)
    for done in range(part * share, end, TK):
        rows = done + tl.arange(0, TK)
        sources, inside = _sources(rows, tap, x_batch, geometry)
        inside = (inside & (rows < end))[:, None] & (inputs < k)[None, :]
        v = tl.load(x + group * k + sources[:, None] + inputs[None, :], inside, 0.0)
        at = (rows.to(tl.int64)[:, None] * groups + group) * n + columns
        total = tl.dot(
            tl.trans(v), tl.load(y + at, (rows < end)[:, None] & (columns < n), 0.0), total
        )
    at = (((part * k + inputs.to(tl.int64)[:, None]) * taps + tap) * groups + group) * n + columns
    tl.store(out + at, total, (inputs < k)[:, None] & (columns < n))


@triton.jit
def _stretch(block, geometry, TM: tl.constexpr):
    """A line of outputs along the last axis, a column of `TM` places in it, and its length."""
    length = geometry[len(geometry) - 1][0]
    blocks = tl.cdiv(length, TM)
    return block // blocks, (block % blocks * TM + tl.arange(0, TM))[:, None], length


@triton.jit
def _met(x, line, places, tap, exists, x_batch, geometry):
    """The inputs that a stretch of outputs meets at a tap, which are one copy."""
    length, size, stride, window, step, padding, dilation = geometry[len(geometry) - 1]
    start, inside = _sources(line, tap // window, x_batch, geometry, 1)
    i = places * step + (tap % window * dilation - padding)
    inside = inside & (i >= 0) & (i < size) & (places < length) & exists
    return tl.load(x + start + i.to(tl.int64) * stride, inside, 0.0).to(tl.float32)


@triton.jit(do_not_specialize=["taps", "x_batch"])
def convolve_channels(
    x, w, bias, out, n, taps, x_batch, geometry, window, w_taps, lines, line_strides, out_step,
    TM: tl.constexpr, TN: tl.constexpr,
):  # fmt: skip
    """`convolve` where each output has its own input, which would leave the cube idle."""
    line, places, length = _stretch(tl.program_id(0), geometry, TM)
    columns = (tl.program_id(1) * TN + tl.arange(0, TN))[None, :]
    total = _start(bias, columns, columns < n, TM)
    for tap in range(taps):
        weights = read(w + _offset(tap, window, w_taps) + columns, columns < n)
        total += _met(x + columns, line, places, tap, columns < n, x_batch, geometry) * weights
    out += _offset(line, lines, line_strides) + places.to(tl.int64) * out_step + columns
    tl.store(out, total, (places < length) & (columns < n))


@triton.jit(do_not_specialize=["blocks", "x_batch"])
def correlate_channels(x, y, out, blocks, n, x_batch, geometry, TM: tl.constexpr, TN: tl.constexpr):
    """`correlate` for the same. `out` is [share, tap, channel]."""
    part, tap, total = tl.program_id(0), tl.program_id(1), tl.zeros((TM, TN), tl.float32)
    columns = (tl.program_id(2) * TN + tl.arange(0, TN))[None, :]
    for block in range(part, blocks, tl.num_programs(0)):
        line, places, length = _stretch(block, geometry, TM)
        at = (line.to(tl.int64) * length + places) * n + columns
        v = _met(x + columns, line, places, tap, columns < n, x_batch, geometry)
        total += v * read(y + at, (places < length) & (columns < n))
    out += (part * tl.num_programs(1) + tap) * n + columns
    tl.store(out, tl.sum(total, 0, keep_dims=True), columns < n)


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
