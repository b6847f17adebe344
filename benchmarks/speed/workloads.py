"""A launch of each kernel, and the same work in eager PyTorch.

Each function takes a number of rows, a multiple of 128. Its docstring has the size at `FULL_ROWS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from tilenpu._corpus import kernels

FULL_ROWS = 1024
LEAST_ROWS = 128


@dataclass(frozen=True)
class Workload:
    kernel: Any
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    out: torch.Tensor
    eager: Callable[[], torch.Tensor]
    tolerance: float = 1e-4

    def launch(self, **options: Any) -> None:
        self.kernel[self.grid](*self.args, **options)

    def verify(self) -> None:
        """A time counts only if the result is right."""
        got, wanted = self.out.double(), self.eager().double()
        torch.testing.assert_close(got, wanted, rtol=self.tolerance, atol=self.tolerance)


def add(rows: int) -> Workload:
    """add, 8M f32"""
    n = rows * 8192
    x, y, out, same = torch.randn(n), torch.randn(n), torch.zeros(n), torch.zeros(n)
    args = x, y, out, n, 4096
    return Workload(kernels.add, (n // 4096,), args, out, lambda: torch.add(x, y, out=same))


def gelu(rows: int) -> Workload:
    """GELU, 4M bf16"""
    x = torch.randn(rows * 4096).bfloat16()
    out = torch.zeros_like(x)
    args = x, out, len(x), 2048
    return Workload(kernels.gelu, (rows * 2,), args, out, lambda: functional.gelu(x), 2e-2)


def softmax(rows: int) -> Workload:
    """softmax, 4096 x 1000 f32"""
    x = torch.randn(rows * 4, 1000)
    out = torch.zeros_like(x)
    return Workload(kernels.softmax, (len(x),), (x, out, 1000, 1024), out, lambda: x.softmax(1))


def layer_norm(rows: int) -> Workload:
    """layer norm, 1024 x 4096 f32"""
    x, gain, shift = torch.randn(rows, 4096), torch.randn(4096), torch.randn(4096)
    out = torch.zeros_like(x)

    def eager() -> torch.Tensor:
        return functional.layer_norm(x, [4096], gain, shift)

    return Workload(kernels.layer_norm, (rows,), (x, gain, shift, out, 4096), out, eager)


def quantize(rows: int) -> Workload:
    """f16 to i8 by rows, 1024 x 4096"""
    x = torch.randn(rows, 4096).half()
    out = torch.zeros_like(x, dtype=torch.int8)

    def eager() -> torch.Tensor:
        wide = x.float()
        return wide.div_(wide.abs().amax(1, keepdim=True)).mul_(127).to(torch.int8)

    return Workload(kernels.quantize, (rows,), (x, out, 4096), out, eager)


def argmax(rows: int) -> Workload:
    """argmax, 1024 x 4096 f32"""
    x, out = torch.randn(rows, 4096), torch.zeros(rows, dtype=torch.int32)
    return Workload(kernels.argmax, (rows,), (x, out, 4096), out, lambda: x.argmax(1))


def column_sums(rows: int) -> Workload:
    """column sums, 1024 x 4096 f32"""
    x, out = torch.randn(rows, 4096), torch.zeros(4096)
    args = x, out, rows, 4096, 64
    return Workload(kernels.column_sums, (4096 // 64,), args, out, lambda: x.sum(0))


def transpose(rows: int) -> Workload:
    """transpose, 1024 x 4096 f32"""
    x, out = torch.randn(rows, 4096), torch.zeros(4096, rows)
    grid, args = (rows // 64, 4096 // 64), (x, out, rows, 4096, 64)
    return Workload(kernels.transpose, grid, args, out, lambda: x.T.contiguous())


def embedding(rows: int) -> Workload:
    """embedding, 32768 x 128 f32"""
    table, tokens = torch.randn(20_000, 128), torch.randint(20_000, [rows * 32]).int()
    out = torch.zeros(len(tokens), 128)
    grid, args = (len(tokens) // 16,), (table, tokens, out, 16, 128)
    return Workload(kernels.embedding, grid, args, out, lambda: table.index_select(0, tokens))


def gather(rows: int) -> Workload:
    """gather, 1M f32"""
    x = torch.randn(rows * 1024)
    indices, out = torch.randperm(len(x)).int(), torch.zeros_like(x)
    args = x, indices, out, 1024
    return Workload(kernels.gather, (rows,), args, out, lambda: x.index_select(0, indices))


def matmul(rows: int) -> Workload:
    """matmul, 1024 x 1024 x 1024 f16"""
    left, right = torch.randn(rows, 1024).half(), torch.randn(1024, 1024).half()
    out = torch.zeros(rows, 1024)
    grid, args = (rows // 128, 1024 // 128), (left, right, out, 1024, 1024, 128, 64)
    return Workload(kernels.matmul, grid, args, out, lambda: left.float() @ right.float(), 1e-3)


def attention(rows: int) -> Workload:
    """attention, 8 x 1024 x 64 f16"""
    heads = rows // 128
    inputs = [torch.randn(1, heads, 1024, 64).half() for _ in range(3)]
    out = torch.zeros_like(inputs[0])

    def eager() -> torch.Tensor:
        return functional.scaled_dot_product_attention(*(x.float() for x in inputs))

    args = *inputs, out, 1024, 64, 64
    return Workload(kernels.attention, (1024 // 64, heads), args, out, eager, 3e-3)


WORKLOADS: dict[str, Callable[[int], Workload]] = {
    make.__name__: make
    for make in (
        *(add, softmax, layer_norm, matmul, attention, embedding),
        *(gelu, quantize, argmax, column_sums, transpose, gather),
    )
}
