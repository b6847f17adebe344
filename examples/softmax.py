"""A Triton softmax, compiled to HIVM and run on a simulated Ascend 910B."""

import numpy as np
import triton
import triton.language as tl

import tilenpu


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), mask=column < columns)


x = np.random.default_rng(0).standard_normal((100, 781), np.float32)
out = np.empty_like(x)

# With check=True, a race or a read of uninitialised memory raises tilenpu.DeviceError.
with tilenpu.device("Ascend910B1", check=True):
    compiled = softmax[(len(x),)](tilenpu.asarray(x), tilenpu.asarray(out), 781, BLOCK=1024)

print(compiled.asm["hivm"])

expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
np.testing.assert_allclose(out, expected, rtol=1e-5)
print(f"The softmax of {len(x)} rows matches NumPy's.")
