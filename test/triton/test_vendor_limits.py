"""What the chip's DMA, vector library and cube cannot do as written, under both libraries."""

from importlib.util import find_spec

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu

_HAS_VENDOR = all(map(find_spec, ("ascendnpuir", "llvmlite")))


@pytest.fixture(params=["builtin", "vendor"])
def launch(request):
    if request.param == "vendor" and not _HAS_VENDOR:
        pytest.skip("needs the vendor extra")

    def run(kernel, *args, grid=(1,)):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device("Ascend910B1", check=True, library=request.param):
            return kernel[grid](*args)

    return run


def counting(size, dtype):
    return (np.arange(size) % 101).astype(dtype)


@triton.jit(do_not_specialize=["start", "row", "column", "low", "high"])
def strided(
    x, y, start, row, column, low, high, M: tl.constexpr, N: tl.constexpr, HOW: tl.constexpr
):
    i, j = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    apart, dense, mask = start + i * row + j * column, i * N + j, (j >= low) & (j < high)
    if HOW == "load":
        tl.store(y + dense, tl.load(x + apart, mask, other=-7))
    elif HOW == "store":
        tl.store(y + apart, tl.load(x + dense), mask)
    else:
        tl.atomic_add(y + apart, tl.load(x + dense), mask)


@pytest.mark.parametrize("how", ["load", "store", "add"])
@pytest.mark.parametrize(
    ("dtype", "m", "n"),
    [("float32", 1, 2048), ("float16", 32, 32), ("int8", 2, 64), ("int32", 4, 4)],
)
def test_any_stride_at_run_time(launch, how, dtype, m, n):
    if (how, dtype) == ("add", "int8"):
        dtype = "int64"  # Triton has no atomics on bytes.
    size = 8 * m * n
    strides = [(3 * n, 3), (n, 1), (-2 * n, -1), (1, m), (-n, 1)] + [(0, 0)] * (how != "store")
    for (row, column), (low, high) in zip(strides, [(0, n), (1, n - 1)] * 3, strict=False):
        apart = size // 2 + np.arange(m)[:, None] * row + np.arange(low, high) * column
        dense = np.arange(m)[:, None] * n + np.arange(low, high)
        x, y = counting(size, dtype) % (2 if row == 0 else 101), np.ones(size, dtype)
        expected = y.copy()
        if how == "load":
            expected[: m * n] = -7
            expected[dense] = x[apart]
        elif how == "store":
            expected[apart] = x[dense]
        else:
            np.add.at(expected, apart, x[dense])
        launch(strided, x, y, size // 2, row, column, low, high, m, n, how)
        assert_array_equal(y, expected, err_msg=f"strides {row}, {column}")


@triton.jit
def scatter(x, places, y, n, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(y + tl.load(places + i), tl.load(x + i), i < n)


def test_scatter_of_more_than_is_spread_at_once(launch):
    x, y = np.arange(4096, dtype=np.float32), np.zeros(4096, np.float32)
    places = np.random.default_rng(0).permutation(4096).astype(np.int32)
    launch(scatter, x, places, y, 3000, 4096)
    assert_array_equal(y[places], np.where(x < 3000, x, 0))


@triton.jit
def narrow_beside(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    a = tl.load(x + i)
    tl.store(y + i, a.to(tl.int8) ^ (a >> 3).to(tl.int8))


@pytest.mark.parametrize(("dtype", "n"), [("int32", 64), ("int16", 512), ("int32", 2048)])
def test_wrapping_cast_to_bytes(launch, dtype, n):
    x, y = (np.arange(n) * 37 - 9000).astype(dtype), np.zeros(n, np.int8)
    launch(narrow_beside, x, y, n)
    assert_array_equal(y, (x ^ x >> 3).astype(np.int8))


@triton.jit
def sort_rows(x, y, M: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
    values = tl.load(x + at)
    tl.store(y + at, tl.sort(values, 1) - values)


@pytest.mark.parametrize(("m", "n"), [(1, 4), (8, 16)])
def test_sort_of_short_rows(launch, m, n):
    x = np.random.default_rng(0).standard_normal((m, n), np.float32)
    y = np.zeros_like(x)
    launch(sort_rows, x, y, m, n)
    assert_array_equal(y, np.sort(x) - x)


@triton.jit(do_not_specialize=["start", "stride"])
def product(a, b, bias, c, start, stride, out_stride, M: tl.constexpr, N: tl.constexpr):
    i, j, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 16)
    lhs, rhs = tl.load(a + start + i * stride + k[None, :]), tl.load(b + k[:, None] * N + j)
    total = tl.dot(lhs, rhs, tl.broadcast_to(tl.load(bias + tl.arange(0, N))[None, :], M, N))
    tl.store(c + M * N + i * out_stride + j, total)


@pytest.mark.parametrize(
    ("m", "n", "stride", "sign"),
    [(32, 32, 16, 1), (32, 32, -16, -1), (32, 32, 0, 1), (16, 512, 16, 1), (16, 2048, 16, 1)],
)
def test_limits_of_the_cube(launch, m, n, stride, sign):
    a, b, bias = (counting(size, "float32") for size in (32 * m, 16 * n, n))
    c, rows = np.zeros((2 * m, n), np.float32), np.arange(m)
    launch(product, a, b, bias, c, 16 * m, stride, sign * n, m, n)
    lhs = a[16 * m + rows[:, None] * stride + np.arange(16)]
    assert_array_equal(c[m + sign * rows], lhs @ b.reshape(16, n) + bias)
