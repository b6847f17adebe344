"""Triton kernels of the usual kinds, written as their authors would write them for a GPU."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    total = tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside)
    tl.store(out + at, total, mask=inside)


@triton.jit
def gelu(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, mask=at < n).to(tl.float32)
    tl.store(out + at, 0.5 * value * (1 + tl.erf(value * 0.7071067811865476)), mask=at < n)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, mask=column < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), mask=column < width)


@triton.jit
def layer_norm(x, gain, shift, out, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + column
    row = tl.load(x + at)
    centred = row - tl.sum(row) / WIDTH
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / WIDTH + 1e-5)
    tl.store(out + at, normal * tl.load(gain + column) + tl.load(shift + column))


@triton.jit
def quantize(x, out, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at).to(tl.float32)
    tl.store(out + at, (row / tl.max(tl.abs(row)) * 127).to(tl.int8))


@triton.jit
def argmax(x, out, WIDTH: tl.constexpr):
    row = tl.load(x + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    tl.store(out + tl.program_id(0), tl.argmax(row, 0))


@triton.jit
def column_sums(x, out, height, width, BLOCK: tl.constexpr):
    column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    sums = tl.zeros([BLOCK], tl.float32)
    for top in range(0, height, BLOCK):
        row = top + tl.arange(0, BLOCK)
        sums += tl.sum(tl.load(x + row[:, None] * width + column[None, :]), 0)
    tl.store(out + column, sums)


@triton.jit
def transpose(x, out, height, width, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tile = tl.load(x + row[:, None] * width + column[None, :])
    tl.store(out + column[:, None] * height + row[None, :], tl.trans(tile))


@triton.jit
def embedding(table, tokens, out, TOKENS: tl.constexpr, WIDTH: tl.constexpr):
    position = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    column = tl.arange(0, WIDTH)[None, :]
    vectors = tl.load(table + tl.load(tokens + position)[:, None] * WIDTH + column)
    tl.store(out + position[:, None] * WIDTH + column, vectors)


@triton.jit
def gather(x, indices, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + tl.load(indices + at)))


@triton.jit
def matmul(left, right, out, width, depth, BLOCK: tl.constexpr, STEP: tl.constexpr):
    row = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    column = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    sums = tl.zeros([BLOCK, BLOCK], tl.float32)
    for first in range(0, depth, STEP):
        k = first + tl.arange(0, STEP)
        a = tl.load(left + row * depth + k[None, :])
        sums = tl.dot(a, tl.load(right + k[:, None] * width + column), sums)
    tl.store(out + row * width + column, sums)


@triton.jit
def attention(queries, keys, values, out, length, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tile += tl.program_id(1) * length * WIDTH
    own = tile + tl.program_id(0) * BLOCK * WIDTH
    query = tl.load(queries + own)
    peak = tl.full([BLOCK], -float("inf"), tl.float32)
    mass = tl.zeros([BLOCK], tl.float32)
    mixed = tl.zeros([BLOCK, WIDTH], tl.float32)
    for first in range(0, length, BLOCK):
        logits = tl.dot(query, tl.trans(tl.load(keys + tile + first * WIDTH))) * WIDTH**-0.5
        higher = tl.maximum(peak, tl.max(logits, 1))
        weights = tl.exp(logits - higher[:, None])
        decay = tl.exp(peak - higher)
        mass = mass * decay + tl.sum(weights, 1)
        value = tl.load(values + tile + first * WIDTH)
        mixed = mixed * decay[:, None] + tl.dot(weights.to(value.dtype), value)
        peak = higher
    tl.store(out + own, mixed / mass[:, None])


@triton.jit
def rms_norm(x, gain, out, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    for step in range(ROWS):
        at = (tl.program_id(0) * ROWS + step) * WIDTH + column
        row = tl.load(x + at)
        scale = tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-5)
        tl.store(out + at, row * scale * tl.load(gain + column))


@triton.jit
def log_sum_exp(x, out, width, BLOCK: tl.constexpr):
    peak, mass = -float("inf"), 0.0
    for first in range(0, width, BLOCK):
        column = first + tl.arange(0, BLOCK)
        part = tl.load(x + tl.program_id(0) * width + column, column < width, -float("inf"))
        higher = tl.maximum(peak, tl.max(part))
        mass = mass * tl.exp(peak - higher) + tl.sum(tl.exp(part - higher))
        peak = higher
    tl.store(out + tl.program_id(0), peak + tl.log(mass))


@triton.jit
def convolve(x, taps, out, TAPS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for tap in range(TAPS):
        total += tl.load(x + at + tap) * tl.load(taps + tap)
    tl.store(out + at, total)


@triton.jit
def sparse_rows(starts, columns, weights, x, out, BLOCK: tl.constexpr):
    end = tl.load(starts + tl.program_id(0) + 1)
    sums = tl.zeros([BLOCK], tl.float32)
    for first in range(tl.load(starts + tl.program_id(0)), end, BLOCK):
        at = first + tl.arange(0, BLOCK)
        picked = tl.load(x + tl.load(columns + at, at < end, 0), at < end, 0.0)
        sums += picked * tl.load(weights + at, at < end, 0.0)
    tl.store(out + tl.program_id(0), tl.sum(sums))


@triton.jit
def gated_linear(x, gate, up, out, depth, BLOCK: tl.constexpr):
    row = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    gates, sums = tl.zeros([BLOCK, BLOCK], tl.float32), tl.zeros([BLOCK, BLOCK], tl.float32)
    for first in range(0, depth, BLOCK):
        k = first + tl.arange(0, BLOCK)
        left = tl.load(x + row * depth + k[None, :])
        gates = tl.dot(left, tl.load(gate + k[:, None] * BLOCK + column), gates)
        sums = tl.dot(left, tl.load(up + k[:, None] * BLOCK + column), sums)
    tl.store(out + row * BLOCK + column, gates * tl.sigmoid(gates) * sums)
