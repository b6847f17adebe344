"""A launch of each kernel, and what NumPy computes for it. The docstrings are shown to users."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from tilenpu._corpus import kernels
from tilenpu._runtime.snapshots import Array


class Case(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    inputs: tuple[Array, ...]
    expected: Array
    """Of the output, which is the argument after the inputs."""
    sizes: tuple[int, ...]
    """The last arguments."""
    tolerance: float = 1e-4


CASES: dict[str, Callable[[Generator], Case]] = {}


def _case(make: Callable[[Generator], Case]) -> Callable[[Generator], Case]:
    CASES[make.__name__] = make
    return make


def _normal(random: Generator, *shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def _halves(random: Generator, *shape: int) -> Array:
    return _normal(random, *shape).astype(np.float16)


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


@_case
def add(random: Generator) -> Case:
    """vector: 1M f32, with a masked tail"""
    x, y = _normal(random, 10**6), _normal(random, 10**6)
    return Case(kernels.add, (math.ceil(len(x) / 4096),), (x, y), x + y, (len(x), 4096))


@_case
def gelu(random: Generator) -> Case:
    """vector: 256K f16"""
    x = _halves(random, 2**18)
    expected = 0.5 * x * (1 + np.vectorize(math.erf)(x.astype(float) / math.sqrt(2)))
    return Case(kernels.gelu, (128,), (x,), expected.astype(x.dtype), (len(x), 2048), 2e-3)


@_case
def softmax(random: Generator) -> Case:
    """vector: 256 rows of 1000"""
    x = _normal(random, 256, 1000)
    return Case(kernels.softmax, (256,), (x,), _softmax(x), (1000, 1024), 2e-6)


@_case
def layer_norm(random: Generator) -> Case:
    """vector: 48 rows of 16384, which are split to fit UB"""
    x, gain, shift = _normal(random, 48, 16384), _normal(random, 16384), _normal(random, 16384)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return Case(kernels.layer_norm, (48,), (x, gain, shift), normal * gain + shift, (16384,))


@_case
def rms_norm(random: Generator) -> Case:
    """vector: a loop over 8 rows of 1024, with an invariant load"""
    x, gain = _normal(random, 384, 1024), _normal(random, 1024)
    expected = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * gain
    return Case(kernels.rms_norm, (48,), (x, gain), expected, (8, 1024))


@_case
def log_sum_exp(random: Generator) -> Case:
    """vector: a loop along rows of 5000 that carries scalars"""
    x = _normal(random, 96, 5000)
    return Case(kernels.log_sum_exp, (96,), (x,), np.log(np.exp(x).sum(1)), (5000, 1024))


@_case
def column_sums(random: Generator) -> Case:
    """vector: a loop down 512 x 1024 that carries a tile"""
    x = _normal(random, 512, 1024)
    return Case(kernels.column_sums, (16,), (x,), x.sum(0), (512, 1024, 64))


@_case
def convolve(random: Generator) -> Case:
    """vector: a loop over 12 taps, with overlapping loads"""
    x, taps = _normal(random, 96 * 2048 + 11), _normal(random, 12)
    return Case(kernels.convolve, (96,), (x, taps), np.correlate(x, taps), (12, 2048))


@_case
def argmax(random: Generator) -> Case:
    """vector: 96 rows of 2048"""
    x = _normal(random, 96, 2048)
    return Case(kernels.argmax, (96,), (x,), x.argmax(1).astype(np.int32), (2048,), 0)


@_case
def transpose(random: Generator) -> Case:
    """vector: 512 x 512, in tiles of 64"""
    x = _normal(random, 512, 512)
    return Case(kernels.transpose, (8, 8), (x,), x.T.copy(), (512, 512, 64), 0)


@_case
def matmul(random: Generator) -> Case:
    """cube: 512 x 512 x 512 f16, with a loop over k"""
    a, b = _halves(random, 512, 512), _halves(random, 512, 512)
    expected = a.astype(np.float32) @ b.astype(np.float32)
    return Case(kernels.matmul, (4, 4), (a, b), expected, (512, 512, 128, 64), 1e-3)


@_case
def gated_linear(random: Generator) -> Case:
    """mixed: two products in one loop, and a SiLU"""
    x, gate, up = (
        _halves(random, 1024, 256) / 16,
        _halves(random, 256, 64),
        _halves(random, 256, 64),
    )
    gates, sums = (x.astype(np.float32) @ weights.astype(np.float32) for weights in (gate, up))
    expected = gates / (1 + np.exp(-gates)) * sums
    return Case(kernels.gated_linear, (16,), (x, gate, up), expected, (256, 64))


@_case
def attention(random: Generator) -> Case:
    """mixed: 4 heads of 256 x 64 f16, with an online softmax"""
    inputs = tuple(_halves(random, 4, 256, 64) for _ in range(3))
    queries, keys, values = (each.astype(np.float32) for each in inputs)
    expected = (_softmax(queries @ keys.mT / 8) @ values).astype(np.float16)
    return Case(kernels.attention, (4, 4), inputs, expected, (256, 64, 64), 3e-3)


@_case
def embedding(random: Generator) -> Case:
    """irregular: 2048 rows of 128, picked from a table"""
    table, tokens = _normal(random, 1000, 128), random.integers(1000, size=2048, dtype=np.int32)
    return Case(kernels.embedding, (128,), (table, tokens), table[tokens], (16, 128), 0)


@_case
def gather(random: Generator) -> Case:
    """irregular: a permutation of 48K elements"""
    x, order = _normal(random, 48 * 1024), random.permutation(48 * 1024).astype(np.int32)
    return Case(kernels.gather, (48,), (x, order), x[order], (1024,), 0)


@_case
def sparse_rows(random: Generator) -> Case:
    """irregular: a sparse matrix times a vector, with loop bounds from memory"""
    starts = np.cumsum([0, *random.integers(1, 300, 96)], dtype=np.int32)
    columns = random.integers(4096, size=starts[-1], dtype=np.int32)
    weights, x = _normal(random, len(columns)), _normal(random, 4096)
    expected = np.add.reduceat(weights * x[columns], starts[:-1])
    return Case(kernels.sparse_rows, (96,), (starts, columns, weights, x), expected, (128,))
