"""Kernels with `N` copies of some work, for seeing how compile time grows with the ops."""

import numpy as np
import triton
import triton.language as tl

import tilenpu


@triton.jit
def chain(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 256)
    other = tl.load(x + at)
    value = other
    for i in tl.static_range(N):
        value = tl.where(value > i, tl.exp(value) * other, value + 0.5)
    tl.store(y + at, value)


@triton.jit
def oversize_chain(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 65536)
    other = tl.load(x + at)
    value = other
    for i in tl.static_range(N):
        value = value * other + i
    tl.store(y + at, value)


@triton.jit
def copies(x, y, n, N: tl.constexpr):
    for i in tl.static_range(N):
        at = i * 256 + tl.arange(0, 256)
        tl.store(y + at, tl.load(x + at, at < n) + 1, at < n)


@triton.jit
def oversize_copies(x, y, n, N: tl.constexpr):
    for i in tl.static_range(N):
        at = i * 65536 + tl.arange(0, 65536)
        tl.store(y + at, tl.load(x + at) + 1)


@triton.jit
def live_tiles(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 16)
    tiles = ()
    for i in tl.static_range(N):
        tiles += (tl.load(x + i * 16 + at),)
    for i in tl.static_range(N):
        tl.store(y + i * 16 + at, tiles[i] * tiles[N - 1 - i])


@triton.jit
def gathers(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 64)
    value = tl.load(x + at)
    for _ in tl.static_range(N):
        value = tl.load(x + value.to(tl.int32))
    tl.store(y + at, value)


@triton.jit
def reductions(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64)[None, :]
    value = tl.load(x + at)
    for _ in tl.static_range(N):
        value -= tl.max(value, 1)[:, None]
    tl.store(y + at, value)


@triton.jit
def loops(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 256)
    total = tl.zeros([256], tl.float32)
    for i in tl.static_range(N):
        for start in range(i, n, 256):
            total += tl.load(x + start + at)
    tl.store(y + at, total)


@triton.jit
def dots(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    total = tl.zeros([32, 32], tl.float32)
    for i in tl.static_range(N):
        total += tl.dot(tl.load(x + i * 1024 + at), tl.load(x + (i + N) * 1024 + at))
    tl.store(y + at, total)


@triton.jit
def dots_and_vectors(x, y, n, N: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    for start in range(0, n, N * 1024):
        for i in tl.static_range(N):
            tile = tl.load(x + start + i * 1024 + at)
            tl.store(y + start + i * 1024 + at, tl.exp(tl.dot(tile, tile)))


KERNELS = [
    *(chain, oversize_chain, copies, oversize_copies, live_tiles),
    *(gathers, reductions, loops, dots, dots_and_vectors),
]


def triton_ir(kernel: triton.JITFunction, copies: int) -> str:
    array = tilenpu.asarray(np.zeros(1, np.float32))
    return kernel.warmup(array, array, 2, N=copies, grid=(1,)).asm["ttir"]
