"""Products of matrices."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tilenpu._simulator import current_target
from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._kernels import activations
from tilenpu.ops._kernels import products as kernels
from tilenpu.ops._launch import launch
from tilenpu.ops._rows import sum_of_rows

_ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")
_FEW_ROWS = 16
_STEP_CYCLES = 2000
"""About what starting a program, and storing its tile, take."""


def tiles_for(batch: int, m: int, widths: Sequence[int], k: int, like: Tensor) -> dict[str, int]:
    return plan_product(batch, m, widths, k, like)[0]


def plan_product(
    batch: int, m: int, widths: Sequence[int], k: int, like: Tensor, merges: bool = True
) -> tuple[dict[str, int], float]:
    """Tiles, and their cycles. Few sizes, so that a growing length seldom needs another kernel."""
    cores = current_target().cube_cores
    rows = _FEW_ROWS if m <= _FEW_ROWS else 64 if m <= 64 else 128

    def of_tile(columns: int) -> float:
        # A core loads about 50 bytes a cycle while all do, and multiplies 8,192 bytes of pairs.
        step = like.itemsize * max((rows + columns) / 50, rows * columns * like.itemsize / 16384)
        return float(k * step + _STEP_CYCLES)

    def cycles(columns: int) -> float:
        turns = cdiv(batch * cdiv(m, rows) * sum(cdiv(n, columns) for n in widths), cores)
        if merges and len(widths) == 1 and columns == 128:  # the compiler joins these in pairs
            return float(turns // 2 * of_tile(256) + turns % 2 * of_tile(128))
        return float(turns * of_tile(columns))

    best = min((256, 128, 64, 32), key=cycles)
    return {"TM": rows, "TN": best, "TK": 128 // like.itemsize}, cycles(best)


def multiply_into(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    alpha: float = 1,
    beta: float = 1,
    activation: str | None = None,
) -> Tensor:
    """`out = activation(alpha * a @ b + beta * bias)`, for matrices or batches with any strides."""
    result = out if out.dim() == 3 else out[None]
    batch, m, n = result.shape
    a, b = a.expand(batch, m, -1), b.expand(batch, -1, n)
    added = None if bias is None or beta == 0 else bias.expand(result.shape)
    tiles = tiles_for(batch, m, [n], k := a.shape[2], a)
    launch(
        kernels.matmul,
        (batch, cdiv(n, tiles["TN"]), cdiv(m, tiles["TM"])),
        *(a, b, added, result, m, n, k),
        *(None if factor == 1 else float(factor) for factor in (alpha, beta)),
        *(*strides_of(a), *strides_of(b), *strides_of(added), *strides_of(result)),
        **tiles,
        BIAS_IS_ROW=added is None or m == 1 or added.stride(1) == 0,
        ACTIVATION=activation,
    )
    return out


def strides_of(batch: Tensor | None) -> tuple[int, ...]:
    """An axis of one element may have any stride, so it gets one that the cube's copies take."""
    if batch is None:
        return 0, 0, 0
    (_, rows, columns), (outer, row, column) = batch.shape, batch.stride()
    column = 1 if columns == 1 and (row != 1 or rows == 1) else column
    return outer, max(columns, 2) if rows == 1 and column == 1 else 1 if rows == 1 else row, column


@torch.library.custom_op("tilenpu::matmul", mutates_args=())
def matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """`activation(a @ b + bias)`, for two matrices or two batches of them. Sums are kept in f32.

    The activation is "relu", "gelu", "gelu_tanh" or "silu".
    """
    out = _result_of_matmul(a, b, bias, activation)
    return multiply_into(out, a, b, bias, activation=activation)


@matmul.register_fake
def _result_of_matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    known = f"activation is {activation!r}, but must be None or one of {list(_ACTIVATIONS)}"
    require(activation is None or activation in _ACTIVATIONS, "matmul", known)
    require_type("matmul", CUBE_TYPES, a=a, b=b, bias=bias)
    fits = a.dim() == b.dim() in (2, 3) and a.shape[:-2] == b.shape[:-2]
    shapes = f"{list(a.shape)} by {list(b.shape)}"
    require(fits and a.shape[-1] == b.shape[-2], "matmul", f"cannot multiply {shapes}")
    is_row = bias is None or bias.shape == b.shape[-1:]
    require(is_row, "matmul", f"bias must have one element for each of {b.shape[-1]} columns")
    return a.new_empty(*a.shape[:-1], b.shape[-1])


@torch.library.custom_op("tilenpu::activation_backward", mutates_args=())
def _activation_backward(gradient: Tensor, x: Tensor, activation: str) -> Tensor:
    out, n, block = x.new_empty(x.shape), x.numel(), 4096
    arguments = gradient.contiguous(), x.contiguous(), out, n, activation, block
    launch(activations.activate_backward, (cdiv(n, block),), *arguments)
    return out


def _keep_factors(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.activation = inputs[3]
    ctx.save_for_backward(*inputs[:3], output if ctx.activation == "relu" else None)


def _gradients_of_matmul(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b, bias, rectified = ctx.saved_tensors
    if ctx.activation is not None:
        # The forward pass never stored what it activated, but a ReLU's result has the same signs.
        sums = matmul(a, b, bias) if rectified is None else rectified
        gradient = _activation_backward(gradient, sums, ctx.activation)
    of_bias = None if bias is None else sum_of_rows(gradient.flatten(0, -2))
    return matmul(gradient, b.mT), matmul(a.mT, gradient), of_bias, None


_activation_backward.register_fake(lambda gradient, x, activation: x.new_empty(x.shape))
matmul.register_autograd(_gradients_of_matmul, setup_context=_keep_factors)


@torch.library.custom_op("tilenpu::side_by_side", mutates_args=())
def side_by_side(a: Tensor, weights: list[Tensor], biases: list[Tensor]) -> Tensor:
    """`a @ torch.cat(weights, 1)`, for weights with the same strides and dense biases or none."""
    out, widths = _result_side_by_side(a, weights, biases), [each.shape[1] for each in weights]
    tiles = tiles_for(1, a.shape[0], widths, a.shape[1], a)
    launch(
        kernels.side_by_side,
        (sum(cdiv(n, tiles["TN"]) for n in widths), cdiv(a.shape[0], tiles["TM"])),
        *(a, tuple(weights), tuple(biases), tuple(widths), out, *a.shape),
        *(*strides_of(a[None])[1:], *weights[0].stride(), out.stride(0)),
        **tiles,
    )
    return out


@side_by_side.register_fake
def _result_side_by_side(a: Tensor, weights: list[Tensor], biases: list[Tensor]) -> Tensor:
    return a.new_empty(a.shape[0], sum(each.shape[1] for each in weights))
