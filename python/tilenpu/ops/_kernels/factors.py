"""Factors of matrices. A program has one contiguous matrix, which it updates in global memory."""

import triton
import triton.language as tl

_ROWS: tl.constexpr = tl.constexpr(16)
_COLUMNS: tl.constexpr = tl.constexpr(64)
_MOST_SWEEPS: tl.constexpr = tl.constexpr(40)
_SIZES = ["m", "n", "count"]


@triton.jit
def _own(batch, size):
    return batch + tl.program_id(0).to(tl.int64) * size


@triton.jit
def _copied(source, out, size):
    """This program's matrix in `out`, having been filled."""
    source, out = _own(source, size), _own(out, size)
    for first in range(0, size, 1024):
        i = first + tl.arange(0, 1024)
        tl.store(out + i, tl.load(source + i, i < size), i < size)
    tl.debug_barrier()
    return out


@triton.jit
def _divide(vector, step, start, end, divisor):
    tl.debug_barrier()
    for first in range(start, end, _COLUMNS):
        i = first + tl.arange(0, _COLUMNS)
        tl.store(vector + i * step, tl.load(vector + i * step, i < end, 0) / divisor, i < end)
    tl.debug_barrier()


@triton.jit
def _eliminate(a, m, n, k, start, factors, step):
    """From each row below row k, subtracts its factor times that row, from column `start` on."""
    for left in range(start, n, _COLUMNS):
        j = left + tl.arange(0, _COLUMNS)[None, :]
        row = tl.load(a + k * n + j, j < n, 0)
        _subtract_below(a, m, n, k, j, row, factors, step)
    tl.debug_barrier()


@triton.jit
def _subtract_below(a, m, n, k, j, row, factors, step):
    for top in range(k + 1, m, _ROWS):
        i = top + tl.arange(0, _ROWS)[:, None]
        at, inside = a + i * n + j, (i < m) & (j < n)
        tl.store(at, tl.load(at, inside, 0) - tl.load(factors + i * step, i < m, 0) * row, inside)


@triton.jit(do_not_specialize=_SIZES)
def lu(source, out, pivots, m, n, count, PIVOTS: tl.constexpr):
    """Gaussian elimination, with LAPACK's results."""
    a, pivots = _copied(source, out, m * n), _own(pivots, count)
    for k in range(count):
        best, pivot = k, tl.load(a + k * n + k)
        if PIVOTS:
            for i in range(k + 1, m):
                other = tl.load(a + i * n + k)
                best = tl.where(tl.abs(other) > tl.abs(pivot), i, best)
                pivot = tl.where(tl.abs(other) > tl.abs(pivot), other, pivot)
            tl.debug_barrier()
            if best != k:
                for left in range(0, n, _COLUMNS):
                    j = left + tl.arange(0, _COLUMNS)
                    upper, lower = tl.load(a + k * n + j, j < n), tl.load(a + best * n + j, j < n)
                    tl.debug_barrier()
                    tl.store(a + k * n + j, lower, j < n)
                    tl.store(a + best * n + j, upper, j < n)
        tl.store(pivots + k, best + 1)
        _divide(a + k, n, k + 1, m, tl.where(pivot == 0, 1, pivot))
        _eliminate(a, m, n, k, k + 1, a + k, n)


@triton.jit(do_not_specialize=["m", "count"], debug=True)
def order_of_rows(pivots, order, m, count):
    """Follows each row back through the exchanges."""
    pivots, order = _own(pivots, count), _own(order, m)
    for top in range(0, m, _COLUMNS):
        i = top + tl.arange(0, _COLUMNS)
        source = i
        for back in range(count):
            k = count - 1 - back
            other = tl.load(pivots + k) - 1
            tl.device_assert((other >= 0) & (other < m), "a pivot is out of range")
            source = tl.where(source == k, other, tl.where(source == other, k, source))
        tl.store(order + i, source, i < m)


@triton.jit(do_not_specialize=["m", "n"])
def solve_lower(lower, source, out, m, n):
    x, lower = _copied(source, out, m * n), _own(lower, m * m)
    for k in range(m):
        _divide(x + k * n, 1, 0, n, tl.load(lower + k * m + k))
        _eliminate(x, m, n, k, 0, lower + k, m)


@triton.jit
def _reflect(a, m, n, k, start, vector, step, tau):
    """Multiplies the columns from `start` on by 1 - tau v v', where v is 1 at row k."""
    for left in range(start, n, _COLUMNS):
        j = left + tl.arange(0, _COLUMNS)[None, :]
        row = tl.load(a + k * n + j, j < n, 0)
        total = row
        for top in range(k + 1, m, _ROWS):
            i = top + tl.arange(0, _ROWS)[:, None]
            block = tl.load(a + i * n + j, (i < m) & (j < n), 0)
            total += tl.sum(tl.load(vector + i * step, i < m, 0) * block, 0)[None, :]
        tl.debug_barrier()
        tl.store(a + k * n + j, row - tau * total, j < n)
        _subtract_below(a, m, n, k, j, tau * total, vector, step)
    tl.debug_barrier()


@triton.jit(do_not_specialize=_SIZES)
def householder(source, out, taus, m, n, count):
    """QR, with LAPACK's results."""
    a, taus = _copied(source, out, m * n), _own(taus, count)
    for k in range(count):
        head = tl.load(a + k * n + k).to(tl.float64)
        squares = tl.zeros((), tl.float64)
        for i in range(k + 1, m):
            below = tl.load(a + i * n + k).to(tl.float64)
            squares += below * below
        norm = tl.sqrt(head * head + squares)
        diagonal = tl.where(squares == 0, head, tl.where(head < 0, norm, -norm))
        tau = tl.where(squares == 0, 0, 1 - head / diagonal).to(a.dtype.element_ty)
        divisor = tl.where(squares == 0, 1, head - diagonal).to(a.dtype.element_ty)
        _divide(a + k, n, k + 1, m, divisor)
        tl.store(a + k * n + k, diagonal)
        tl.store(taus + k, tau)
        tl.debug_barrier()
        _reflect(a, m, n, k, k + 1, a + k, n, tau)


@triton.jit(do_not_specialize=_SIZES)
def reflect(vectors, taus, source, out, m, n, count, BACKWARDS: tl.constexpr):
    """`vectors` has a column for each reflection."""
    a, vectors, taus = _copied(source, out, m * n), _own(vectors, m * count), _own(taus, count)
    for turn in range(count):
        k = count - 1 - turn if BACKWARDS else turn
        _reflect(a, m, n, k, 0, vectors + k, count, tl.load(taus + k))


@triton.jit(do_not_specialize=_SIZES)
def jacobi(source, out, m, n, count):
    """Rotates pairs of rows, in f64, until their first `count` columns are orthogonal."""
    a = _copied(source, out, m * n)
    sweeps = tl.zeros((), tl.int32)
    while sweeps < _MOST_SWEEPS:
        rotations = tl.zeros((), tl.int32)
        for p in range(m):
            for q in range(p + 1, m):
                rotations += _rotate(a + p * n, a + q * n, n, count)
        sweeps = tl.where(rotations > 0, sweeps + 1, _MOST_SWEEPS)


@triton.jit
def _rotate(first, second, n, count):
    xx, yy, xy = tl.zeros((), tl.float64), tl.zeros((), tl.float64), tl.zeros((), tl.float64)
    for j in range(count):
        x, y = tl.load(first + j), tl.load(second + j)
        xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
    is_needed = tl.abs(xy) > 1e-15 * tl.sqrt(xx) * tl.sqrt(yy)
    if is_needed:
        ratio = (yy - xx) / (2 * xy)
        tangent = tl.where(ratio < 0, -1, 1) / (tl.abs(ratio) + tl.sqrt(1 + ratio * ratio))
        cosine = 1 / tl.sqrt(1 + tangent * tangent)
        for j in range(n):
            x, y = tl.load(first + j), tl.load(second + j)
            tl.store(first + j, cosine * (x - tangent * y))
            tl.store(second + j, cosine * (y + tangent * x))
        tl.debug_barrier()
    return is_needed.to(tl.int32)
