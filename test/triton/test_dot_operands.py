"""The operands of a dot are right however they are addressed, and the cube loads them itself."""

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu


@pytest.fixture(params=["Ascend910B1", "Ascend950"])
def run(request):
    """Launches under the checker, and returns the compiled kernel."""

    def launch(kernel, grid, *args, **constants):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device(request.param, check=True):
            return kernel[grid](*args, **constants)

    return launch


def small(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def is_cube_only(compiled):
    return "func_core_type<AIV>" not in compiled.asm["hivm"]


@triton.jit
def limited(i, n, HOW: tl.constexpr):
    if HOW == "where":
        return tl.where(i < n, i, 0)
    if HOW == "minimum":
        return tl.minimum(i, n - 1)
    return i % n


@triton.jit
def tutorial(a, b, c, M, N, K, stored, HOW: tl.constexpr, T: tl.constexpr):
    pid, in_group = tl.program_id(0), 2 * tl.cdiv(N, T)
    first = pid // in_group * 2
    size = min(tl.cdiv(M, T) - first, 2)
    m, n, k = first + pid % in_group % size, pid % in_group // size, tl.arange(0, 32)
    left = a + limited(m * T + tl.arange(0, T), M, HOW)[:, None] * K + k[None, :]
    right = b + k[:, None] * N + limited(n * T + tl.arange(0, T).to(tl.int64), N, HOW)[None, :]
    total = tl.zeros((T, T), tl.float32)
    for done in range(0, K, 32):
        x = tl.load(left, k[None, :] < K - done, 0.0)
        total = tl.dot(x, tl.load(right, k[:, None] < K - done, 0.0), total)
        left += 32
        right += 32 * N
    rows, columns = m * T + tl.arange(0, T)[:, None], n * T + tl.arange(0, T)[None, :]
    height = M if stored is None else stored
    tl.store(c + rows * N + columns, total, (rows < height) & (columns < N))


@pytest.mark.parametrize("how", ["%", "where", "minimum"])
def test_spare_rows_and_columns_are_not_loaded(run, how):
    for m, n, k in (70, 45, 100), (3, 33, 17), (1, 64, 64):
        a, b, c = small(m, k), small(k, n), np.zeros((m, n), np.float32)
        grid = (triton.cdiv(m, 32) * triton.cdiv(n, 32),)
        compiled = run(tutorial, grid, a, b, c, m, n, k, None, how, 32)
        assert_array_equal(c, product(a, b))
        assert "indirect" not in compiled.asm["tile"]
        assert is_cube_only(compiled)


@pytest.mark.parametrize("how", ["%", "where", "minimum"])
def test_rows_that_wrap_and_are_stored(run, how):
    for m in 5, 45:
        stored, i = triton.cdiv(m, 32) * 32 - 2, np.arange(64)
        a, b, c = small(m, 70), small(70, 40), np.zeros((stored, 40), np.float32)
        run(tutorial, (triton.cdiv(m, 32) * 2,), a, b, c, m, 40, 70, stored, how, 32)
        rows = {"%": i % m, "where": i * (i < m), "minimum": np.minimum(i, m - 1)}[how]
        assert_array_equal(c, product(a[rows[:stored]], b))


@triton.jit
def shifted(a, b, c, start, m):
    rows, i = start + tl.arange(0, 32)[:, None], tl.arange(0, 16)
    x = tl.load(a + (64 + rows % m) * 16 + i[None, :])
    total = tl.dot(x, tl.load(b + i[:, None] * 16 + i[None, :]))
    tl.store(c + (rows - start) * 16 + i[None, :], total, rows < m)


def test_negative_indices_and_moduli(run):
    a, b = small(128, 16), small(16, 16)
    for start, m in (-30, 7), (-30, -7), (3, -7), (-5, 20), (2, 9):
        c, rows = np.zeros((32, 16), np.float32), start + np.arange(32)
        run(shifted, (1,), a, b, c, start, m)
        assert_array_equal(c, product(a[64 + np.fmod(rows, m)], b) * (rows < m)[:, None])
