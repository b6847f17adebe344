"""Norms, and other operators on the last axis."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu._simulator import current_target
from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._kernels import rows as kernels
from tilenpu.ops._launch import launch

_TILE = 8192
_SUMMED_COLUMNS = 256
_SHARES = 64
"""The most programs that add up a share of a weight's gradient."""


def _tile(columns: int, elements: int = _TILE) -> dict[str, int]:
    padded = next_power_of_2(max(columns, 1))
    return {"ROWS": max(elements // padded, 1), "COLUMNS": padded}


def _pieces(columns: int) -> tuple[int, ...]:
    """Two powers of two, if that leaves fewer lanes idle than one."""
    whole = next_power_of_2(max(columns, 1))
    rest = max(next_power_of_2(columns - whole // 2), 128)
    # Without registers, each op on a piece is an instruction, which is dearer than idle lanes.
    is_cut = rest < whole // 2 and whole <= _TILE and current_target().registers is not None
    return (whole // 2, rest) if is_cut else (whole,)


def _sizes(x: Tensor) -> tuple[int, int]:
    return x.shape[:-1].numel(), x.shape[-1]


def _dense(*tensors: Tensor | None) -> list[Any]:
    return [each if each is None else each.contiguous() for each in tensors]


def _like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return torch.empty_like(x, dtype=dtype, memory_format=torch.contiguous_format)


def _require_rows(op: str, x: Tensor, **rows: Tensor | None) -> None:
    require_type(op, CUBE_TYPES, x=x)
    require(x.dim() > 0, op, "x must have an axis")
    for name, row in rows.items():
        if row is not None:
            require_type(op, CUBE_TYPES, **{name: row})
            shapes = f"{name} has shape {list(row.shape)}, but the rows of x have {x.shape[-1]}"
            require(row.shape == x.shape[-1:], op, shapes)


def _add_up(x: Tensor, out: Tensor) -> Tensor:
    """The rows of `out` add up to the sum of those of `x`."""
    grid = len(out), cdiv(x.shape[1], _SUMMED_COLUMNS)
    launch(kernels.sum_of_rows, grid, x, out, *x.shape, _TILE // _SUMMED_COLUMNS, _SUMMED_COLUMNS)
    return out


@torch.library.custom_op("tilenpu::sum_of_rows", mutates_args=())
def sum_of_rows(x: Tensor) -> Tensor:
    """Of a matrix, as for the gradient of a bias."""
    x, (m, n) = x.contiguous(), x.shape
    shares = min(current_target().vector_cores // cdiv(max(n, 1), _SUMMED_COLUMNS), m // 256)
    if shares > 1:
        return _add_up(_add_up(x, x.new_empty(shares, n, dtype=torch.float32)), x.new_empty(1, n))[
            0
        ]
    return _add_up(x, x.new_empty(1, n))[0]


sum_of_rows.register_fake(lambda x: x.new_empty(x.shape[1]))


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """Divides each row by the root of its mean square, and multiplies it by `weight`."""
    return normalise(x, weight, None, None, eps, False)[0]


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """Gives each row mean 0 and variance 1, multiplies it by `weight`, and adds `bias`."""
    return normalise(x, weight, bias, None, eps, True)[0]


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6
) -> tuple[Tensor, Tensor]:
    """The `rms_norm` of `x + residual`, and that sum."""
    out, _, total = normalise(x, weight, None, residual, eps, False)
    return out, total


@torch.library.custom_op("tilenpu::normalise", mutates_args=())
def normalise(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    centred: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives what each row was multiplied by, and `x + residual` if there is one."""
    out, scales, total = _normalised(x, weight, bias, residual, eps, centred)
    (m, n), pieces = _sizes(x), _pieces(x.shape[-1])
    rows = _tile(sum(pieces))["ROWS"]
    added = {} if residual is None else {"residual": residual.contiguous(), "total": total}
    arguments = *_dense(x, weight, bias), out, scales, m, eps, centred, n, rows, pieces
    launch(kernels.normalise, (cdiv(m, rows) if n else 0,), *arguments, **added)
    return out, scales, total


@normalise.register_fake
def _normalised(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    centred: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    op = "layer_norm" if centred else "rms_norm"
    _require_rows(op, x, weight=weight, bias=bias)
    require_type(op, CUBE_TYPES, x=x, residual=residual)
    require(residual is None or residual.shape == x.shape, op, "residual must have the shape of x")
    scales = x.new_empty(*x.shape[:-1], 1, dtype=torch.float32)
    return _like(x), scales, x.new_empty(0) if residual is None else _like(x)


@torch.library.custom_op("tilenpu::normalise_backward", mutates_args=())
def _normalise_backward(
    gradient: Tensor, x: Tensor, weight: Tensor, scales: Tensor, centred: bool
) -> tuple[Tensor, Tensor]:
    """The gradient of `x`, and those of the weight and the bias as two rows."""
    of_x, of_rows = _gradients_of_norm(gradient, x, weight)
    (m, n), tile = (
        _sizes(x),
        _tile(x.shape[-1], _TILE if current_target().registers else _TILE // 2),
    )
    programs = max(min(cdiv(m, tile["ROWS"]), current_target().vector_cores, _SHARES), 1)
    shares = scales.new_empty(programs, 2 * n)
    arguments = *_dense(gradient, x, weight), scales, of_x, shares, m, n, centred
    launch(kernels.normalise_backward, (programs,), *arguments, **tile)
    _add_up(shares, of_rows.view(1, -1))
    return of_x, of_rows


@_normalise_backward.register_fake
def _gradients_of_norm(
    gradient: Tensor, x: Tensor, weight: Tensor, *_: Any
) -> tuple[Tensor, Tensor]:
    return _like(x), weight.new_empty(2, len(weight))


def _keep_for_norm(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, weight, bias, residual, _, ctx.centred = inputs
    ctx.has_bias, ctx.has_residual = bias is not None, residual is not None
    ctx.save_for_backward(output[2] if ctx.has_residual else x, weight, output[1])
    ctx.mark_non_differentiable(output[1])


def _differentiate_norm(ctx: Any, gradient: Tensor, _: Tensor, of_total: Tensor) -> tuple[Any, ...]:
    of_x, of_rows = _normalise_backward(gradient, *ctx.saved_tensors, ctx.centred)
    of_x = of_x + of_total if ctx.has_residual else of_x
    of_bias, of_residual = of_rows[1] if ctx.has_bias else None, of_x if ctx.has_residual else None
    return of_x, of_rows[0], of_bias, of_residual, None, None


normalise.register_autograd(_differentiate_norm, setup_context=_keep_for_norm)


def swiglu(x: Tensor) -> Tensor:
    """`silu(a) * b`, where `a` and `b` are the halves of each row."""
    return _swiglu(x, None)


@torch.library.custom_op("tilenpu::swiglu", mutates_args=())
def _swiglu(x: Tensor, gradient: Tensor | None) -> Tensor:
    """With the gradient of the result, it gives that of `x` instead."""
    out, (m, both) = _gated(x, gradient), _sizes(x)
    elements = _TILE if gradient is None else _TILE // 2
    tile = _tile(min(both // 2, elements // 2), elements)
    grid = cdiv(m, tile["ROWS"]), cdiv(both // 2, tile["COLUMNS"])
    launch(kernels.swiglu, grid, *_dense(x, gradient), out, m, both // 2, **tile)
    return out


@_swiglu.register_fake
def _gated(x: Tensor, gradient: Tensor | None) -> Tensor:
    _require_rows("swiglu", x)
    require(x.shape[-1] % 2 == 0, "swiglu", f"rows of {x.shape[-1]} have no halves")
    return x.new_empty(*x.shape[:-1], x.shape[-1] // 2) if gradient is None else _like(x)


_swiglu.register_autograd(
    lambda ctx, gradient: (_swiglu(*ctx.saved_tensors, gradient), None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[0]),
)


@torch.library.custom_op("tilenpu::quantise", mutates_args=())
def quantise(x: Tensor, smoothing: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each row of `x * smoothing` as int8, and the f32 scale that restores it."""
    results: tuple[Tensor, Tensor] = _quantised(x, smoothing)
    (m, n), tile = _sizes(x), _tile(x.shape[-1])
    launch(
        kernels.quantise, (cdiv(m, tile["ROWS"]),), *_dense(x, smoothing), *results, m, n, **tile
    )
    return results


@quantise.register_fake
def _quantised(x: Tensor, smoothing: Tensor | None = None) -> tuple[Tensor, Tensor]:
    _require_rows("quantise", x, smoothing=smoothing)
    return _like(x, torch.int8), x.new_empty(x.shape[:-1], dtype=torch.float32)
