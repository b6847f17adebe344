"""Triton kernels whose tiles exceed the chip give NumPy's values, with a silent checker."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources

import tilenpu

HUGE = 65536


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def run(kernel, *args, grid=(1,), **options):
    """Launches the kernel, and returns its remarks."""
    args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    with tilenpu.device(check=True):
        return "\n".join(kernel[grid](*args, **options).metadata.remarks)


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@triton.jit
def square(rows: tl.constexpr, columns: tl.constexpr):
    return tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def scale(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)) * 3)


def test_a_kernel_that_fits_with_single_buffers_is_not_split():
    x, out = normal(32768), np.zeros(32768, np.float32)
    assert "does not fit UB:" not in run(scale, x, out, N=32768)
    assert_close(out, x * 3)


def test_code_does_not_grow_with_the_tile():
    x = tilenpu.asarray(normal(1))
    sizes = [scale.warmup(x, x, N=n, grid=(1,)).asm["hivm"].count("\n") for n in (HUGE, 16 * HUGE)]
    assert sizes[0] == sizes[1]


def test_without_splitting_the_error_names_a_size_that_fits():
    x, out = normal(4 * HUGE), np.zeros(4 * HUGE, np.float32)
    with pytest.raises(OutOfResources, match=r"(?s)live at once.*262144 elements, and 32768 would"):
        run(scale, x, out, N=4 * HUGE, split_tiles=False)
    run(scale, x, out, N=32768, split_tiles=False)


@triton.jit
def layer_norm(x, weight, out, means, n, ROWS: tl.constexpr, N: tl.constexpr):
    row, column = tl.arange(0, ROWS), tl.arange(0, N)
    at, inside = row[:, None] * n + column[None, :], column[None, :] < n
    v = tl.load(x + at, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(v, 1) / n
    tl.store(means + row, mean)
    centred = tl.where(inside, v - mean[:, None], 0.0)
    y = centred * tl.rsqrt(tl.sum(centred * centred, 1) / n)[:, None]
    tl.store(out + at, y * tl.load(weight + column, mask=column < n)[None, :], mask=inside)


@pytest.mark.parametrize(("rows", "n"), [(256, 500), (2, 50_000)])
def test_layer_norm(rows, n):
    x, weight = normal(rows, n, dtype=np.float16), normal(n)
    out, means = np.zeros((rows, n), np.float32), np.zeros(rows, np.float32)
    remarks = run(layer_norm, x, weight, out, means, n, rows, triton.next_power_of_2(n))
    wide = x.astype(np.float64)
    assert_close(means, wide.mean(1))
    assert_close(out, (wide - wide.mean(1)[:, None]) / wide.std(1)[:, None] * weight)
    assert "spilled" not in remarks


@triton.jit
def cross_entropy(logits, labels, losses, n, N: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, N)
    v = tl.load(logits + row * n + i, mask=i < n, other=-float("inf"))
    v -= tl.max(v)
    total, is_label = tl.sum(tl.exp(v)), i == tl.load(labels + row)
    tl.store(losses + row, tl.log(total) - tl.sum(tl.where(is_label, v, 0.0)))
    tl.store(logits + row * n + i, tl.exp(v) / total - is_label.to(tl.float32), mask=i < n)


def test_cross_entropy_with_its_gradient_in_place():
    logits, labels, losses = normal(2, 50_257), np.array([7, 50_000]), np.zeros(2, np.float32)
    expected = np.exp(logits.astype(np.float64))
    expected /= expected.sum(1, keepdims=True)
    remarks = run(cross_entropy, logits, labels, losses, 50_257, HUGE, grid=(2,))
    assert_close(losses, -np.log(expected[[0, 1], labels]))
    expected[[0, 1], labels] -= 1
    assert_close(logits, expected, 1e-6)
    assert "spilled" not in remarks


@triton.jit
def add_and_normalize(x, residual, new_residual, out, N: tl.constexpr):
    i = tl.arange(0, N)
    v = tl.load(x + i) + tl.load(residual + i)
    tl.store(new_residual + i, v)
    tl.store(out + i, v / tl.max(v))


@pytest.mark.parametrize("in_place", [False, True])
def test_one_array_as_two_arguments(in_place):
    x, residual, out = normal(HUGE), normal(1, HUGE)[0], np.zeros(HUGE, np.float32)
    expected, new_residual = x + residual, residual if in_place else np.zeros_like(x)
    run(add_and_normalize, x, residual, new_residual, out, HUGE)
    assert_close(new_residual, expected)
    assert_close(out, expected / expected.max())


@triton.jit
def shift(x, N: tl.constexpr):
    tl.store(x + 8 + tl.arange(0, N), tl.load(x + tl.arange(0, N)))


def test_shift_in_place():
    x = normal(HUGE + 8)
    expected = np.concatenate([x[:8], x[:-8]])
    assert "the memory that it came from may change" in run(shift, x, HUGE)
    assert_close(x, expected, 0)


@triton.jit
def transpose(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    tl.store(out + square(COLUMNS, ROWS), tl.trans(tl.load(x + square(ROWS, COLUMNS))))


def test_transpose():
    x, out = normal(256, 512), np.zeros((512, 256), np.float32)
    assert "spilled" not in run(transpose, x, out, 256, 512)
    assert_close(out, x.T, 0)


@triton.jit
def cumulate(x, out, ROWS: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr, BACK: tl.constexpr):
    tl.store(out + square(ROWS, N), tl.cumsum(tl.load(x + square(ROWS, N)), AXIS, reverse=BACK))


@pytest.mark.parametrize(("rows", "axis", "back"), [(1, 1, False), (2, 1, True), (1024, 0, False)])
def test_cumsum(rows, axis, back):
    x = (normal(rows, HUGE // rows) * 9).astype(np.int32)
    out, order = np.zeros_like(x), slice(None, None, -1 if back else 1)
    assert "spilled" not in run(cumulate, x, out, *x.shape, axis, back)
    assert_close(out, x[:, order].cumsum(axis)[:, order], 0)


@triton.jit
def statistics(x, best, counts, N: tl.constexpr, BINS: tl.constexpr):
    v = tl.load(x + tl.arange(0, N))
    tl.store(best, tl.argmax(v, 0))
    tl.store(counts + tl.arange(0, BINS), tl.histogram(v, BINS))


def test_argmax_takes_the_first_of_equals_and_histogram_counts_all():
    x = np.random.default_rng(0).integers(0, 60, HUGE, np.int32)
    x[[20_000, 60_000]] = 63
    best, counts = np.zeros(1, np.int32), np.zeros(64, np.int32)
    run(statistics, x, best, counts, HUGE, 64)
    assert best == 20_000
    assert_close(counts, np.bincount(x), 0)


@triton.jit
def sort_and_gather(x, at, out, picked, N: tl.constexpr):
    ordered = tl.sort(tl.load(x + tl.arange(0, N)))
    tl.store(out + tl.arange(0, N), tl.flip(ordered, 0))
    tl.store(picked + tl.arange(0, 4), tl.gather(ordered, tl.load(at + tl.arange(0, 4)), 0))


def test_sort_flip_and_gather():
    x, at = normal(HUGE), np.array([0, 9, 40_000, HUGE - 1], np.int32)
    out, picked = np.zeros_like(x), np.zeros(4, np.float32)
    run(sort_and_gather, x, at, out, picked, HUGE)
    assert_close(out, np.sort(x)[::-1], 0)
    assert_close(picked, np.sort(x)[at], 0)


@triton.jit
def column_sums(x, out, rows, N: tl.constexpr, RESCALE: tl.constexpr):
    total = tl.zeros([N], tl.float32)
    for row in range(rows):
        total += tl.load(x + row * N + tl.arange(0, N))
        if RESCALE:
            total /= tl.max(total)
    tl.atomic_add(out + tl.arange(0, N), total)


@pytest.mark.parametrize("rescale", [False, True])
def test_carried_accumulator(rescale):
    x, out, total = normal(3, HUGE), np.ones(HUGE, np.float32), 0
    remarks = run(column_sums, x, out, 3, HUGE, rescale)
    for row in x:
        total = (total + row) / ((total + row).max() if rescale else 1)
    assert_close(out, total + 1)
    assert ("a loop or branch carries it" in remarks) == rescale


@triton.jit
def rotate_pairs(x, out, ROWS: tl.constexpr, N: tl.constexpr):
    real, imaginary = tl.split(tl.reshape(tl.load(x + square(ROWS, N)), ROWS, N // 2, 2))
    tl.store(out + tl.arange(0, ROWS * N), tl.reshape(tl.join(-imaginary, real), ROWS * N))


def test_chunks_pass_through_reshapes():
    x, out = normal(512, 64, 2), np.zeros((512, 64, 2), np.float32)
    assert "spilled" not in run(rotate_pairs, x, out, 512, 128)
    assert_close(out, x[..., ::-1] * [-1, 1], 0)


@triton.jit
def linear(a, b, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, GATE: tl.constexpr):
    y = tl.dot(tl.load(a + square(M, K)), tl.trans(tl.load(b + square(N, K))))
    tl.store(out + square(M, N), y * tl.sigmoid(y) if GATE else y)


@pytest.mark.parametrize(("m", "n", "k", "gate"), [(64, 64, 4096, False), (512, 256, 64, True)])
def test_dot(m, n, k, gate):
    a, b = normal(m, k, dtype=np.float16), normal(n, k, dtype=np.float16)[::-1] / 8
    out, y = np.zeros((m, n), np.float32), a.astype(np.float64) @ b.astype(np.float64).T
    run(linear, a, b, out, m, n, k, gate)
    assert_close(out, y / (1 + np.exp(-y)) if gate else y, 1e-3)


@triton.jit
def attention(q, k, v, out, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    queries = tl.load(q + square(M, D))
    top, total = tl.full([M], -float("inf"), tl.float32), tl.zeros([M], tl.float32)
    acc = tl.zeros([M, D], tl.float32)
    for start in range(0, length, N):
        scores = tl.dot(queries, tl.trans(tl.load(k + start * D + square(N, D)))) / 8
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total, top = total * fade + tl.sum(p, 1), new_top
        acc = tl.dot(p.to(tl.float16), tl.load(v + start * D + square(N, D)), acc * fade[:, None])
    tl.store(out + square(M, D), acc / total[:, None])


@pytest.mark.parametrize(("m", "n", "d"), [(256, 128, 128), (256, 512, 64)])
def test_attention(m, n, d):
    q, (k, v) = normal(m, d, dtype=np.float16), normal(2, 2 * n, d, dtype=np.float16)
    out = np.zeros((m, d), np.float32)
    remarks = run(attention, q, k, v, out, 2 * n, m, n, d)
    weights = np.exp(q.astype(np.float64) @ k.astype(np.float64).T / 8)
    assert_close(out, weights / weights.sum(1, keepdims=True) @ v, 3e-3)
    assert "a loop or branch carries it" not in remarks


@triton.jit
def recurrent_state(q, k, v, out, steps, C: tl.constexpr, D: tl.constexpr):
    state = tl.zeros([D, D], tl.float32)
    for step in range(steps):
        at = step * C * D + square(C, D)
        state = state / 2 + tl.dot(tl.trans(tl.load(k + at)), tl.load(v + at))
        tl.store(out + at, tl.dot(tl.load(q + at), state.to(tl.float16)))


def test_a_store_in_each_iteration_does_not_force_a_spill():
    (q, k, v), out, state = normal(3, 2, 16, 256, dtype=np.float16) / 4, normal(2, 16, 256), 0
    assert "carries it" not in run(recurrent_state, q, k, v, out, 2, 16, 256)
    for step, keys in enumerate(k.astype(np.float64)):
        state = state / 2 + keys.T @ v[step]
        assert_close(out[step], q[step] @ state, 5e-3)


@triton.jit
def repeated(x, N: tl.constexpr):
    v = tl.load(x + tl.arange(0, N))
    for _ in tl.static_range(8):
        v = tl.abs(v - tl.max(v) / 2) * 2 + 1
    tl.store(x + tl.arange(0, N), v)


def test_a_long_chain_is_not_recomputed_for_each_link():
    x = normal(HUGE)
    expected = x.copy()
    assert "computing it again would take longer" in run(repeated, x, HUGE)
    for _ in range(8):
        expected = np.abs(expected - expected.max() / 2) * 2 + 1
    assert_close(x, expected)
