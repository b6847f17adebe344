"""Weights that the vector cores unpack give the right product, with no scalar loop over them."""

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

M, N, GROUP = 9, 80, 64
DEPTHS = 64, 1216
"""Too few steps to widen, and some groups of steps with a rest."""


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def packed(fields, axis):
    fields = np.moveaxis(fields, axis, -1)
    words = (fields.reshape(len(fields), -1, 8) << 4 * np.arange(8)).sum(-1)
    return np.moveaxis(words, -1, axis).astype(np.int32, order="C")


@triton.jit
def linear(a, w, scales, zeros, groups, c, N, K, G, WEIGHTS: tl.constexpr):
    m, n = tl.arange(0, 16)[:, None], tl.program_id(0) * 64 + tl.arange(0, 64)
    total, depth = tl.zeros((16, 64), tl.float32), tl.arange(0, 64)
    for step in range(tl.cdiv(K, 64)):
        k = step * 64 + tl.arange(0, 64)
        x = tl.load(a + m * K + depth[None, :], (m < 9) & (depth < K)[None, :], 0.0)
        weights = WEIGHTS(w, scales, zeros, groups, step, k, n, N, K, G)
        total += tl.dot(x, weights.to(tl.float16))
        depth += 64
    tl.store(c + m * N + n[None, :], total, (m < 9) & (n < N)[None, :])


@triton.jit
def in_bytes(w, scales, zeros, groups, step, k, n, N, K, G):
    live = (n < N)[None, :] & (k < K)[:, None]
    scale = tl.load(scales + step * 64 // 64 * N + n, n < N, 0.0)
    return tl.load(w + n[None, :] * K + k[:, None], live, 0).to(tl.float16) * scale[None, :]


@triton.jit
def in_nibbles(w, scales, zeros, groups, step, k, n, N, K, G):
    both = tl.load(w + n[None, :] * (K // 2) + k[:, None] // 2, (n < N)[None, :], 0)
    scale = tl.load(scales + k[:, None] // G * N + n[None, :], (n < N)[None, :], 0.0)
    return ((both >> tl.arange(0, 64)[:, None] % 2 * 4 & 15).to(tl.float32) - 8) * scale


@triton.jit
def gptq(w, scales, zeros, groups, step, k, n, N, K, G):
    group = step * 64 // 128 if groups is None else tl.load(groups + k)[:, None]
    live = (n < N)[None, :]
    words = tl.load(w + k[:, None] // 8 * N + n[None, :], live, 0)
    zero = tl.load(zeros + n[None, :] // 8 + group * (N // 8), live, 0) >> n[None, :] % 8 * 4 & 15
    scale = tl.load(scales + group * N + n[None, :], live, 0.0)
    return ((words >> k[:, None] % 8 * 4 & 15) - zero) * scale


@triton.jit
def awq(w, scales, zeros, groups, step, k, n, N, K, G):
    columns = tl.program_id(0) * 8 + tl.arange(0, 8)[None, :]
    words = tl.load(w + k[:, None] * (N // 8) + columns, columns < N // 8, 0)
    for _ in tl.static_range(3):
        words = tl.interleave(words, words)
    shifts = tl.broadcast_to(tl.arange(0, 8)[None, :] * 4, (64 * 8, 8)).reshape(64, 64)
    scale = tl.load(scales + step * 64 // G * N + n[None, :], (n < N)[None, :], 0.0)
    return (words >> shifts & 15) * scale


@pytest.mark.parametrize("kind", ["bytes", "nibbles", "gptq", "reordered", "awq"])
def test_formats(run, kind):
    for k in DEPTHS:
        a, c = integers(-3, 4, M, k).astype(np.float16), np.zeros((M, N), np.float32)
        q, zeros = integers(0, 16, k, N), integers(0, 16, k // GROUP, N)
        scales, group = integers(1, 4, k // GROUP, N).astype(np.float16), np.arange(k) // GROUP
        groups = integers(0, k // GROUP, k).astype(np.int32) if kind == "reordered" else None
        group = {"gptq": group // 2, "reordered": groups}.get(kind, group)
        function, w, values = {
            "bytes": (in_bytes, (q.T - 9).astype(np.int8, order="C"), q - 9),
            "nibbles": (in_nibbles, (q[::2] | q[1::2] << 4).T.astype(np.uint8, order="C"), q - 8),
            "awq": (awq, packed(q, 1), q),
        }.get(kind, (gptq, packed(q, 0), q - zeros[group]))
        arrays = a, w, scales, packed(zeros, 1), groups, c
        compiled = run(linear, (2,), *arrays, N, k, GROUP, function)
        assert_array_equal(c, a.astype(np.float32) @ (values * scales[group]))
        remarks = " ".join(compiled.metadata.remarks)
        assert "steps of this loop are taken at once" in remarks
        assert "one element at a time" not in remarks
        assert "scalar loop" not in remarks
