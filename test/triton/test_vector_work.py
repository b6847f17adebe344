"""Values of the cheaper forms of vector work, on both chips and under the vendor's library."""

import itertools
from importlib.util import find_spec

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal
from triton.language.extra import libdevice

import tilenpu

RNG = np.random.default_rng
_DEVICES = [("Ascend910B1", "builtin"), ("Ascend910B1", "vendor"), ("Ascend950", "builtin")]


@pytest.fixture(params=_DEVICES, ids="-".join)
def run(request):
    chip, library = request.param
    if library == "vendor" and not all(map(find_spec, ("ascendnpuir", "llvmlite"))):
        pytest.skip("needs the vendor extra")

    def launch(kernel, *args, grid=(1,)):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device(chip, check=True, library=library):
            return kernel[grid](*args)

    return launch


def small_numbers(shape, dtype="f", seed=0):
    return RNG(seed).integers(-9, 9, shape).astype(dtype)


@triton.jit(do_not_specialize=["a", "b", "c"])
def padded(x, out, a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    i = tl.arange(0, A)[:, None, None]
    j, k = tl.arange(0, B)[None, :, None], tl.arange(0, C)[None, None, :]
    v = tl.load(x + (i * (B + 1) + j) * (C + 3) + k, (i < a) & (j < b) & (k < c), other=7)
    tl.store(out + (i * B + j) * C + k, v)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 1, 256), "f"), ((1, 4, 4096), "f"), ((2, 4, 32), "e"), ((1, 8, 4), "i")],
)
def test_margins_are_filled(run, shape, dtype):
    x = small_numbers(np.add(shape, (0, 1, 3)), dtype)
    for a, b, c in itertools.product(*({0, size // 2, size - 1, size} for size in shape)):
        out, expected = np.zeros(shape, dtype), np.full(shape, 7, dtype)
        run(padded, x, out, a, b, c, *shape)
        expected[:a, :b, :c] = x[:a, :b, :c]
        assert_array_equal(out, expected)


@triton.jit
def part(x, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    i = tl.arange(0, A)[:, None, None]
    return tl.load(
        x + (i * B + tl.arange(0, B)[None, :, None]) * C + tl.arange(0, C)[None, None, :]
    )


@triton.jit
def repeating(x, y, out, X: tl.constexpr, Y: tl.constexpr):
    a, b = part(x, X[0], X[1], X[2]), part(y, Y[0], Y[1], Y[2])
    v = (a - b) * tl.maximum(b, a, tl.PropagateNan.ALL)
    tl.store(out + tl.arange(0, v.numel), tl.reshape(v, [v.numel]))


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        ((2, 16, 64), (2, 1, 64), "f"),
        ((4, 1, 8), (4, 16, 8), "f"),
        ((1, 4, 1), (2, 4, 128), "e"),
        ((4, 16, 1), (4, 1, 32), "i"),
        ((1, 16, 1), (1, 1, 128), "f"),
        ((1, 1, 8), (1, 4, 1), "f"),
        ((2, 1, 1), (1, 4, 16), "h"),
    ],
)
def test_instructions_repeat_their_operands(run, first, second, dtype):
    x, y = small_numbers(first, dtype), small_numbers(second, dtype, seed=1)
    out = np.zeros_like(x - y)
    run(repeating, x, y, out, first, second)
    assert_array_equal(out, (x - y) * np.maximum(x, y))


@triton.jit
def reduced(x, out, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    v = part(x, A, B, C)
    at = tl.arange(0, A)[:, None] * C + tl.arange(0, C)[None, :]
    tl.store(out + at, tl.sum(v, 1))
    tl.store(out + A * C + at, tl.max(v, 1))
    tl.store(out + 2 * A * C + at, tl.argmin(v, 1))


@pytest.mark.parametrize("dtype", "fei")
@pytest.mark.parametrize("shape", [(1, 8192, 1), (32, 256, 1), (2, 32, 64)])
def test_folded_reductions(run, shape, dtype):
    x, out = RNG(0).integers(-999, 999, shape).astype(dtype), np.zeros((3, *shape[::2]), "f")
    run(reduced, x, out, *shape)
    assert_allclose(out[0], x.sum(1, "f"), rtol=1e-3 * (dtype == "e"))
    assert_array_equal(out[1:], [x.max(1), x.argmin(1)])


@triton.jit
def with_maxima(x, out, N: tl.constexpr, HOW: tl.constexpr):
    rows, columns = tl.arange(0, 8), tl.arange(0, N)
    at = rows[:, None] * N + columns[None, :]
    v = tl.load(x + at)
    if HOW == "softmax":
        p = tl.exp(v - tl.max(v, 1)[:, None])
        v = p / tl.sum(p, 1)[:, None]
    elif HOW == "shifted":
        v -= tl.max(v, 1)[:, None]
    elif HOW == "clamped":
        v = tl.minimum(tl.maximum(v, -2.0), 3.0)
    elif HOW == "argmax":
        v = tl.argmax(v, 1)[:, None].to(tl.float32)
    else:
        peak, mass = tl.full([8], -float("inf"), tl.float32), tl.zeros([8], tl.float32)
        for first in range(0, N, 16):
            piece = tl.load(x + rows[:, None] * N + first + tl.arange(0, 16)[None, :])
            higher = tl.maximum(peak, tl.max(piece, 1))
            mass = mass * tl.exp(peak - higher) + tl.sum(tl.exp(piece - higher[:, None]), 1)
            peak = higher
        v = (peak + tl.log(mass) if HOW == "online" else peak)[:, None]
    tl.store(out + at, v)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("how", ["softmax", "shifted", "clamped", "argmax", "online", "peak"])
def test_maxima_of_rows_with_nan(run, how):
    x, out = small_numbers((8, 64)), np.zeros((8, 64), "f")
    x[1, 3] = x[2, 63] = x[3] = x[4, :16] = np.nan
    peak, numbers = np.nanmax(x, 1, keepdims=True), np.where(np.isnan(x), -np.inf, x)
    mass = np.exp(x - peak).sum(1, keepdims=True)
    expected = {
        "softmax": np.exp(x - peak) / mass,
        "shifted": x - peak,
        "clamped": np.fmin(np.fmax(x, -2), 3),
        "argmax": numbers.argmax(1)[:, None],
        "online": peak + np.log(mass),
        "peak": numbers.max(1, keepdims=True),
    }[how]
    run(with_maxima, x, out, 64, how)
    assert_allclose(out, np.broadcast_to(expected, out.shape), rtol=1e-5)


@triton.jit
def normalised(x, out, norms, n):
    at, total = tl.program_id(0) * n + tl.arange(0, 128), 0.0
    for first in range(0, n, 128):
        v = tl.load(x + at + first)
        total += tl.sum(v * v)
    tl.store(norms + tl.program_id(0), tl.sqrt(total))
    tl.store(out + at, tl.load(x + at) * tl.rsqrt(total / n + 1e-6))


def test_scalars_of_a_reduction_stay_in_tiles(run):
    x, out, norms = small_numbers((100, 384)), np.zeros((100, 384), "f"), np.zeros(100, "f")
    run(normalised, x, out, norms, 384, grid=(100,))
    assert_allclose(norms, np.linalg.norm(x, axis=1), rtol=1e-6)
    assert_allclose(out[:, :128], x[:, :128] / norms[:, None] * 384**0.5, rtol=1e-5)


@triton.jit
def against_columns(limits, out):
    rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 256)[None, :] * 16 - 2033
    limit = tl.load(limits + rows)
    flags = tl.where(columns < limit, 1, 0) + tl.where(columns == limit, 2, 0)
    tl.store(
        out + rows * 256 + tl.arange(0, 256)[None, :], flags + tl.where(limit != columns, 4, 0)
    )


def test_small_integers_are_compared_exactly_with_any(run):
    edges = [-(2**31), -70000, -2049, -2033, -1, 15, 2047, 2048]
    limits, out = np.array([*edges, *(~n for n in edges)], "i")[:, None], np.zeros((16, 256), "i")
    run(against_columns, limits, out)
    columns = np.arange(256) * 16 - 2033
    assert_array_equal(out, (columns < limits) + 2 * (columns == limits) + 4 * (columns != limits))


@triton.jit
def paged(table, slots, out, count, page):
    rows, columns = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 64)[None, :]
    slot = tl.load(slots + rows, rows < count, -1)
    at = (slot // page * (page + 1) + slot % page)[:, None] * 64 + columns
    tl.store(out + rows[:, None] * 64 + columns, tl.load(table + at, (slot >= 0)[:, None], 5.0))


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_rows_are_addressed_by_scalar_code(run, dtype):
    table, slots = small_numbers((48, 64)), RNG(0).integers(-5, 40, 2000).astype(dtype)
    out, expected = np.zeros((2016, 64), "f"), np.full((2016, 64), 5, "f")
    run(paged, table, slots, out, 2000, 7, grid=(63,))
    expected[:2000][slots >= 0] = table[(slots // 7 * 8 + slots % 7)[slots >= 0]]
    assert_array_equal(out, expected)


@triton.jit
def softmax(x, out, N: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * N + tl.arange(0, N)[None, :]
    v = tl.load(x + at)
    p = tl.exp(v - tl.max(v, 1)[:, None])
    tl.store(out + at, p / tl.sum(p, 1)[:, None])
    tl.store(out + 16 * N + at, tl.max(tl.abs(v), 1)[:, None])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("length", [128, 256])
def test_short_rows_of_a_softmax(run, length):
    x, out = small_numbers((16, length)) * 9, np.zeros((2, 16, length), "f")
    x[0, 70] = x[1] = np.nan
    x[2], x[3, 1:] = 0, -np.inf
    run(softmax, x, out, length)
    p = np.exp(x - x.max(1, keepdims=True))
    assert_allclose(out[0], p / p.sum(1, keepdims=True), rtol=1e-5, atol=1e-37)
    assert_array_equal(out[1, :, 0], np.nanmax(abs(x), 1))


@triton.jit
def wide_arithmetic(x, y, out, step):
    i = tl.arange(0, 64)
    a, b = tl.load(x + i), tl.load(y + i, i < 60, 3)
    tl.store(out + i, a * b + (a << 9) - i * step)
    tl.store(out + 64 + i, tl.where(a < b, a // b, a % b) ^ (tl.abs(a) >> 2))
    tl.store(out + 128 + i, ((a // 7).to(tl.int32) + (a - b > 5)).to(tl.int64))
    tl.store(out + 192 + i, tl.sum((a[:, None] + 1 >= b[None, :]).to(tl.int32), 1))


@pytest.mark.parametrize("bits", [8, 15, 16, 21, 22, 30, 31, 32, 62])
def test_loaded_wide_integers_are_exact(run, bits):
    (a, b), out = RNG(bits).integers(-(2**bits), 2**bits, (2, 64)), np.zeros((4, 64), "i8")
    b |= 1
    b[60:] = 3
    run(wide_arithmetic, a, b, out, 77)
    rest = np.fmod(a, b)
    assert_array_equal(out[0], a * b + (a << 9) - np.arange(64) * 77)
    assert_array_equal(out[1], np.where(a < b, (a - rest) // b, rest) ^ (abs(a) >> 2))
    assert_array_equal(out[2], ((a - np.fmod(a, 7)) // 7 + (a - b > 5)).astype("i"))
    assert_array_equal(out[3], (a[:, None] + 1 >= b).sum(1))


@triton.jit
def upper_halves(starts, out):
    i = tl.arange(0, 64)
    offsets = tl.load(starts + tl.program_id(0)) + (i - 20).to(tl.int64)
    tl.store(out + tl.program_id(0) * 64 + i, (offsets >> 32).to(tl.int32))


def test_upper_halves_of_offsets(run):
    starts = np.array([0, 99, 2**31, 2**32 - 9, 2**32 + 9, -(2**32), 2**63 - 9, -(2**63)])
    out = np.zeros((8, 64), "i")
    run(upper_halves, starts, out, grid=(8,))
    assert_array_equal(out, starts[:, None] + np.arange(-20, 44) >> 32)


@triton.jit
def activations(x, out):
    i = tl.arange(0, 2048)
    v = tl.load(x + i)
    p = tl.exp(v - tl.max(v))
    mass = tl.sum(p)
    tl.store(out + i, p)
    tl.store(out + 2048 + i, mass)
    tl.store(out + 4096 + i, tl.div_rn(p, mass))
    tl.store(out + 6144 + i, 1 + libdevice.tanh(v))


def test_exact_quotients_and_shifted_tanh(run):
    x, out = np.linspace(-60, 20, 2048, dtype="f"), np.zeros((4, 2048), "f")
    run(activations, x, out)
    assert_array_equal(out[2], out[0] / out[1])
    assert_allclose(out[3], 2 / (1 + np.exp(-2 * x.astype("d"))), rtol=2e-6, atol=1e-37)


@triton.jit
def centred(x, out, n):
    columns = tl.arange(0, 64)[None, :]
    at = (tl.program_id(0) * 4 + tl.arange(0, 4)[:, None]) * 64 + columns
    v = tl.where(columns < n, tl.load(x + at) - 3, 0.0)
    tl.store(out + at, tl.where(tl.program_id(0) % 3 == 0, v, v * v) + v)


def test_masks_and_choices_in_the_loop_over_programs(run):
    x, out = small_numbers((200, 4, 64)), np.zeros((200, 4, 64), "f")
    run(centred, x, out, 37, grid=(200,))
    v = np.where(np.arange(64) < 37, x - 3, 0)
    assert_array_equal(out, np.where(np.arange(200)[:, None, None] % 3 == 0, v, v * v) + v)


@triton.jit(do_not_specialize=["n"])
def long_row(x, out, n, HOW: tl.constexpr):
    i, row = tl.arange(0, 8192), out + tl.program_id(0) * 8192
    v = tl.load(x + tl.program_id(0) * 8192 + i, i < n, -float("inf") if HOW == "softmax" else 0.0)
    if HOW == "softmax":
        v = tl.softmax(v, 0)
    elif HOW == "norm":
        v = tl.where(i < n, v - tl.sum(v) / n, 0.0)
        v *= tl.rsqrt(tl.sum(v * v) / n + 1)
    else:  # The tail is not neutral in any of these.
        v += tl.sum(v + 1) + tl.max(-tl.abs(v) - 1, 0) + tl.sum(tl.exp(v * 0))
    tl.store(row + i, v, i < n)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("how", ["softmax", "norm", "whole"])
def test_masked_tails_of_long_rows(run, how):
    x = small_numbers((3, 8192))
    x[1, 0], x[2] = np.nan if how == "softmax" else 1, -np.inf if how == "softmax" else 2
    for n in (0, 1, 512, 513, 5120, 8191, 8192, 9000):
        out, v = np.zeros_like(x), x[:, :n]
        run(long_row, x, out, n, how, grid=(3,))
        if how == "softmax":
            v = np.exp(v - v.max(1, keepdims=True, initial=-np.inf))
            v /= v.sum(1, keepdims=True)
        elif how == "norm":
            v = v - v.sum(1, keepdims=True) / n
            v /= np.sqrt((v * v).sum(1, keepdims=True) / n + 1)
        else:
            least = abs(v).min(1, keepdims=True, initial=np.inf if n >= 8192 else 0)
            v = v + v.sum(1, keepdims=True) + 2 * 8192 - least - 1
        assert_allclose(out[:, :n], v, rtol=1e-5, atol=1e-7)
        assert not out[:, n:].any()


@triton.jit
def tiny_products(x, out):
    i = tl.arange(0, 1024)[:, None, None]
    tl.store(out + i, tl.dot(tl.load(x + i), tl.load(x + i)))


def test_a_large_batch_of_tiny_products_fits(run):
    x, out = (np.arange(1024) % 30).astype(np.float16), np.zeros(1024, np.float32)
    run(tiny_products, x, out)
    assert_array_equal(out, x * x)


@triton.jit
def halves(x, out, ROWS: tl.constexpr, HALF: tl.constexpr):
    at = tl.arange(0, ROWS * 2 * HALF).reshape(ROWS, 2, HALF)
    whole = tl.load(x + at)
    a, b = tl.split(whole.permute(0, 2, 1))
    tl.store(out + at, tl.join(a - b, a * b).permute(0, 2, 1) + tl.flip(whole, 1) * 2)


@pytest.mark.parametrize(("rows", "half", "dtype"), [(8, 32, "f"), (1, 128, "e"), (32, 8, "i")])
def test_halves_along_an_outer_axis(run, rows, half, dtype):
    x = small_numbers((rows, 2, half), dtype)
    out = np.empty_like(x)
    run(halves, x, out, rows, half)
    a, b = x[:, 0], x[:, 1]
    assert_array_equal(out, np.stack([a - b, a * b], 1) + x[:, ::-1] * 2)


@triton.jit
def to_bytes(x, out, LIMIT: tl.constexpr):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.clamp(tl.load(x + i), -LIMIT, LIMIT).to(tl.int8))


@pytest.mark.parametrize("limit", [127.0, 300.0])
def test_clamped_floats_become_bytes(run, limit):
    x = np.nextafter(np.arange(-256, 256, 2, dtype="f"), 0, dtype="f")
    out = np.empty(256, np.int8)
    run(to_bytes, x, out, limit)
    assert_array_equal(out, x.clip(-limit, limit).astype(np.int32).astype(np.int8))
