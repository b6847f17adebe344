"""A matrix product on the cube core, followed by an activation on the vector cores."""

import numpy as np
import triton
import triton.language as tl

import tilenpu


@triton.jit
def matmul_sigmoid(a, b, out, M, N, K, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        across, down = start + tl.arange(0, TILE)[None, :], start + tl.arange(0, TILE)[:, None]
        left = tl.load(a + rows * K + across, mask=(rows < M) & (across < K), other=0)
        right = tl.load(b + down * N + columns, mask=(down < K) & (columns < N), other=0)
        total += tl.dot(left, right)
    tl.store(out + rows * N + columns, tl.sigmoid(total), mask=(rows < M) & (columns < N))


M, N, K = 150, 100, 200
random = np.random.default_rng(0)
a = random.standard_normal((M, K)).astype(np.float16)
b = random.standard_normal((K, N)).astype(np.float16)
out = np.empty((M, N), np.float32)

with tilenpu.device("Ascend910B1", check=True):
    grid = (triton.cdiv(M, 64), triton.cdiv(N, 64))
    compiled = matmul_sigmoid[grid](*map(tilenpu.asarray, (a, b, out)), M, N, K, TILE=64)

print(compiled.asm["hivm"])

expected = 1 / (1 + np.exp(-(a.astype(float) @ b.astype(float))))
np.testing.assert_allclose(out, expected, atol=1e-4)
print(f"The {M} x {N} result matches NumPy's.")
