"""The two products of a gated unit, of which only the result is stored."""

import triton
import triton.language as tl

from tilenpu.ops._kernels.activations import activate


@triton.jit(do_not_specialize=["m"], do_not_specialize_on_alignment=["n", "k", "a_row"])
def gated_matmul(
    a, gate, up, out, m, n, k, a_row, a_step, b_step, b_column,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr,
):  # fmt: skip
    columns = (tl.program_id(0).to(tl.int64) * TN + tl.arange(0, TN))[None, :]
    rows = (tl.program_id(1).to(tl.int64) * TM + tl.arange(0, TM))[:, None]
    opening, value = tl.zeros((TM, TN), tl.float32), tl.zeros((TM, TN), tl.float32)
    depth = tl.arange(0, TK)
    for done in range(0, k, TK):
        at, inside = done + depth, depth < k - done
        left = tl.load(a + rows * a_row + at[None, :] * a_step, (rows < m) & inside[None, :], 0)
        right, live = at[:, None] * b_step + columns * b_column, inside[:, None] & (columns < n)
        opening = tl.dot(left, tl.load(gate + right, live, 0), opening)
        value = tl.dot(left, tl.load(up + right, live, 0), value)
    result = activate(opening, "silu") * value
    tl.store(out + rows * n + columns, result, (rows < m) & (columns < n))
