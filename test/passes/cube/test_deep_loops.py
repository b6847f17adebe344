"""Products whose loop over k takes several iterations at once give the same values."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu


@triton.jit
def product(a, b, c, K, N, steps, bk, bn, TM: tl.constexpr, TN: tl.constexpr):
    """As in Triton's tutorial, the pointers are carried. It may stop before the end of k."""
    m, n, k = tl.arange(0, TM)[:, None], tl.arange(0, TN)[None, :], tl.arange(0, 64)
    left, right = a + m * K + k[None, :], b + k[:, None] * bk + n * bn
    total = tl.zeros((TM, TN), tl.float32)
    for step in range(steps):
        x = tl.load(left, mask=k[None, :] < K - step * 64, other=0)
        y = tl.load(right, mask=(k[:, None] < K - step * 64) & (n < N), other=0)
        total += tl.dot(x, y)
        left += 64
        right += 64 * bk
    tl.store(c + m * N + n, total, mask=n < N)


@pytest.mark.parametrize(
    ("tile", "order", "depth"), [(64, "C", 512), (256, "C", 512), (256, "F", 512)]
)
def test_any_number_of_iterations_and_any_end_of_k(tile, order, depth):
    rows, columns, random = tile // 2, tile - 3, np.random.default_rng(0)
    for size, steps in (1100, 18), (1100, 9), (1100, 0), (70, 2), (70, 7), (300, 5):
        a = random.integers(-3, 4, (rows, size)).astype(np.float16)
        b = random.integers(-3, 4, (size, columns)).astype(np.float16).copy(order)
        c = np.full((rows, columns), np.nan, np.float32)
        with tilenpu.device(check=True):
            arrays = map(tilenpu.asarray, (a, b, c))
            strides = (stride // 2 for stride in b.strides)
            compiled = product[(1,)](*arrays, size, columns, steps, *strides, rows, tile)
        used = 64 * steps
        np.testing.assert_array_equal(c, a[:, :used].astype("f") @ b[:used].astype("f"))
        assert f"memref<{depth // 16}x{rows // 16}x16x16xf16" in compiled.asm["hivm"]
