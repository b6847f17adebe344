"""Kernels with dots, with a GPU author's grids and blocks, at the sizes of a mid-sized model.

Each function without a decorator makes a Work for a number of tokens.
"""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from benchmarks.efficiency.work import Work, halves

WIDTH, HIDDEN, HEAD = 3072, 8192, 128
TOLERANCE = 2e-2


@triton.jit
def _linear(x, w, y, scales, tokens, outputs, inputs, BM: tl.constexpr, BN: tl.constexpr):
    """Eight rows of tiles go together, as in Triton's tutorial."""
    down, across = tl.cdiv(tokens, BM), tl.cdiv(outputs, BN)
    row, column = tl.swizzle2d(
        tl.program_id(0) // across, tl.program_id(0) % across, down, across, 8
    )
    t, o, i = row * BM + tl.arange(0, BM), column * BN + tl.arange(0, BN), tl.arange(0, 64)
    left = x + (t % tokens)[:, None] * inputs + i[None, :]
    right = w + (o % outputs)[None, :] * inputs + i[:, None]
    sums = tl.zeros((BM, BN), tl.float32 if scales is None else tl.int32)
    for rest in range(inputs, 0, -64):
        sums += tl.dot(tl.load(left, i[None, :] < rest, 0), tl.load(right, i[:, None] < rest, 0))
        left, right = left + 64, right + 64
    if scales is not None:
        sums = sums.to(tl.float32) * tl.load(scales + o, o < outputs)[None, :]
    inside = (t < tokens)[:, None] & (o < outputs)[None, :]
    tl.store(y + t[:, None] * outputs + o[None, :], sums, inside)


def _layer(x, w, scales, block) -> Work:
    (tokens, inputs), outputs = x.shape, len(w)
    y, grid = halves(tokens, outputs), (triton.cdiv(tokens, block[0]) * outputs // block[1],)
    return Work(
        lambda **options: _linear[grid](
            x, w, y, scales, tokens, outputs, inputs, *block, **options
        ),
        [x, w],
        [(y, x.float() @ w.float().T * (1 if scales is None else scales))],
        products=y.numel() * inputs * x.itemsize // 2,
        tolerance=TOLERANCE,
    )


def linear(tokens: int) -> Work:
    """linear layer, tiles of 64 x 128"""
    w = halves(WIDTH, WIDTH, scale=WIDTH**-0.5)
    return _layer(halves(tokens // 2, WIDTH), w, None, (64, 128))


def linear_decode(tokens: int) -> Work:
    """linear layer for 8 tokens, tiles of 16 x 32"""
    return _layer(halves(8, WIDTH), halves(3 * tokens, WIDTH, scale=WIDTH**-0.5), None, (16, 32))


def linear_int8(tokens: int) -> Work:
    """linear layer in int8 with scales, tiles of 128 x 128"""
    x, w = (torch.randint(-9, 9, (n, HIDDEN), dtype=torch.int8) for n in (tokens // 2, WIDTH))
    return _layer(x, w, torch.rand(WIDTH) / 1000, (128, 128))


@triton.jit
def _experts(x, w, y, routed, expert_of_block, tokens, outputs, inputs):
    block, o = tl.program_id(1), tl.program_id(0) * 64 + tl.arange(0, 64)
    t, i = tl.load(routed + block * 64 + tl.arange(0, 64))[:, None], tl.arange(0, 64)
    own = w + tl.load(expert_of_block + block).to(tl.int64) * outputs * inputs
    sums = tl.zeros((64, 64), tl.float32)
    for start in range(0, inputs, 64):
        rows = tl.load(x + t * inputs + start + i[None, :], t < tokens, 0)
        sums = tl.dot(rows, tl.load(own + o[:, None] * inputs + start + i[None, :]).T, sums)
    tl.store(y + t * outputs + o[None, :], sums, t < tokens)


def experts(tokens: int) -> Work:
    """16 experts on gathered tokens, tiles of 64 x 64"""
    tokens, outputs = tokens // 2, 1024
    x, w = halves(tokens, WIDTH), halves(16, outputs, WIDTH, scale=WIDTH**-0.5)
    y, expected, choices = (
        halves(tokens, outputs),
        torch.empty(tokens, outputs),
        torch.randint(16, (tokens,)),
    )
    blocks, owners = [], []
    for expert in range(16):
        [own] = torch.where(choices == expert)
        expected[own] = x[own].float() @ w[expert].float().T
        blocks.append(F.pad(own, (0, -len(own) % 64), value=tokens))
        owners += [expert] * triton.cdiv(len(own), 64)
    tables, grid = (
        (torch.cat(blocks).int(), torch.tensor(owners).int()),
        (outputs // 64, len(owners)),
    )
    return Work(
        lambda **options: _experts[grid](x, w, y, *tables, tokens, outputs, WIDTH, **options),
        [x, w],
        [(y, expected)],
        products=y.numel() * WIDTH,
        tolerance=TOLERANCE,
    )


@triton.jit
def _attend(scores, values, top, total, sums):
    """One step of an online softmax."""
    new_top = tl.maximum(top, tl.max(scores, 1))
    weights, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
    sums = tl.dot(weights.to(values.dtype), values, sums * fade[:, None])
    return new_top, total * fade + tl.sum(weights, 1), sums


@triton.jit
def _attention(q, k, v, y, length, D: tl.constexpr, CAUSAL: tl.constexpr):
    head, first = tl.program_id(0) * length, tl.program_id(1) * 128
    t, d = first + tl.arange(0, 128), tl.arange(0, D)[None, :]
    queries = tl.load(q + (head + t)[:, None] * D + d)
    top, total = tl.full((128,), -float("inf"), tl.float32), tl.zeros((128,), tl.float32)
    sums = tl.zeros((128, D), tl.float32)
    for start in range(0, first + 128 if CAUSAL else length, 64):
        s = start + tl.arange(0, 64)
        at = (head + s)[:, None] * D + d
        scores = tl.dot(queries, tl.load(k + at).T) * D**-0.5
        if CAUSAL:
            scores = tl.where(s[None, :] <= t[:, None], scores, -float("inf"))
        top, total, sums = _attend(scores, tl.load(v + at), top, total, sums)
    tl.store(y + (head + t)[:, None] * D + d, sums / total[:, None])


def attention(tokens: int, causal: bool = False) -> Work:
    """attention of 6 heads, steps of 128 x 64"""
    q, k, v, y = (halves(6, tokens, HEAD) for _ in range(4))
    exact = (each[None].float() for each in (q, k, v))
    grid, scores = (6, tokens // 128), 6 * tokens * tokens // (2 if causal else 1)
    return Work(
        lambda **options: _attention[grid](q, k, v, y, tokens, HEAD, causal, **options),
        [q, k, v],
        [(y, F.scaled_dot_product_attention(*exact, is_causal=causal)[0])],
        6 * scores,
        2 * scores * HEAD,
        TOLERANCE,
    )


def attention_causal(tokens: int) -> Work:
    """the same, causal"""
    return attention(tokens, causal=True)


@triton.jit
def _paged(q, k, v, y, tables, lengths, most_pages, D: tl.constexpr, PAGE: tl.constexpr):
    """The eight queries that share a head of keys, padded to 16 rows."""
    head, request, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(0)
    g, d = tl.arange(0, 16)[:, None], tl.arange(0, D)[None, :]
    own, length = ((request * heads + head) * 8 + g) * D + d, tl.load(lengths + request)
    queries = tl.load(q + own, g < 8, 0)
    top, total = tl.full((16,), -float("inf"), tl.float32), tl.zeros((16,), tl.float32)
    sums = tl.zeros((16, D), tl.float32)
    for start in range(0, length, PAGE):
        page, s = tl.load(tables + request * most_pages + start // PAGE), tl.arange(0, PAGE)
        at, is_cached = ((page * heads + head) * PAGE + s)[:, None] * D + d, s < length - start
        scores = tl.dot(queries, tl.load(k + at, is_cached[:, None], 0).T) * D**-0.5
        scores = tl.where(is_cached[None, :], scores, -float("inf"))
        top, total, sums = _attend(scores, tl.load(v + at, is_cached[:, None], 0), top, total, sums)
    tl.store(y + own, sums / total[:, None], g < 8)


def paged_decode(tokens: int) -> Work:
    """decoding of 24 requests, on pages of 64"""
    requests, heads, length = 24, 4, tokens // 2 - 10
    pages = triton.cdiv(length, 64)
    q, y = (halves(requests, heads, 8, HEAD) for _ in range(2))
    k, v = (halves(requests * pages, heads, 64, HEAD) for _ in range(2))
    tables = torch.randperm(requests * pages).int().view(requests, pages)
    known = tables, torch.full((requests,), length).int(), pages
    keys, values = (each[tables].transpose(1, 2).flatten(2, 3)[:, :, :length] for each in (k, v))
    return Work(
        lambda **options: _paged[(heads, requests)](q, k, v, y, *known, HEAD, 64, **options),
        [keys, values],
        [(y, F.scaled_dot_product_attention(q.float(), keys.float(), values.float()))],
        products=2 * 8 * keys.numel(),
        tolerance=TOLERANCE,
    )


WORKS = [linear, linear_decode, linear_int8, experts, attention, attention_causal, paged_decode]
