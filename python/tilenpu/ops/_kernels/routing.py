"""Chooses experts, and moves whole rows to or from the places that an index gives."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.common import greatest, read
from tilenpu.ops._kernels.orders import leading, sorted_integers

MOST_EXPERTS = tl.constexpr(1 << 18)


@triton.jit
def _softmax(x, inside):
    x = tl.where(inside, x.to(tl.float32), -float("inf"))
    weights = tl.exp(x - greatest(x, 1, True))
    return weights * (1 / tl.sum(weights, 1, keep_dims=True))


@triton.jit(do_not_specialize=["m", "n", "count"])
def choose(
    logits, weights, experts, m, n, count,
    RENORMALISED: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr, KEPT: tl.constexpr,
):  # fmt: skip
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    i, j = tl.arange(0, BLOCK)[None, :], tl.arange(0, KEPT)[None, :]
    x = tl.load(logits + rows * n + i, (rows < m) & (i < n), -float("inf"))
    order, kept = leading(x, count, KEPT), (rows < m) & (j < count)
    x = x.to(tl.float32)
    if RENORMALISED:
        chances = _softmax(tl.gather(x, order, 1), j < count)
    else:
        peak = greatest(x, 1, True)
        mass = tl.sum(tl.exp(x - peak), 1, keep_dims=True)
        chances = tl.exp(tl.gather(x, order, 1) - peak) / mass
    tl.store(weights + rows * count + j, chances, kept)
    tl.store(experts + rows * count + j, order, kept)


@triton.jit(do_not_specialize=["m", "n", "count"])
def choose_backward(
    gradient, logits, weights, experts, out, m, n, count,
    RENORMALISED: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    i = tl.arange(0, BLOCK)[None, :]
    chances, direct = tl.zeros((ROWS, BLOCK), tl.float32), tl.zeros((ROWS, BLOCK), tl.float32)
    for j in range(count):
        at = rows * count + j
        own = tl.where(i == tl.load(experts + at, rows < m), read(weights + at, rows < m), 0.0)
        chances, direct = chances + own, direct + own * read(gradient + at, rows < m)
    inside = (rows < m) & (i < n)
    if not RENORMALISED:
        chances = _softmax(read(logits + rows * n + i, inside), i < n)
    tl.store(out + rows * n + i, direct - chances * tl.sum(direct, 1, keep_dims=True), inside)


@triton.jit(do_not_specialize=["n"], debug=True)
def sort_copies(experts, keys, n, BLOCK: tl.constexpr):
    """Sorts each block. A key has the expert, and below that the copy's number in its block."""
    i, first = tl.arange(0, BLOCK), tl.program_id(0) * BLOCK
    expert = tl.load(experts + first + i, i < n - first, 0)
    tl.device_assert((expert >= 0) & (expert < MOST_EXPERTS), "an expert is out of range")
    expert = tl.where(i < n - first, expert.to(tl.int32), MOST_EXPERTS)
    tl.store(keys + first + i, sorted_integers(expert * BLOCK + i))


@triton.jit(do_not_specialize=["n"])
def rank_copies(experts, keys, places, n, BLOCK: tl.constexpr, OWN: tl.constexpr):
    """Counts the copies ahead of each, by bisection in every sorted block."""
    i = tl.program_id(0) * OWN + tl.arange(0, OWN)
    base, place = tl.load(experts + i, i < n, 0).to(tl.int32) * BLOCK, tl.zeros((OWN,), tl.int32)
    for block in range(tl.cdiv(n, BLOCK)):
        others = tl.load(keys + block * BLOCK + tl.arange(0, BLOCK))
        own = base + tl.minimum(tl.maximum(i - block * BLOCK, 0), BLOCK)
        ahead, step = tl.zeros((OWN,), tl.int32), BLOCK
        for _ in range(BLOCK.value.bit_length()):
            step = (step + 1) // 2
            # The sign of the difference, as -1 or 0, is cheaper than a comparison.
            ahead += (tl.gather(others, ahead + (step - 1), 0) - own >> 31) * -step
        place += ahead
    tl.store(places + i, place, i < n)


@triton.jit(do_not_specialize=["m", "room"], debug=True)
def scatter_rows(
    x, places, factors, out, m, room, n,
    COPIES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each row of `x` goes to its places, times their factors. A negative place gets nothing."""
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    v = tl.load(x + rows * n + columns, (rows < m) & (columns < n))
    for copy in range(COPIES):
        place, moved = tl.load(places + rows * COPIES + copy, rows < m, -1), v
        tl.device_assert(place < room, "a place is out of range")
        if factors is not None:
            moved = v.to(tl.float32) * read(factors + rows * COPIES + copy, rows < m)
        tl.store(out + place.to(tl.int64) * n + columns, moved, (place >= 0) & (columns < n))


@triton.jit(do_not_specialize=["room"], debug=True)
def gather_rows(x, places, factors, out, room, n, COPIES: tl.constexpr, COLUMNS: tl.constexpr):
    """Each row of `out` is the sum of those at its places, times their factors."""
    row, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((COLUMNS,), tl.float32)
    for copy in tl.static_range(COPIES):  # so that several rows are on their way at once
        place = tl.load(places + row * COPIES + copy).to(tl.int64)
        tl.device_assert((place >= 0) & (place < room), "a place is out of range")
        v = tl.load(x + place * n + columns, columns < n).to(tl.float32)
        total += v if factors is None else v * tl.load(factors + row * COPIES + copy).to(tl.float32)
    tl.store(out + row * n + columns, total, columns < n)


@triton.jit(do_not_specialize=["copies"])
def gradient_of_factors(gradient, x, places, out, copies, n, COLUMNS: tl.constexpr):
    i, total = tl.program_id(0).to(tl.int64), tl.zeros((COLUMNS,), tl.float32)
    place = tl.load(places + i).to(tl.int64)
    for first in range(0, n, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        g = read(gradient + i // copies * n + columns, columns < n)
        total += g * read(x + place * n + columns, columns < n)
    tl.store(out + i, tl.sum(total))
