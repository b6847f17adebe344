"""One kernel on both chips, and in each of the 950's modes."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu

CHIPS = ["Ascend910B", "Ascend950"]


def run(chip, kernel, *arrays, **keywords):
    with tilenpu.device(chip, check=True):
        return kernel[(1,)](*map(tilenpu.asarray, arrays), **keywords)


@triton.jit
def exp_and_take(x, picks, y):
    i = tl.arange(0, 128)
    tl.store(y + i, tl.exp(tl.load(x + i)) + tl.load(x + tl.load(picks + i)))


def test_each_chip_and_mode_gets_its_own_code_in_one_process():
    x, picks = np.linspace(-2, 2, 128, dtype=np.float32), np.arange(128, dtype=np.int32) * 5 % 128
    for chip, mode, dialects in [
        ("Ascend910B", None, set()),
        ("Ascend950", None, {"ave", "ascend_dpx"}),
        ("Ascend950", "simd", {"ave"}),
        ("Ascend950", "simt_only", {"ascend_dpx"}),
        ("Ascend910B", None, set()),
    ]:
        y = np.zeros_like(x)
        text = run(chip, exp_and_take, x, picks, y, **{"compile_mode": mode} if mode else {}).asm[
            "hivm"
        ]
        assert {name for name in ("ave", "ascend_dpx") if f" {name}." in text} == dialects
        np.testing.assert_allclose(y, np.exp(x) + x[picks], rtol=1e-5, atol=1e-6)


@triton.jit
def product(a, b, c):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@pytest.mark.parametrize("chip", CHIPS)
def test_only_the_950s_cube_takes_fp8(chip):
    a, b = np.random.default_rng(0).integers(-8, 9, (2, 64, 64)).astype(ml_dtypes.float8_e4m3fn)
    c = np.zeros((64, 64), np.float32)
    text = run(chip, product, a, b, c).asm["hivm"]
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    multiply = next(line for line in text.splitlines() if "mmadL1" in line)
    assert ("f8E4M3FN" in multiply) == (chip == "Ascend950")


@triton.jit
def extremes(x, largest, smallest):
    i = tl.arange(0, 64)
    tl.atomic_max(largest + i, tl.load(x + i), i < 60)
    tl.store(x + i, tl.atomic_min(smallest + i, tl.load(x + i)))


@pytest.mark.parametrize("chip", CHIPS)
def test_atomic_extremes_of_floats_of_either_sign(chip):
    given, before = np.random.default_rng(0).standard_normal((2, 64), np.float32)
    x, largest, smallest = given.copy(), before.copy(), before.copy()
    assert "atomic = <max>" in run(chip, extremes, x, largest, smallest).asm["hivm"]
    np.testing.assert_array_equal(largest, [*np.maximum(given, before)[:60], *before[60:]])
    np.testing.assert_array_equal(smallest, np.minimum(given, before))
    np.testing.assert_array_equal(x, before)


@triton.jit
def softmax_of_pairs(x):
    at = tl.arange(0, 64)[:, None] * 2 + tl.arange(0, 2)[None, :]
    rows = tl.load(x + at)
    powers = tl.exp(rows - tl.max(rows, 1)[:, None])
    tl.store(x + at, powers / tl.sum(powers, 1)[:, None])


@pytest.mark.parametrize("chip", CHIPS)
def test_short_rows_need_no_scalar_loop(chip):
    x = -5 - np.random.default_rng(0).random((64, 2), np.float32)
    expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert not run(chip, softmax_of_pairs, x).metadata.remarks
    np.testing.assert_allclose(x, expected, rtol=1e-5)
