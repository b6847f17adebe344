"""The operands of a dot are right however they are addressed, and the cube loads them itself."""

import re

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from numpy.testing import assert_array_equal
from triton.tools.tensor_descriptor import TensorDescriptor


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


@triton.jit
def strided(a, b, c, start, end, STEP: tl.constexpr):
    i, j = tl.arange(0, 32)[:, None], tl.arange(0, 16)
    rows = start + i % 20 * STEP
    x = tl.load(a + rows * 16 + j[None, :], (rows >= 0) & (rows < end), 0.0)
    tl.store(c + i * 16 + j[None, :], tl.dot(x, tl.load(b + j[:, None] * 16 + j[None, :])))


@pytest.mark.parametrize("step", [3, -2])
def test_runs_that_cross_a_bound_in_steps(run, step):
    a, b, c = small(64, 16), small(16, 16), np.zeros((32, 16), np.float32)
    for start, end in (-7, 30), (-6, 33), (35, 31), (30, 30):
        rows = start + np.arange(32) % 20 * step
        assert cube_gathers(run(strided, (1,), a, b, c, start, end, step))
        assert_array_equal(c, product(a[rows % 64], b) * ((rows >= 0) & (rows < end))[:, None])


@triton.jit
def blocks(a, b, c, M, N, K, by, MOVED: tl.constexpr):
    m, n = tl.program_id(0) * 32, tl.program_id(1) * 32
    if MOVED == "tiles":
        m, n = m + by * 32, n + by * 32
    k, row = by if MOVED == "elements" else 0, m + by if MOVED == "rows" else m
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [32, 32])
    right = tl.make_tensor_descriptor(b, [K, N], [N, 1], [32, 32])
    total = tl.zeros((32, 32), tl.float32)
    for _ in range(tl.cdiv(K - k, 32)):
        total = tl.dot(left.load([row, k]), right.load([k, n]), total)
        k += 32
    tl.make_tensor_descriptor(c, [M, N], [N, 1], [32, 32]).store([m, n], total)


@triton.jit
def described(a, b, c, M, N, K):
    m, n = tl.program_id(0) * 32, tl.program_id(1) * 32
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [32, 32])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [32, 32])
    total = tl.zeros((32, 32), tl.float32)
    for k in range(0, K, 32):
        total = tl.dot(left.load([m, k]), right.load([n, k]).T, total)
    tl.make_tensor_descriptor(c, [M, N], [N, 1], [32, 32]).store([m, n], total)


def is_deep(compiled):
    """Whether no operand has only one step's two blocks of columns."""
    return "memref<2x" not in "".join(re.findall(r"memref<\w+x16x16xf16", compiled.asm["hivm"]))


@pytest.mark.parametrize("moved", ["tiles", "rows", "elements"])
def test_blocks_that_start_before_the_matrix(run, moved):
    a, b, c = small(40, 104), small(104, 56), np.zeros((40, 56), np.float32)
    compiled = run(blocks, (4, 4), a, b, c, 40, 56, 104, -2, moved)
    expected = product(a, b)
    if moved == "rows":
        expected = np.concatenate([np.zeros((2, 56)), expected[:-2]])
    assert_array_equal(c, expected)
    assert moved == "elements" or (is_cube_only(compiled) and is_deep(compiled))


def test_descriptors(run):
    a, b, c = small(40, 104), small(52, 104), np.zeros((40, 52), np.float32)
    compiled = run(described, (2, 2), a, b, c, 40, 52, 104)
    assert_array_equal(c, product(a, b.T))
    assert is_cube_only(compiled)
    assert is_deep(compiled)


@triton.jit
def experts(x, w, out, order, tokens, n, k, TOP: tl.constexpr, T: tl.constexpr):
    """As vLLM's fused MoE: each token is in `order` once for each of its experts."""
    slots = tl.load(order + tl.program_id(0) * T + tl.arange(0, T)).to(tl.int64)
    live, columns, depth = slots < tokens, tl.arange(0, T) % n, tl.arange(0, 32)
    left = x + slots[:, None] // TOP * k + depth[None, :]
    right = w + tl.program_id(0) * n * k + columns[None, :] * k + depth[:, None]
    total = tl.zeros((T, T), tl.float32)
    for done in range(0, k, 32):
        rows = tl.load(left, live[:, None] & (depth[None, :] < k - done), 0.0)
        total += tl.dot(rows, tl.load(right, depth[:, None] < k - done, 0.0))
        left += 32
        right += 32
    columns = tl.arange(0, T)[None, :]
    tl.store(out + slots[:, None] * n + columns, total, live[:, None] & (columns < n))


def cube_gathers(compiled):
    remarks = " ".join(compiled.metadata.remarks)
    return "the cube copies this itself" in remarks and "vector core loads" not in remarks


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_tokens_of_experts(run, dtype):
    order = np.random.default_rng(0).permutation(64).astype(np.int32)
    for k in 40, 1100:
        x, w = small(25, k, dtype=dtype), small(2, 21, k, dtype=dtype)
        out = np.zeros((50, 21), np.float32)
        compiled = run(experts, (2,), x, w, out, order, 50, 21, k, 2, 32)
        owners = np.argsort(order)[:50] // 32
        assert_array_equal(out, [product(x[i // 2], w[e].T) for i, e in enumerate(owners)])
        assert cube_gathers(compiled)


@triton.jit
def paged(q, keys, values, table, out, begin, length, page, pitch, PAGE: tl.constexpr):
    first = 0 if begin is None else begin
    size, i, d = page if PAGE is None else PAGE, tl.arange(0, 16)[:, None], tl.arange(0, 32)
    query, total = tl.load(q + i * 32 + d[None, :]), tl.zeros((16, 32), tl.float32)
    for start in range(first, length, 64):
        t = start + tl.arange(0, 64)
        slots = tl.load(table + t // size, t < length, 0).to(tl.int64) * size + t % size
        k = tl.load(keys + slots[None, :] * pitch + d[:, None], (t < length)[None, :], 0.0)
        v = tl.load(values + slots[:, None] * pitch + d[None, :], (t < length)[:, None], 0.0)
        total += tl.dot(tl.dot(query, k).to(tl.float16), v)
    tl.store(out + i * 32 + d[None, :], total)


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("page", [1, 16, 24, 128])
def test_pages(run, page, is_constant):
    table = np.random.default_rng(0).permutation(384 // page).astype(np.int32)
    q, keys, values = small(16, 32), small(384, 48), small(384, 48)[::-1].copy()
    for first, length in (None, 200), (37, 131), (5, 5):
        out, t = np.full((16, 32), 7, np.float32), np.arange(first or 0, length)
        arrays = q, keys, values, table, out
        compiled = run(paged, (1,), *arrays, first, length, page, 48, page if is_constant else None)
        slots = table[t // page] * page + t % page
        assert_array_equal(out, product(product(q, keys[slots, :32].T), values[slots, :32]))
        assert cube_gathers(compiled)
        assert "dcci" not in compiled.asm["hivm"]


@triton.jit
def chosen(a, b, c, ids, n, step, INDEX: tl.constexpr, OTHER: tl.constexpr):
    r, i = tl.arange(0, 64), tl.arange(0, 32)
    rows, live = INDEX(r, ids, n, step)
    x = tl.load(a + (256 + rows[:, None]) * 32 + i[None, :], live[:, None], OTHER)
    tl.store(c + r[:, None] * 32 + i[None, :], tl.dot(x, tl.load(b + i[:, None] * 32 + i[None, :])))


@triton.jit
def bits(r, ids, n, step):
    return ((r + n) >> 3) * 20 + ((r + n) & 7) * step, r != n


@triton.jit
def clamped(r, ids, n, step):
    return tl.maximum(tl.minimum(r - 9, n), 2) * step, (r < 50) | (r > 55)


@triton.jit
def two_levels(r, ids, n, step):
    pages = tl.load(ids + tl.load(ids + r // 8, r >= n, 3))
    return tl.where(r < n + 20, pages + r % 8, -r), pages % 3 != 0


@triton.jit
def square(r, ids, n, step):
    return r * r // 32 * step, r >= n


@triton.jit
def window(r, ids, n, step):
    return r * step, (r >= n) & (r < 60)


@pytest.mark.parametrize("index", [bits, clamped, two_levels, square, window])
@pytest.mark.parametrize("other", [0.0, 2.0])
def test_runs_end_where_an_index_stops_being_linear(run, index, other):
    a, b, r = small(512, 32), small(32, 32), np.arange(64)
    ids = np.random.default_rng(0).permutation(64).astype(np.int32)
    for n, step in (13, 2), (29, -1), (5, 0):
        pages = ids[np.where(r >= n, ids[r // 8], 3)]
        rows, live = {
            bits: ((r + n) // 8 * 20 + (r + n) % 8 * step, r != n),
            clamped: (np.clip(r - 9, 2, n) * step, (r < 50) | (r > 55)),
            two_levels: (np.where(r < n + 20, pages + r % 8, -r), pages % 3 != 0),
            square: (r * r // 32 * step, r >= n),
            window: (r * step, (r >= n) & (r < 60)),
        }[index]
        c = np.zeros((64, 32), np.float32)
        compiled = run(chosen, (1,), a, b, c, ids, n, step, index, other)
        assert_array_equal(c, product(np.where(live[:, None], a[256 + rows], other), b))
        assert is_cube_only(compiled)


@triton.jit
def overwrites_indices(a, c, ids):
    i = tl.arange(0, 16)
    rows = tl.load(ids + i)
    tl.store(ids + i, i)
    x = tl.load(a + rows[:, None] * 16 + i[None, :])
    tl.store(c + i[:, None] * 16 + i[None, :], tl.dot(x, x))


def test_indices_that_the_kernel_overwrites(run):
    a, c, ids = small(16, 16), np.zeros((16, 16), np.float32), np.arange(16)[::-1].copy()
    run(overwrites_indices, (1,), a, c, ids)
    assert_array_equal(c, product(a[::-1], a[::-1]))


@triton.jit
def from_host(a, b, c):
    c.store([0, 0], tl.dot(a.load([0, 0]), b.load([0, 0])))


def test_descriptors_from_the_host(run):
    a, b = small(32, 24), small(24, 32)
    for padding in "zero", "nan", "zero":
        c = np.zeros((32, 32), np.float32)
        described = [
            TensorDescriptor(torch.from_numpy(x), x.shape, [x.shape[1], 1], [32, 32], padding)
            for x in (a, b, c)
        ]
        assert is_cube_only(run(from_host, (1,), *described))
        assert_array_equal(c, product(a, b) * (np.nan if padding == "nan" else 1))


@triton.jit
def persistent(a, b, c, n):
    """As in Triton's tutorial, the store counts the tiles for itself."""
    i, lagging = tl.arange(0, 32), tl.program_id(0) - 2
    is_head = tl.where(i < 20, 1, 0).to(tl.int1)
    for number in range(tl.program_id(0), tl.cdiv(n, 32), 2):
        columns = tl.where(number * 32 + i < n, number * 32 + i, 0)
        x = tl.load(a + i[:, None] * 20 + i[None, :], is_head[None, :], 0.0)
        total = tl.dot(x, tl.load(b + i[:, None] * n + columns[None, :], is_head[:, None], 0.0))
        lagging += 2
        columns = lagging * 32 + i[None, :]
        tl.store(c + i[:, None] * n + columns, total, columns < n)


def test_counters_and_masks_in_other_spellings(run):
    a, b, c = small(32, 20), small(20, 150), np.zeros((32, 150), np.float32)
    assert is_cube_only(run(persistent, (2,), a, b, c, 150))
    assert_array_equal(c, product(a, b))
