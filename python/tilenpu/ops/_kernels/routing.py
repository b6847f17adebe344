"""Moves whole rows to or from the places that an index gives."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["rows", "copies"], debug=True)
def scatter_rows(x, places, factors, out, rows, copies, n, COLUMNS: tl.constexpr):
    """Place `i` gets row `i // copies`, times factor `i`. A negative place gets nothing."""
    i, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    place = tl.load(places + i).to(tl.int64)
    if place < 0:
        return
    tl.device_assert(place < rows, "a place is out of range")
    v = tl.load(x + i // copies * n + columns, columns < n)
    if factors is not None:
        v = v.to(tl.float32) * tl.load(factors + i).to(tl.float32)
    tl.store(out + place * n + columns, v, columns < n)


@triton.jit(do_not_specialize=["rows", "copies"], debug=True)
def gather_rows(x, places, factors, out, rows, copies, n, COLUMNS: tl.constexpr):
    """Each row of `out` is the sum of those at its `copies` places, times their factors."""
    row, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((COLUMNS,), tl.float32)
    for i in range(row * copies, (row + 1) * copies):
        place = tl.load(places + i).to(tl.int64)
        tl.device_assert((place >= 0) & (place < rows), "a place is out of range")
        v = tl.load(x + place * n + columns, columns < n).to(tl.float32)
        total += v if factors is None else v * tl.load(factors + i).to(tl.float32)
    tl.store(out + row * n + columns, total, columns < n)


@triton.jit(do_not_specialize=["copies"])
def gradient_of_factors(gradient, x, places, out, copies, n, COLUMNS: tl.constexpr):
    i, total = tl.program_id(0).to(tl.int64), tl.zeros((COLUMNS,), tl.float32)
    place = tl.load(places + i).to(tl.int64)
    for first in range(0, n, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        g = tl.load(gradient + i // copies * n + columns, columns < n, 0.0).to(tl.float32)
        total += g * tl.load(x + place * n + columns, columns < n, 0.0).to(tl.float32)
    tl.store(out + i, tl.sum(total))
