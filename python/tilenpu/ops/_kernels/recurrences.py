"""Elementwise functions that loop for as long as the data says."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["size"])
def recur(xs, ys, out, size, WHAT: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x, y = tl.load(xs + i, i < size, 0), tl.load(ys + i, i < size, 0)
    if WHAT == "gcd":
        result = _gcd(tl.abs(x), tl.abs(y))
    elif WHAT == "pow":
        result = _power(x, y)
    else:
        result = _polynomial(x, y, WHAT)
    tl.store(out + i, result, i < size)


@triton.jit
def _any(flags):
    return tl.max(tl.where(flags, 1.0, 0.0)) > 0


@triton.jit
def _gcd(x, y):
    while _any(y != 0):
        x, y = tl.where(y != 0, y, x), x % tl.where(y != 0, y, 1)
    return tl.abs(x)


@triton.jit
def _power(base, exponent):
    result = tl.where((exponent < 0) & (tl.abs(base) != 1), 0, 1).to(base.dtype)
    exponent = tl.where(exponent < 0, exponent & 1, exponent)
    while _any(exponent != 0):
        result = tl.where(exponent & 1 != 0, result * base, result)
        base, exponent = base * base, exponent >> 1
    return result


@triton.jit
def _polynomial(x, degree, FAMILY: tl.constexpr):
    """By the recurrence of three terms. Chebyshev's families are "t", "u", "v" and "w"."""
    before = tl.full(x.shape, 1, x.dtype)
    if FAMILY == "u" or FAMILY == "hermite_h":
        last = 2 * x
    elif FAMILY == "v":
        last = 2 * x - 1
    elif FAMILY == "w":
        last = 2 * x + 1
    elif FAMILY == "laguerre":
        last = 1 - x
    else:
        last = x
    result = tl.where(degree < 0, 0, tl.where(degree == 0, before, last))
    for k in range(1, tl.max(degree)):
        if FAMILY == "hermite_h":
            new = 2 * x * last - 2 * k * before
        elif FAMILY == "hermite_he":
            new = x * last - k * before
        elif FAMILY == "laguerre":
            new = ((2 * k + (1 - x)) * last - k * before) / (k + 1)
        elif FAMILY == "legendre":
            new = ((2 * k + 1) * x * last - k * before) / (k + 1)
        else:
            new = 2 * x * last - before
        before, last = last, new
        result = tl.where(k < degree, new, result)
    return result
