"""Loads that run ahead of their program give its values, and its faults."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu


@triton.jit
def centre(x, out, overlap, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + at)
    tl.store(out + at + overlap, row - tl.sum(row) / N)


def launch(programs, x, out, overlap=0):
    with tilenpu.device("Ascend910B1", check=True) as device:
        centre[(programs,)](*map(tilenpu.asarray, (x, out)), overlap, 256, keep_tiles=True)
    return device.launches[0].program.ir("hivm")


@pytest.mark.parametrize("programs", [1, 48, 49, 150])
@pytest.mark.parametrize("in_place", [False, True])
def test_rows_that_are_loaded_ahead(programs, in_place):
    x = np.random.default_rng(0).integers(-9, 9, (programs, 256)).astype(np.float32)
    expected = x - x.mean(1, keepdims=True)
    out = x if in_place else np.empty_like(x)
    assert "tilenpu.of_program" in launch(programs, x, out)
    np.testing.assert_array_equal(out, expected)


def test_a_stray_load_names_its_own_program():
    x, out = np.zeros((100, 256), np.float32), np.zeros((101, 256), np.float32)
    with pytest.raises(tilenpu.DeviceError, match=r"program id \(?100\b") as caught:
        launch(101, x, out)
    assert caught.value.kind == "out-of-bounds"


def test_a_store_into_the_next_row_of_a_core_is_a_race():
    x = np.zeros((100, 256), np.float32)
    with pytest.raises(tilenpu.DeviceError) as caught:
        launch(49, x, x, overlap=48 * 256)
    assert caught.value.kind == "race"


@triton.jit
def product(a, b, out, k):
    rows, steps = tl.program_id(0) * 16 + tl.arange(0, 16), tl.arange(0, 16)
    total = tl.zeros((16, 16), tl.float32)
    for start in range(0, k, 16):
        left = tl.load(a + rows[:, None] * k + start + steps[None, :])
        total = tl.dot(left, tl.load(b + (start + steps)[:, None] * 16 + steps[None, :]), total)
    tl.store(out + rows[:, None] * 16 + steps[None, :], total)


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_runs_of_a_loop_that_share_their_flags(steps):
    rng = np.random.default_rng(steps)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(1600, 48), (48, 16)])
    out, k = np.full((1600, 16), 7, np.float32), 16 * steps
    with tilenpu.device("Ascend910B1", check=True):
        product[(100,)](*map(tilenpu.asarray, (a, b, out)), k, keep_tiles=True)
    np.testing.assert_array_equal(out, a.ravel()[: 1600 * k].reshape(1600, k) @ b[:k])


@triton.jit
def difference(a, b, out):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(a + i) - tl.load(b + 63 - i))


@pytest.mark.parametrize("is_written", [False, True])
def test_only_an_overlap_with_a_written_array_needs_other_code(is_written):
    x = tilenpu.asarray(np.arange(64, dtype=np.float32))
    out = x if is_written else tilenpu.asarray(np.empty(64, np.float32))
    with tilenpu.device(check=True) as device:
        difference[(1,)](x, x, out)
    np.testing.assert_array_equal(out, 2 * np.arange(64) - 63)
    assert ("_for_overlaps" in vars(device.launches[0].program)) == is_written


@triton.jit
def gated(q, k, v, counts, out, sums, period, N: tl.constexpr):
    """Each program has a number of steps of its own, in which the cores feed each other."""
    rows, i = tl.program_id(0) * N + tl.arange(0, N), tl.arange(0, N)
    query = tl.load(q + rows[:, None] * N + i[None, :])
    total, mass = tl.full((N, N), 1, tl.float32), tl.full((N,), 2, tl.float32)
    for step in range(1, tl.load(counts + tl.program_id(0)) + 1):
        at = (step * N + i)[:, None] * N + i[None, :]
        weights = tl.minimum(tl.abs(tl.dot(query, tl.load(k + at))), 3)
        mass += tl.sum(weights, 1)
        total = total * 0.5 + tl.dot(weights.to(tl.float16), tl.load(v + at))
    tl.store(out + rows[:, None] * N + i[None, :], total * mass[:, None])
    tl.store(sums + tl.program_id(0) % period * N + i, mass)


@pytest.mark.parametrize("most", [0, 1, 4])
def test_programs_of_unequal_length_overlap(most):
    rng, programs = np.random.default_rng(most), 100
    q, k, v = (rng.integers(-2, 3, (n, 32, 32)).astype(np.float16) for n in (programs, 5, 5))
    counts = rng.integers(0, most + 1, programs).astype(np.int32)
    out, sums = np.zeros((programs, 32, 32), np.float32), np.zeros((programs, 32), np.float32)
    with tilenpu.device("Ascend910B1", check=True) as device:
        gated[(programs,)](*map(tilenpu.asarray, (q, k, v, counts, out, sums)), programs, 32)
    assert "tilenpu.of_program" in device.launches[0].program.ir("hivm")
    for program, count in enumerate(counts):
        total, mass = np.ones((32, 32), np.float32), np.full(32, 2, np.float32)
        for step in range(1, count + 1):
            weights = np.minimum(abs(q[program] @ k[step]), 3).astype(np.float32)
            total, mass = total * 0.5 + weights @ v[step], mass + weights.sum(1)
        np.testing.assert_array_equal(out[program], total * mass[:, None])
        np.testing.assert_array_equal(sums[program], mass)


def test_overlapped_programs_of_one_core_still_race():
    q, k, v = (np.ones((n, 32, 32), np.float16) for n in (25, 5, 5))
    out, sums = np.zeros((25, 32, 32), np.float32), np.zeros((25, 32), np.float32)
    arrays = map(tilenpu.asarray, (q, k, v, np.int32([2] * 24 + [3]), out, sums))
    with tilenpu.device("Ascend910B1", check=True), pytest.raises(tilenpu.DeviceError) as caught:
        gated[(25,)](*arrays, 24, 32)
    assert caught.value.kind == "race"
    assert "24" in str(caught.value)


@triton.jit
def far_steps(a, bounds, out, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    own, total = bounds + 2 * tl.program_id(0), tl.zeros((N, N), tl.float32)
    for _ in range(tl.load(own), tl.load(own + 1), 1 << 29):
        x = tl.load(a + at)
        total = total * 2 + tl.dot(tl.abs(tl.dot(x, x)).to(tl.float16), x)
    tl.store(out + tl.program_id(0) * N * N + at, total)


def test_overlapped_loops_whose_spans_overflow():
    bounds = [(-(2**30) - 9, 2**30), (5, -(2**31)), (-(2**31), 3 * 2**29 + 1 - 2**20), (0, 5)]
    a, out = np.eye(32, dtype=np.float16), np.ones((4, 32, 32), np.float32)
    with tilenpu.device("Ascend910B1", check=True):
        far_steps[(4,)](*map(tilenpu.asarray, (a, np.int32(bounds), out)), 32)
    for found, (lower, upper) in zip(out, bounds, strict=True):
        np.testing.assert_array_equal(found, a * (2 ** len(range(lower, upper, 1 << 29)) - 1))
