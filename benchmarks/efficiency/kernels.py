"""Vector kernels with a GPU author's grids and blocks, at the sizes of a mid-sized model.

Each function without a decorator makes a Work for a number of tokens.
"""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from benchmarks.efficiency.work import Work, halves


@triton.jit
def _layer_norm(x, gain, bias, y, width, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    inside, start = c < width, tl.program_id(0) * width
    v = tl.load(x + start + c, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, v - tl.sum(v) / width, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(y + start + c, normal * tl.load(gain + c, inside) + tl.load(bias + c, inside), inside)


def layer_norm(tokens: int) -> Work:
    """layer norm, a row of 768 a program"""
    x, y, gain, bias = halves(tokens, 768), halves(tokens, 768), torch.rand(768), torch.rand(768)
    return Work(
        lambda **options: _layer_norm[(tokens,)](x, gain, bias, y, 768, 1024, **options),
        [x],
        [(y, F.layer_norm(x.float(), (768,), gain, bias))],
        9 * x.numel(),
    )


@triton.jit
def _softmax(x, y, WIDTH: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    v = tl.load(x + at)
    powers = tl.exp(v - tl.max(v))
    tl.store(y + at, powers / tl.sum(powers))


def softmax(tokens: int) -> Work:
    """softmax, a row of 256 a program"""
    x, y = torch.randn(4 * tokens, 256), torch.empty(4 * tokens, 256)
    return Work(
        lambda **options: _softmax[(4 * tokens,)](x, y, 256, **options),
        [x],
        [(y, x.softmax(1))],
        5 * x.numel(),
    )


@triton.jit
def _rotary(q, cosines, sines, y, heads, HALF: tl.constexpr):
    token, d = tl.program_id(0) // heads, tl.arange(0, HALF)
    at = tl.program_id(0) * 2 * HALF + d
    cos, sin = tl.load(cosines + token * HALF + d), tl.load(sines + token * HALF + d)
    low, high = tl.load(q + at).to(tl.float32), tl.load(q + at + HALF).to(tl.float32)
    tl.store(y + at, low * cos - high * sin)
    tl.store(y + at + HALF, high * cos + low * sin)


def rotary(tokens: int) -> Work:
    """rotary embedding, one of 28 heads a program"""
    q, y, angles = halves(tokens, 28, 128), halves(tokens, 28, 128), torch.rand(tokens, 1, 64)
    cos, sin, (low, high) = angles.cos(), angles.sin(), q.float().chunk(2, -1)
    return Work(
        lambda **options: _rotary[(tokens * 28,)](q, cos, sin, y, 28, 64, **options),
        [q, cos, sin],
        [(y, torch.cat([low * cos - high * sin, high * cos + low * sin], -1))],
        5 * q.numel(),
    )


@triton.jit
def _gated(x, y, width, BLOCK: tl.constexpr):
    row, c = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(x + row * 2 * width + c, c < width).to(tl.float32)
    up = tl.load(x + row * 2 * width + width + c, c < width).to(tl.float32)
    tl.store(y + row * width + c, up * gate / (1 + tl.exp(-gate)), c < width)


def swiglu(tokens: int) -> Work:
    """SwiGLU, a grid of rows by blocks of 512"""
    x, y = halves(tokens, 2 * 2816), halves(tokens, 2816)
    gate, up = x.float().chunk(2, -1)
    return Work(
        lambda **options: _gated[(tokens, 6)](x, y, 2816, 512, **options),
        [x],
        [(y, F.silu(gate) * up)],
        8 * y.numel(),
    )


@triton.jit
def _add_bias(x, bias, y, count, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, i < count) + tl.load(bias + i % width, i < count)
    tl.store(y + i, tl.maximum(v, 0.0), i < count)


def bias(tokens: int) -> Work:
    """bias and ReLU, by `i % width`"""
    x, y, table = torch.randn(tokens, 1200), torch.empty(tokens, 1200), torch.randn(1200)
    grid = (triton.cdiv(x.numel(), 512),)
    return Work(
        lambda **options: _add_bias[grid](x, table, y, x.numel(), 1200, 512, **options),
        [x],
        [(y, (x + table).relu())],
        2 * x.numel(),
    )


@triton.jit
def _scale_channels(x, scale, y, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(
        y + i, tl.load(x + i, i < count) * tl.load(scale + i // 784 % 96, i < count), i < count
    )


def channels(tokens: int) -> Work:
    """a scale for each channel, by `i // 784 % 96`"""
    x, scale = torch.randn(tokens // 64, 96, 784), torch.randn(96, 1)
    y, grid = torch.empty_like(x), (triton.cdiv(x.numel(), 1024),)
    return Work(
        lambda **options: _scale_channels[grid](x, scale, y, x.numel(), 1024, **options),
        [x],
        [(y, x * scale)],
        x.numel(),
    )


@triton.jit
def _look_up(table, ids, y, WIDTH: tl.constexpr):
    word, c = tl.load(ids + tl.program_id(0)), tl.arange(0, WIDTH)
    tl.store(y + tl.program_id(0) * WIDTH + c, tl.load(table + word * WIDTH + c))


def embedding(tokens: int) -> Work:
    """embedding, a row of 512 a program"""
    table, ids = halves(4 * tokens, 512), torch.randperm(4 * tokens)
    y = torch.empty_like(table)
    return Work(
        lambda **options: _look_up[(4 * tokens,)](table, ids, y, 512, **options),
        [table],
        [(y, table[ids])],
    )


@triton.jit
def _dequantize(q, scales, y, GROUP: tl.constexpr):
    at = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    tl.store(y + at, tl.load(q + at).to(tl.float32) * tl.load(scales + tl.program_id(0)))


def dequantize(tokens: int) -> Work:
    """int8 to bf16, a group of 64 a program"""
    q, scales = (
        torch.randint(-128, 128, (48 * tokens, 64), dtype=torch.int8),
        torch.rand(48 * tokens, 1),
    )
    y = torch.empty_like(q, dtype=torch.bfloat16)
    return Work(
        lambda **options: _dequantize[(48 * tokens,)](q, scales, y, 64, **options),
        [q, scales],
        [(y, q * scales)],
        3 * q.numel(),
    )


@triton.jit
def _log_sum_exp(x, y, width, BLOCK: tl.constexpr):
    row, top, total = x + tl.program_id(0) * width, -float("inf"), 0.0
    for start in range(0, width, BLOCK):
        c = start + tl.arange(0, BLOCK)
        v = tl.load(row + c, c < width, -float("inf")).to(tl.float32)
        old, top = top, tl.maximum(top, tl.max(v))
        total = total * tl.exp(old - top) + tl.sum(tl.exp(v - top))
    tl.store(y + tl.program_id(0), top + tl.log(total))


def log_sum_exp(tokens: int) -> Work:
    """log-sum-exp over 32,000, in steps of 1,024"""
    x, y = halves(tokens // 8, 32000), torch.empty(tokens // 8)
    return Work(
        lambda **options: _log_sum_exp[(tokens // 8,)](x, y, 32000, 1024, **options),
        [x],
        [(y, x.float().logsumexp(1))],
        5 * x.numel(),
    )


WORKS = [layer_norm, softmax, rotary, swiglu, bias, channels, embedding, dequantize, log_sum_exp]
