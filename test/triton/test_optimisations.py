"""Values of the kernels that the optional passes rewrite, on both chips."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal
from triton.language.extra import libdevice

import tilenpu

RNG = np.random.default_rng
I64 = np.iinfo(np.int64)


@pytest.fixture(params=["Ascend910B1", "Ascend950"])
def run(request):
    def launch(kernel, *args, grid=(1,), **keywords):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device(request.param, check=True):
            return kernel[grid](*args, **keywords)

    return launch


@triton.jit
def wide_comparisons(bounds, x, out):
    start, bound = (
        tl.load(bounds + 2 * tl.program_id(0)),
        tl.load(bounds + 2 * tl.program_id(0) + 1),
    )
    i = tl.arange(0, 64)
    t = start + i.to(tl.int64) * 3
    flags = tl.where(t < bound, 1, 0) + tl.where(t == bound, 2, 0) + tl.where(bound <= t, 4, 0)
    tl.store(out + tl.program_id(0) * 64 + i, flags + tl.load(x + i, t <= bound, 0))


def test_wide_indices_are_compared_exactly(run):
    edges = [I64.min, -(2**32), -(2**31) - 9, -30, 0, 30, 2**31 - 9, 2**32 + 3, I64.max - 189]
    pairs = np.array([(a, b) for a in edges for b in [*edges, I64.max]], np.int64)
    out = np.zeros((len(pairs), 64), np.int32)
    run(wide_comparisons, pairs, np.full(64, 8, np.int32), out, grid=(len(pairs),))
    t, bound = pairs[:, :1] + np.arange(64) * 3, pairs[:, 1:]
    assert_array_equal(out, (t < bound) + 2 * (t == bound) + 4 * (bound <= t) + 8 * (t <= bound))


@triton.jit
def divided(x, table, out, first, count, pitch, A: tl.constexpr, B: tl.constexpr):
    i = (first + tl.program_id(0)) * 256 + tl.arange(0, 256)
    live = i < count
    at = 4096 + i // (A * B) * pitch + i // B % A * (B + 8) + i % B
    v = tl.load(x + at, live) + tl.load(table + B + i % B, live) * tl.load(x + 4096 + i // B, live)
    tl.store(out + at, v, live)


@pytest.mark.parametrize(("first", "a", "b"), [(0, 4, 16), (0, 2, 64), (0, 3, 32), (-1, 4, 16)])
def test_divided_indices(run, first, a, b):
    x, table = (RNG(0).integers(1, 9, n).astype("f") for n in (16384, 2 * b))
    out, pitch, i = np.zeros_like(x), a * (b + 8) + 24, np.arange(first * 256, 700)
    run(divided, x, table, out, first, 700, pitch, a, b, grid=(4,))

    def div(p, q):
        return np.trunc(p / q).astype(int)

    at = 4096 + div(i, a * b) * pitch + np.fmod(div(i, b), a) * (b + 8) + np.fmod(i, b)
    expected = np.zeros_like(x)
    expected[at] = x[at] + table[b + np.fmod(i, b)] * x[4096 + div(i, b)]
    assert_array_equal(out, expected)


@triton.jit
def hashed(table, out, seed):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(table + 64 + (seed * 256 + i) % 64))


def test_an_index_that_wraps_before_it_is_divided(run):
    table, out = np.arange(128, dtype="f"), np.zeros(256, "f")
    run(hashed, table, out, 2**23 + 5)
    assert_array_equal(out, table[64 + np.fmod(-(2**31) + 5 * 256 + np.arange(256), 64)])


@triton.jit
def power(x, y, out):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, libdevice.pow(tl.load(x + i), tl.load(y + i)))


def test_powers(run):
    rng = RNG(0)
    x = np.exp2(rng.uniform(-1, 1, (4, 1024)) * [[1], [8], [126], [4]]).astype("f")
    y = rng.uniform(-16, 16, (4, 1024)).astype("f")
    x[0, :3], y[0, :3] = [0, 1, 4], [2.5, -7, 0.5]
    x[3, :6], y[3, :6] = [-2, -2, 0, np.inf, np.nan, 1.001], [3, 0.5, -1, 0, 0, 9000]
    out = np.zeros_like(x)
    run(power, x, y, out, grid=(4,))
    with np.errstate(all="ignore"):
        assert_allclose(out, (x.astype("d") ** y).astype("f"), rtol=2e-6, atol=3e-45)


@triton.jit
def shifts(x, amounts, out):
    i = tl.arange(0, 256)
    v, s = tl.load(x + i), tl.load(amounts + i)
    tl.store(out + i, v << s)
    tl.store(out + 256 + i, v >> s)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32])
def test_shifts_by_a_tile(run, dtype):
    x = RNG(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 256, dtype)
    amounts, out = (np.arange(256) % np.iinfo(dtype).bits).astype(dtype), np.zeros((2, 256), dtype)
    run(shifts, x, amounts, out)
    assert_array_equal(out, [x << amounts, x >> amounts])


@triton.jit
def running(x, out, M: tl.constexpr, N: tl.constexpr, REVERSE: tl.constexpr):
    at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + at, tl.cumsum(tl.load(x + at), 1, reverse=REVERSE))


@pytest.mark.parametrize(
    ("m", "n", "dtype", "reverse"),
    [(16, 64, "f", True), (1, 4096, "i", False), (2, 512, "f", False), (1, 256, "f", True)],
)
def test_scans_along_rows(run, m, n, dtype, reverse):
    x = RNG(0).integers(-9, 9, (m, n)).astype(dtype)
    x[-1, n // 2] = np.inf if dtype == "f" else 2**31 - 1
    out, step = np.zeros_like(x), -1 if reverse else 1
    run(running, x, out, m, n, reverse)
    assert_array_equal(out, x[:, ::step].cumsum(1, x.dtype)[:, ::step])


@triton.jit
def interleaved(x, out, N: tl.constexpr):
    a, b = tl.load(x + tl.arange(0, N)), tl.load(x + N + tl.arange(0, N))
    tl.store(out + tl.arange(0, 2 * N), tl.interleave(a, b))


def test_a_long_join(run):
    x, out = np.arange(8192, dtype=np.int16).reshape(2, -1), np.zeros(8192, np.int16)
    run(interleaved, x, out, 4096)
    assert_array_equal(out, x.T.ravel())


@triton.jit
def merged(x, out, DESCENDING: tl.constexpr, TRITONS: tl.constexpr):
    at = tl.arange(0, 2)[:, None] * 16 + tl.arange(0, 16)[None, :]
    if TRITONS:
        tl.store(out + at, tl.standard._bitonic_merge(tl.load(x + at), 4, DESCENDING, 4))
    else:
        tl.store(out + at, tl.bitonic_merge(tl.load(x + at), descending=DESCENDING))


@pytest.mark.parametrize(("dtype", "descending"), [(np.uint32, 0), (np.float32, 1)])
def test_bitonic_merge_is_tritons_network_on_any_input(launch, dtype, descending):
    x = RNG(0).integers(0, 2**32, 32).astype(dtype)
    x[5] = np.nan if dtype is np.float32 else x[13]
    ours, theirs = np.zeros_like(x), np.zeros_like(x)
    launch(merged, x, ours, descending, False)
    launch(merged, x, theirs, descending, True)
    assert_array_equal(ours, theirs)


@triton.jit
def best(x, out):
    rows = tl.arange(0, 8)[:, None]
    tl.store(out + rows, tl.topk(tl.load(x + rows * 32 + tl.arange(0, 32)[None, :]), 1))


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_the_best_one_of_a_short_type(launch, dtype):
    x, out = RNG(0).integers(-128, 250, (8, 32)).astype(dtype), np.zeros(8, "f")
    launch(best, x, out)
    assert_array_equal(out, x.max(1))


@triton.jit
def rounded(x, out):
    tl.store(out, tl.load(x).to(tl.bfloat16))


def test_a_scalar_keeps_subnormals_in_bf16(launch):
    x, out = np.float32([1e-39]), np.zeros(1, ml_dtypes.bfloat16)
    compiled = launch(rounded, x, out)
    assert_array_equal(out.view("H"), x.astype(out.dtype).view("H"))
    assert "fptrunc" not in tilenpu.load(compiled.asm["hivm"]).ir("llvm"), "the host may flush them"


@triton.jit
def repeated_rows(x, out, n):
    at, v = tl.arange(0, 4)[:, None] * 16 + tl.arange(0, 16)[None, :], tl.zeros((4, 16), tl.float64)
    for i in range(n):
        v = tl.broadcast_to(tl.load(x + i + tl.arange(0, 16))[None, :], (4, 16))
    tl.store(out + at, v)


def test_a_loop_carries_a_broadcast_of_f64(run):
    x, out = np.arange(17.0), np.ones((4, 16))
    run(repeated_rows, x, out, 2)
    assert_array_equal(out, np.tile(x[1:], (4, 1)))
