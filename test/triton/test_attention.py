"""Loops like attention's give the values of their steps taken one by one, merged or not."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu

IN_NUMPY = runpy.run_path(str(Path(__file__).with_name("in_numpy.py")))
MERGED, NOT_MERGED = "steps of this loop are taken at once", "are not merged"


def normal(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def check(kernel, grid, *args, chip="Ascend910B1", **constants):
    """Compares a checked launch with the kernel's source run in NumPy. Returns the remarks."""
    expected = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    with np.errstate(all="ignore"):
        IN_NUMPY["run"](kernel.fn, grid, *expected, **constants)
    given = [tilenpu.asarray(arg.copy()) if isinstance(arg, np.ndarray) else arg for arg in args]
    with tilenpu.device(chip, check=True):
        compiled = kernel[grid](*given, **constants)
    for got, want in zip(given, expected, strict=True):
        np.testing.assert_allclose(np.asarray(got), want, rtol=4e-3, atol=4e-3)
    return "\n".join(remark.message for remark in compiled.function.remarks)


@triton.jit
def forward(
    q, k, v, bias, out, peaks, n, scale,
    FORM: tl.constexpr, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    rows, d = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, D)
    query = tl.load(q + rows[:, None] * D + d[None, :])
    peak, mass = tl.full((M,), -float("inf"), tl.float32), tl.zeros((M,), tl.float32)
    mixed, columns = tl.zeros((M, D), tl.float32), tl.arange(0, N)
    for _ in range(0, n, N):
        at, inside = columns[:, None] * D + d[None, :], columns[:, None] < n
        keys = tl.load(k + at, inside, 0.0)
        if FORM == "keys on the vector cores":
            keys = tl.cast(keys * 0.5, tl.float16)
        scores = tl.dot(query, tl.trans(keys))
        if FORM != "scaled maximum":
            scores *= scale
        if FORM == "bias":
            scores += tl.load(bias + rows[:, None] * n + columns[None, :], columns[None, :] < n, 0)
        if FORM == "added mask":
            scores += tl.where(2 * rows[:, None] >= columns[None, :], 0, -1.0e6)
        if FORM == "window":
            scores = tl.where(columns[None, :] < 3 * rows[:, None], -float("inf"), scores)
        if FORM != "scaled maximum":
            scores = tl.where(columns[None, :] < n, scores, -float("inf"))
            higher = tl.maximum(peak, tl.max(scores, 1))
        else:
            higher = tl.maximum(peak, tl.max(scores, 1) * scale)
            scores *= scale
        if FORM == "window":
            higher = tl.where(higher > -float("inf"), higher, 0.0)
        p, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        if FORM == "another base":
            decay = tl.exp(peak - higher)
        if FORM == "squares":
            p *= p
        if FORM == "offset":
            p += 0.25
        mass = (mass if FORM == "no decay" else mass * decay) + tl.sum(p, 1)
        if FORM == "dropout":
            p = tl.where((rows[:, None] + columns[None, :]) % 3 == 0, 0.0, p * 1.5)
        values = tl.load(v + at, inside, 0.0)
        mixed = tl.dot(tl.cast(p, tl.float16), values, mixed * decay[:, None])
        peak = higher
        columns += N
    tl.store(out + rows[:, None] * D + d[None, :], mixed / mass[:, None])
    if FORM != "window":
        tl.store(peaks + rows, peak)


def run_forward(form, n=700, scale=0.2, tiles=(64, 32, 32), chip="Ascend910B1", change=None):
    m, columns, d = tiles
    q, k, v = normal(2 * m, d), normal(n + 1, d, seed=1), normal(n + 1, d, seed=2)
    if change:
        change(q, k)
    bias, out = normal(2 * m, n + 1, dtype=np.float32), np.zeros(q.shape, np.float32)
    arguments = q, k, v, bias, out, np.zeros(2 * m, np.float32), n, scale
    return check(forward, (2,), *arguments, chip=chip, FORM=form, M=m, N=columns, D=d)


FORMS = ["plain", "scaled maximum", "bias", "added mask", "window", "dropout"]


@pytest.mark.parametrize("form", [*FORMS, "keys on the vector cores"])
def test_an_online_softmax(form):
    assert MERGED in run_forward(form)


@pytest.mark.parametrize("form", FORMS)
def test_an_online_softmax_on_a_950(form):
    assert MERGED not in run_forward(form, chip="Ascend950")


@pytest.mark.parametrize("form", ["another base", "squares", "offset", "no decay"])
def test_sums_that_depend_on_when_the_maximum_grows(form):
    assert NOT_MERGED in run_forward(form)


@pytest.mark.parametrize("tiles", [(128, 64, 128), (16, 16, 64), (128, 128, 64)])
def test_any_number_of_steps(tiles):
    for n in (0, 3, tiles[1] * 5, tiles[1] * 5 + 3, 1111):
        assert MERGED in run_forward("added mask", n, tiles=tiles)


def test_a_negative_scale_keeps_the_maximum_of_each_step():
    assert MERGED in run_forward("scaled maximum", scale=-0.05)


@pytest.mark.parametrize("form", ["plain", "scaled maximum"])
def test_late_large_scores(form):
    def enlarge(q, k):
        k[650:] *= 60

    assert MERGED in run_forward(form, change=enlarge)


@triton.jit
def by_columns(q, k, v, out, n, M: tl.constexpr, N: tl.constexpr):
    """Each query has a column of the scores."""
    i, d = tl.arange(0, M), tl.arange(0, 32)
    query = tl.load(q + i[None, :] * 32 + d[:, None])
    peak, mass = tl.full((M,), -float("inf"), tl.float32), tl.zeros((M,), tl.float32)
    mixed = tl.zeros((M, 32), tl.float32)
    for first in range(0, n, N):
        at = (first + tl.arange(0, N))[:, None] * 32 + d[None, :]
        scores = tl.dot(tl.load(k + at), query) * 0.2
        higher = tl.maximum(peak, tl.max(scores, 0))
        p, decay = tl.exp(scores - higher[None, :]), tl.exp(peak - higher)
        mass = mass * decay + tl.sum(p, 0)
        mixed = mixed * decay[:, None] + tl.dot(tl.trans(tl.cast(p, tl.float16)), tl.load(v + at))
        peak = higher
    tl.store(out + i[:, None] * 32 + d[None, :], mixed / mass[:, None])


def test_scores_that_are_transposed():
    arrays = normal(64, 32), normal(768, 32, seed=1), normal(768, 32, seed=2)
    out = np.zeros((64, 32), np.float32)
    assert MERGED in check(by_columns, (1,), *arrays, out, 768, M=64, N=64)


@triton.jit
def backward(
    q, k, v, dout, totals, dk, dv, n, START: tl.constexpr, M: tl.constexpr, N: tl.constexpr
):
    columns, d = tl.program_id(0) * N + tl.arange(0, N), tl.arange(0, 128)
    own = columns[:, None] * 128 + d[None, :]
    keys, values = tl.load(k + own), tl.load(v + own)
    of_keys, of_values = tl.full((N, 128), START, tl.float32), tl.zeros((N, 128), tl.float32)
    for first in range(tl.program_id(0) * N, n, M):
        rows = first + tl.arange(0, M)
        at = rows[:, None] * 128 + d[None, :]
        queries, gradients = tl.load(q + at), tl.load(dout + at)
        p = tl.exp2(tl.dot(keys, tl.trans(queries)) * 0.05 - tl.load(totals + rows)[None, :])
        p = tl.where(rows[None, :] >= columns[:, None], p, 0.0)
        of_values += tl.dot(tl.cast(p, tl.float16), gradients)
        changes = p * tl.dot(values, tl.trans(gradients))
        of_keys += tl.dot(tl.cast(changes, tl.float16), queries)
    tl.store(dk + own, of_keys)
    tl.store(dv + own, of_values)


@pytest.mark.parametrize("start", [0.0, 1.0])
@pytest.mark.parametrize("keys", [64, 128])
def test_a_backward_pass(start, keys):
    n = 352  # The last program has no step.
    arrays = [normal(512, 128, seed=seed) for seed in range(4)]
    totals, out = normal(n, dtype=np.float32) + 8, np.zeros((512, 128), np.float32)
    remarks = check(
        backward, (512 // keys,), *arrays, totals, out, out, n, START=start, M=32, N=keys
    )
    assert MERGED in remarks


@triton.jit
def paged(q, k, v, table, out, n, PAGE: tl.constexpr, N: tl.constexpr):
    g, d = tl.arange(0, 16), tl.arange(0, 64)
    query = tl.load(q + g[:, None] * 64 + d[None, :], g[:, None] < 4, 0.0)
    peak, mass = tl.full((16,), -float("inf"), tl.float32), tl.zeros((16,), tl.float32)
    mixed = tl.zeros((16, 64), tl.float32)
    for first in range(0, n, N):
        t = first + tl.arange(0, N)
        at = (tl.load(table + t // PAGE, t < n, 0) * PAGE + t % PAGE)[:, None] * 64 + d[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + at, (t < n)[:, None], 0.0))) * 0.1
        scores = tl.where((t < n)[None, :], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        p, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mass = mass * decay + tl.sum(p, 1)
        values = tl.load(v + at, (t < n)[:, None], 0.0)
        mixed = mixed * decay[:, None] + tl.dot(tl.cast(p, tl.float16), values)
        peak = higher
    tl.store(out + g[:, None] * 64 + d[None, :], mixed / mass[:, None], g[:, None] < 4)


@pytest.mark.parametrize("page", [16, 128])
def test_pages_of_a_cache(page):
    table = np.random.default_rng(0).permutation(1280 // page).astype(np.int32)
    arrays = normal(4, 64), normal(1280, 64, seed=1), normal(1280, 64, seed=2), table
    out = np.zeros((4, 64), np.float32)
    assert MERGED in check(paged, (1,), *arrays, out, 1203, PAGE=page, N=64)


@triton.jit
def flat_sum(q, k, v, out, n):
    i = tl.arange(0, 32)
    at = i[:, None] * 32 + i[None, :]
    query, total = tl.load(q + at), tl.zeros((1024,), tl.float32)
    for first in range(0, n, 1024):
        scores = tl.cast(tl.dot(query, tl.load(k + first + at)) * 0.0625, tl.float16)
        total += tl.reshape(tl.dot(scores, tl.load(v + first + at)), (1024,))
    tl.store(out + tl.arange(0, 1024), total)


def test_a_sum_of_another_shape_than_its_products():
    arrays = normal(32, 32), normal(5120, seed=1), normal(5120, seed=2)
    assert MERGED in check(flat_sum, (1,), *arrays, np.zeros(1024, np.float32), 5120)


@triton.jit
def masked_weights(q, bias, peaks, out, FORM: tl.constexpr):
    i = tl.arange(0, 32)
    at = i[:, None] * 32 + i[None, :]
    scores = tl.dot(tl.load(q + at), tl.load(q + at)) * 0.2
    if FORM == "compared":
        scores = tl.where(i[:, None] > 5, scores, -1000.0)
    else:
        scores += tl.load(bias + at) * 1.44269504
    peak = tl.load(peaks + i) if FORM == "loaded" else tl.max(scores, 1)
    p = tl.exp2(scores - peak[:, None])
    if FORM == "compared":
        p = tl.where(peak[:, None] == -1000.0, 0.0, p)
    tl.store(out + at, p)


@pytest.mark.parametrize("form", ["compared", "loaded"])
def test_the_maximum_of_a_masked_row_is_exact(form):
    bias = np.repeat(-np.logspace(10, 30, 32, dtype=np.float32), 32)
    peaks, out = bias[::32] * np.float32(1.44269504), np.zeros(1024, np.float32)
    check(masked_weights, (1,), normal(32, 32), bias, peaks, out, FORM=form)
