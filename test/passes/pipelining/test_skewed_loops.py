"""Loops whose cube and vector stages run out of step give the values of the loops as written."""

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu

TARGETS = ["Ascend910B1", "Ascend950PR_9589"]
N = 16


@triton.jit
def twice_across(x, steps, y, trips, N: tl.constexpr):
    """Crosses three times, with a vector value that skips a stage and a carried pointer."""
    square = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    total = tl.zeros([N, N], tl.float32)
    x += tl.program_id(0) * N * N
    for i in range(3, 3 + 2 * trips, 2):
        a = tl.load(x + square)
        first = tl.abs(tl.dot(a, a))
        total = total + tl.dot(first, a) - first * i
        tl.store(steps + (tl.program_id(0) * trips + (i - 3) // 2) * N * N + square, total)
        x += N * N
    tl.store(y + tl.program_id(0) * N * N + square, total)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("programs", "trips"), [(1, 0), (2, 2), (70, 3), (1, 40)])
def test_any_number_of_trips(target, programs, trips):
    x = np.random.default_rng(0).integers(-1, 2, (programs + trips, N, N)).astype("f")
    steps, y = np.zeros((programs, trips, N, N), "f"), np.ones((programs, N, N), "f")
    with tilenpu.device(target, check=True):
        kernel = twice_across[(programs,)](*map(tilenpu.asarray, (x, steps, y)), trips, N)
    assert "tilenpu.skewed" in kernel.asm["hivm"]
    total = np.zeros_like(y)
    for k in range(trips):
        a = x[k : k + programs]
        first = abs(a @ a)
        total += first @ a - first * (3 + 2 * k)
        assert_array_equal(steps[:, k], total)
    assert_array_equal(y, total)


@pytest.mark.parametrize("target", TARGETS)
def test_it_saves_cycles(target):
    arrays = [np.zeros((41, N, N), "f") for _ in range(3)]
    with tilenpu.device(target, timing=True) as device:
        for multibuffer in (True, False):
            twice_across[(1,)](*map(tilenpu.asarray, arrays), 40, N, multibuffer=multibuffer)
    overlapped, serial = (launch.cycles for launch in device.launches)
    assert overlapped < 0.7 * serial


@triton.jit
def with_any_pitch(x, y, pitch, width, trips, N: tl.constexpr):
    """The copy to the cube tests the pitch, and asks for the size of a view by a constant axis."""
    rows, columns = tl.arange(0, N)[:, None], tl.arange(0, N)[None, :]
    program = tl.program_id(0)
    total = tl.load(x + (program * N + rows) * pitch + columns, columns < width)
    for i in range(trips):
        a = tl.load(x + ((program + i) * N + rows) * pitch + columns, columns < width)
        total = total * 2 + tl.dot(tl.abs(tl.dot(a, a)), a)
    tl.store(y + (program * N + rows) * N + columns, total)


def test_constants_stay_constant_across_programs():
    x = np.random.default_rng(0).integers(-1, 2, (73, N, N)).astype("f")
    y = np.ones((70, N, N), "f")
    with tilenpu.device("Ascend910B1", check=True):
        with_any_pitch[(70,)](tilenpu.asarray(x), tilenpu.asarray(y), N, N - 3, 3, N)
    x[..., N - 3 :] = 0
    products = abs(x @ x) @ x
    assert_array_equal(y, 8 * x[:70] + 4 * products[:70] + 2 * products[1:71] + products[2:72])
