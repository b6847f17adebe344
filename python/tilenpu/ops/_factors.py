"""Factors of a batch of matrices, which has three axes and is contiguous."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilenpu.ops._kernels import factors as kernels
from tilenpu.ops._launch import launch


def _launch(kernel: Any, like: Tensor, *args: Any, **keywords: Any) -> None:
    launch(kernel, (len(like) if like.numel() else 0,), *args, **keywords)


def _with_diagonal(a: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return torch.empty_like(a), a.new_empty(len(a), min(a.shape[1:]), dtype=dtype)


@torch.library.custom_op("tilenpu::lu", mutates_args=())
def lu(a: Tensor, exchanges_rows: bool) -> tuple[Tensor, Tensor]:
    """Both factors in one matrix, and the pivots, which count from 1."""
    out, pivots = _with_diagonal(a, torch.int32)
    _launch(kernels.lu, a, a, out, pivots, *a.shape[1:], pivots.shape[1], PIVOTS=exchanges_rows)
    return out, pivots


@torch.library.custom_op("tilenpu::order_of_rows", mutates_args=())
def order_of_rows(pivots: Tensor, rows: int) -> Tensor:
    """Which row the exchanges bring to each place."""
    order = pivots.new_empty(len(pivots), rows)
    _launch(kernels.order_of_rows, order, pivots, order, rows, pivots.shape[1])
    return order


@torch.library.custom_op("tilenpu::solve_lower", mutates_args=())
def solve_lower(b: Tensor, lower: Tensor) -> Tensor:
    out = torch.empty_like(b)
    _launch(kernels.solve_lower, b, lower, b, out, *b.shape[1:])
    return out


@torch.library.custom_op("tilenpu::householder", mutates_args=())
def householder(a: Tensor) -> tuple[Tensor, Tensor]:
    out, taus = _with_diagonal(a, a.dtype)
    _launch(kernels.householder, a, a, out, taus, *a.shape[1:], taus.shape[1])
    return out, taus


@torch.library.custom_op("tilenpu::reflect", mutates_args=())
def reflect(a: Tensor, vectors: Tensor, taus: Tensor, transposed: bool) -> Tensor:
    """Multiplies by the Q that `householder` describes."""
    out, sizes = torch.empty_like(a), (*a.shape[1:], taus.shape[1])
    _launch(kernels.reflect, a, vectors, taus, a, out, *sizes, BACKWARDS=not transposed)
    return out


@torch.library.custom_op("tilenpu::jacobi", mutates_args=())
def jacobi(a: Tensor, columns: int) -> Tensor:
    """Rotates the rows, of f64, so that they are orthogonal in that many columns."""
    out = torch.empty_like(a)
    _launch(kernels.jacobi, a, a, out, *a.shape[1:], columns)
    return out


_FAKES: dict[Any, Callable[..., Any]] = {
    lu: lambda a, exchanges_rows: _with_diagonal(a, torch.int32),
    order_of_rows: lambda pivots, rows: pivots.new_empty(pivots.shape[0], rows),
    householder: lambda a: _with_diagonal(a, a.dtype),
    **dict.fromkeys((solve_lower, reflect, jacobi), lambda a, *others: torch.empty_like(a)),
}
for _op, _fake in _FAKES.items():
    _op.register_fake(_fake)
