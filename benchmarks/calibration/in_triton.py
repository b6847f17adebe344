"""The measured operations as a Triton user would write them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import triton
import triton.language as tl

import tilenpu

from .hivm import zeros

THREADS = {"compile_mode": "simt_only", "num_warps": 32}


@dataclass
class Call:
    kernel: Any
    grid: tuple[int, ...]
    arguments: list[Any]
    keywords: dict[str, Any]
    scale: float = 1
    launches: int = 1
    """The last one counts."""

    def launch(self) -> None:
        arguments = [tilenpu.asarray(x) if isinstance(x, np.ndarray) else x for x in self.arguments]
        for _ in range(self.launches):
            self.kernel[self.grid](*arguments, **self.keywords, keep_tiles=True)


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


@triton.jit
def copy_kernel(x, out, SIDE: tl.constexpr, BLOCK: tl.constexpr, TRANSPOSES: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + (at % SIDE * SIDE + at // SIDE if TRANSPOSES else at), tl.load(x + at))


@triton.jit
def floor_mod_kernel(x, y, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    divisor = tl.load(y + at)
    rest = tl.load(x + at) % divisor
    tl.store(out + at, tl.where(((rest ^ divisor) < 0) & (rest != 0), rest + divisor, rest))


@triton.jit
def read_kernel(x, out, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, COLUMNS), tl.float16)
    for left in range(0, width, COLUMNS):
        columns = left + tl.arange(0, COLUMNS)[None, :]
        total += tl.load(x + rows[:, None] * width + columns, mask=columns < width, other=0)
    tl.store(out + rows, tl.sum(total, 1))


@triton.jit
def gelu_kernel(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at)
    tl.store(out + at, value / (1 + tl.exp(-1.595769 * (value + 0.044715 * value * value * value))))


@triton.jit
def gather_kernel(table, places, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(table + tl.load(places + at)))


@triton.jit
def matmul_kernel(
    a, b, c, size, stride_bk, stride_bn, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr
):
    """Square matrices. Eight rows of tiles go together, as in Triton's tutorial."""
    group, within = tl.program_id(0) // (8 * size // N), tl.program_id(0) % (8 * size // N)
    rows = (group * 8 + within % 8) * M + tl.arange(0, M)
    columns = within // 8 * N + tl.arange(0, N)
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, size, K):
        k = start + tl.arange(0, K)
        left = tl.load(a + rows[:, None] * size + k[None, :])
        right = tl.load(b + k[:, None] * stride_bk + columns[None, :] * stride_bn)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * size + columns[None, :], total.to(tl.float16))


def add(target: str, block: int, count: int = 8192 * 8192, **options: Any) -> Call:
    arguments = [*(zeros("f16", count) for _ in "xyz"), count]
    return Call(add_kernel, (count // block,), arguments, {"BLOCK": block} | options)


def copy(target: str, transposes: bool = False) -> Call:
    keywords = {"SIDE": 1024, "BLOCK": 2048, "TRANSPOSES": transposes} | THREADS
    return Call(copy_kernel, (512,), [zeros("f32", 1024, 1024) for _ in "xy"], keywords)


def floor_mod(target: str) -> Call:
    count = 8192 * 8192
    arrays = [zeros("i32", count), np.ones(count, np.int32), zeros("i32", count)]
    return Call(floor_mod_kernel, (count // 1024,), arrays, {"BLOCK": 1024} | THREADS)


def read(target: str, width: int = 12288) -> Call:
    """Triton drops a load that nothing uses, so this sums each row."""
    arguments = [zeros("f16", 12288, width), zeros("f16", 12288), width]
    return Call(read_kernel, (12288 // 16,), arguments, {"ROWS": 16, "COLUMNS": 1024})


def gelu(target: str) -> Call:
    return Call(gelu_kernel, (8192,), [zeros("f32", 8192, 8192) for _ in "xy"], {"BLOCK": 8192})


def gather(target: str) -> Call:
    table, count = zeros("f32", 2_200_000), 1024 * 2048
    places = np.random.default_rng(0).integers(table.size, size=count, dtype=np.int32)
    arguments = [table, places, zeros("f32", count)]
    return Call(gather_kernel, (1024,), arguments, {"BLOCK": 2048} | THREADS)


def product(target: str, size: int, tile: tuple[int, int, int], programs: int = 0) -> Call:
    """B is transposed. `programs` computes so many tiles alone, and scales their time up.

    Nearly all tiles of the whole product find their factors in L2, so these are computed twice.
    """
    tiles = (size // tile[0]) * (size // tile[1])
    arguments = [*(zeros("f16", size, size) for _ in "abc"), size, 1, size]
    keywords = dict(zip("MNK", tile, strict=True))
    if programs:
        return Call(matmul_kernel, (programs,), arguments, keywords, tiles / programs, launches=2)
    return Call(matmul_kernel, (tiles,), arguments, keywords)
