"""The order of elements along rows. Of equal ones the earlier comes first, and NaN is greatest."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.common import greatest

_LEAST_NORMAL = tl.constexpr(1 << 23)
"""From here on, up to infinity's, the bits of an f32 are in the order of their values."""


@triton.jit
def _keys(x, DESCENDING: tl.constexpr):
    """Signed integers that ascend in the wanted order, and need no more bits than `x`, or 16."""
    BITS: tl.constexpr = x.dtype.primitive_bitwidth
    most: tl.constexpr = (1 << max(BITS, 16) - 1) - 1
    if BITS < 16:
        key = x.to(tl.int32)
    else:
        key = x.to(tl.int16 if BITS == 16 else tl.int32 if BITS == 32 else tl.int64, bitcast=True)
        key = key.to(tl.int32) if BITS == 16 else key
        if x.dtype.is_floating():
            infinity: tl.constexpr = most >> x.dtype.fp_mantissa_width << x.dtype.fp_mantissa_width
            size = key & most
            key = tl.where(size > infinity, most, tl.where(key < 0, -size, size))
        elif x.dtype.is_int_unsigned():
            key ^= -most - 1
    return ~key if DESCENDING else key


@triton.jit
def sorted_integers(x):
    """Of i32 from 0 to 2**30. The chip sorts only floats."""
    ordered = tl.sort((x + _LEAST_NORMAL).to(tl.float32, bitcast=True))
    return ordered.to(tl.int32, bitcast=True) - _LEAST_NORMAL


@triton.jit
def order_of(x, inside, DESCENDING: tl.constexpr):
    """For a matrix, the columns of each row in their order. Those not `inside` end each row.

    A radix sort: each round sorts 16 bits of the keys, with the present order below them.
    """
    BITS: tl.constexpr = max(x.dtype.primitive_bitwidth, 16)
    N: tl.constexpr = x.shape[1]
    key, order = _keys(x, DESCENDING), None
    for shift in tl.static_range(0, BITS, 16):
        digit = (key >> shift).to(tl.int32)
        digit = tl.where(inside, digit + 0x8000, 0x10000) if shift + 16 == BITS else digit & 0xFFFF
        if shift:
            digit = tl.gather(digit, order, 1)
        moves = sorted_integers(digit * N + tl.arange(0, N)[None, :]) & (N - 1)
        order = tl.gather(order, moves, 1) if shift else moves
    return order


@triton.jit
def leading(x, count, KEPT: tl.constexpr):
    """The first `KEPT` columns of the descending `order_of`. Only `count` need be right."""
    N: tl.constexpr = x.shape[1]
    j = tl.arange(0, KEPT)[None, :]
    if x.dtype.primitive_bitwidth == 16 and KEPT <= 8:
        # With its column, each key is unique and fits a float, so a few maxima beat a sort.
        codes = (_keys(x, False) + 0x8000) * N + (N - 1 - tl.arange(0, N))[None, :]
        codes = (codes + _LEAST_NORMAL).to(tl.float32, bitcast=True)
        found = tl.zeros((x.shape[0], KEPT), tl.float32)
        for rank in range(count):
            top = greatest(codes, 1, True)
            codes = tl.where(codes == top, 0.0, codes)
            found += top * tl.where(j == rank, 1.0, 0.0)
        order = N - 1 - (found.to(tl.int32, bitcast=True) & (N - 1))
    else:
        order = tl.gather(order_of(x, True, True), j.broadcast_to(x.shape[0], KEPT), 1)
    return order


@triton.jit(do_not_specialize=["m", "length", "count"])
def sort_blocks(
    x, values, places, m, length, count,
    DESCENDING: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Sorts each block of each row. The results' rows have only the first `count` elements."""
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    first = tl.program_id(1) * BLOCK
    i = first + tl.arange(0, BLOCK)[None, :]
    v = tl.load(x + rows * length + i, (rows < m) & (i < length))
    order, kept = order_of(v, i < length, DESCENDING), (rows < m) & (i < count)
    tl.store(values + rows * count + i, tl.gather(v, order, 1), kept)
    tl.store(places + rows * count + i, first + order, kept)


@triton.jit
def _taken_from_first(a, b, in_a, in_b, count, DESCENDING: tl.constexpr):
    """How many of the first `count` of two merged runs come from the one at `a`."""
    low, high = tl.maximum(count - in_b, 0), tl.minimum(count, in_a)
    while low < high:
        middle = low + (high - low) // 2
        other = _keys(tl.load(b + count - 1 - middle), DESCENDING)
        is_taken = _keys(tl.load(a + middle), DESCENDING) <= other
        low, high = tl.where(is_taken, middle + 1, low), tl.where(is_taken, high, middle)
    return low


@triton.jit
def _joined(x, a, b, from_a, size, i):
    return tl.where(
        i < from_a,
        tl.load(x + a + i, i < from_a),
        tl.load(x + b - from_a + i, (i >= from_a) & (i < size)),
    )


@triton.jit
def _count_from_first(a, b, in_a, in_b, count, DESCENDING: tl.constexpr, BLOCK: tl.constexpr):
    """`_taken_from_first` for up to `BLOCK`, by trying every cut at once."""
    i = tl.arange(0, BLOCK)
    last, mine = count - 1 - i, tl.load(a + i, i < tl.minimum(in_a, count))
    theirs = tl.gather(tl.load(b + i, i < tl.minimum(in_b, count)), tl.maximum(last, 0), 0)
    is_taken = (last >= in_b) | (_keys(mine, DESCENDING) <= _keys(theirs, DESCENDING))
    return tl.sum(tl.where(is_taken & (i < tl.minimum(in_a, count)), 1.0, 0.0)).to(tl.int32)


@triton.jit(do_not_specialize=["length", "count", "run", "share"])
def merge_runs(
    x, sources, values, places, length, count, run, share,
    DESCENDING: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Merges pairs of sorted runs. A program has a `share` of one pair's result.

    For each block it finds what comes from each run, and sorts that.
    """
    row, first = tl.program_id(0).to(tl.int64), tl.program_id(1) * share
    x, sources, i = x + row * length, sources + row * length, tl.arange(0, BLOCK)[None, :]
    start = first // run // 2 * 2 * run
    middle = start + tl.minimum(run, length - start)
    end = middle + tl.minimum(run, length - middle)
    a = start + _taken_from_first(
        x + start, x + middle, middle - start, end - middle, first - start, DESCENDING
    )
    for done in range(first, tl.minimum(first + share, count), BLOCK):
        b, size = middle + done - a, tl.minimum(BLOCK, length - done)
        taken = _count_from_first(x + a, x + b, middle - a, end - b, size, DESCENDING, BLOCK)
        v, at, kept = _joined(x, a, b, taken, size, i), row * count + done + i, i < count - done
        order = order_of(v, i < size, DESCENDING)
        tl.store(values + at, tl.gather(v, order, 1), kept)
        tl.store(places + at, tl.gather(_joined(sources, a, b, taken, size, i), order, 1), kept)
        a += taken


@triton.jit(do_not_specialize=["length"])
def leaders(x, out, length, DESCENDING: tl.constexpr, GROUPS: tl.constexpr, SIZE: tl.constexpr):
    """Of each group of `SIZE` neighbours, the value that would come first."""
    row, i = (
        tl.program_id(0).to(tl.int64),
        tl.program_id(1) * GROUPS * SIZE + tl.arange(0, GROUPS * SIZE),
    )
    kind: tl.constexpr = x.dtype.element_ty
    if kind.is_floating():
        v = tl.load(x + row * length + i, i < length, -float("inf") if DESCENDING else float("nan"))
        v = v.to(tl.float32) if kind == tl.bfloat16 else v
    else:
        last: tl.constexpr = kind.get_int_min_value() if DESCENDING else kind.get_int_max_value()
        v = tl.load(x + row * length + i, i < length, last)
    v = greatest(v.reshape(GROUPS, SIZE), 1) if DESCENDING else tl.min(v.reshape(GROUPS, SIZE), 1)
    groups, count = tl.program_id(1) * GROUPS + tl.arange(0, GROUPS), tl.cdiv(length, SIZE)
    tl.store(out + row * count + groups, v, groups < count)


@triton.jit(do_not_specialize=["length", "count"])
def sort_groups(
    x, groups, values, places, length, count,
    DESCENDING: tl.constexpr, GROUPS: tl.constexpr, SIZE: tl.constexpr,
):  # fmt: skip
    """The first `count` elements of a row, from the `count` groups whose leaders come first."""
    row, j = tl.program_id(0).to(tl.int64), tl.arange(0, GROUPS)
    starts = (
        sorted_integers(tl.load(groups + row * count + j, j < count, tl.cdiv(length, SIZE))) * SIZE
    )
    # A short last group is read from further back, so that every copy is whole.
    wanted, own = (
        starts[:, None],
        tl.minimum(starts, length - SIZE)[:, None] + tl.arange(0, SIZE)[None, :],
    )
    v = tl.load(x + row * length + own).reshape(1, GROUPS * SIZE)
    order = order_of(v, (own >= wanted).reshape(1, GROUPS * SIZE), DESCENDING)
    i = tl.arange(0, GROUPS * SIZE)[None, :]
    tl.store(values + row * count + i, tl.gather(v, order, 1), i < count)
    tl.store(
        places + row * count + i, tl.gather(own.reshape(1, GROUPS * SIZE), order, 1), i < count
    )


@triton.jit(do_not_specialize=["length", "count"])
def put_back(values, places, out, length, count, BLOCK: tl.constexpr):
    """A row of zeros, with the values at their places."""
    row, i = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    for first in range(0, length, BLOCK):
        tl.store(out + row * length + first + i, 0.0, i < length - first)
    tl.debug_barrier()
    for first in range(0, count, 64):
        j = first + tl.arange(0, 64)
        at = row * length + tl.load(places + row * count + j, j < count, 0)
        tl.store(out + at, tl.load(values + row * count + j, j < count), j < count)
