"""Sends the tokens of a mixture of experts to their experts, and mixes the results."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_type
from tilenpu.ops._kernels import orders
from tilenpu.ops._kernels import routing as kernels
from tilenpu.ops._launch import launch

_LONGEST_BLOCK = 4096


def _block(x: Tensor) -> int:
    return int(min(next_power_of_2(max(x.shape[1], 1)), _LONGEST_BLOCK))


def move_rows(
    kernel: Any, x: Tensor, places: Tensor, factors: Tensor | None, out: Tensor
) -> Tensor:
    """`places` has a row for each token, with the places of its copies."""
    is_scatter = kernel is kernels.scatter_rows
    grid = places.numel() if is_scatter else len(places), cdiv(x.shape[1], _block(x))
    dense = (each if each is None else each.contiguous() for each in (x, places, factors))
    launch(
        kernel,
        grid,
        *dense,
        out,
        len(out if is_scatter else x),
        places.shape[1],
        x.shape[1],
        _block(x),
    )
    return out


def permute_tokens(tokens: Tensor, experts: Tensor) -> tuple[Tensor, Tensor]:
    """A copy of each token for each of its experts, sorted by expert, and each copy's place.

    `experts` has a row for each token, and so do the places.
    """
    places = _places(experts)
    return _spread(tokens, places, None), places


@torch.library.custom_op("tilenpu::places_by_expert", mutates_args=())
def _places(experts: Tensor) -> Tensor:
    places, count = _no_places(experts), experts.numel()
    launch(
        orders.ascending, (1, cdiv(count, 32)), experts.contiguous(), places, count, 32, 128, True
    )
    return places


@_places.register_fake
def _no_places(experts: Tensor) -> Tensor:
    require_type("permute_tokens", INDEX_TYPES, experts=experts)
    require(experts.dim() == 2, "permute_tokens", "experts must have a row for each token")
    return experts.new_empty(experts.shape, dtype=torch.int32)


@torch.library.custom_op("tilenpu::spread_tokens", mutates_args=())
def _spread(tokens: Tensor, places: Tensor, weights: Tensor | None) -> Tensor:
    return move_rows(
        kernels.scatter_rows, tokens, places, weights, _copies(tokens, places, weights)
    )


@_spread.register_fake
def _copies(tokens: Tensor, places: Tensor, weights: Tensor | None) -> Tensor:
    fits = tokens.dim() == 2 and len(tokens) == len(places)
    require(fits, "permute_tokens", f"tokens must be a matrix of {len(places)} rows")
    return tokens.new_empty(places.numel(), tokens.shape[1])


@torch.library.custom_op("tilenpu::unpermute_tokens", mutates_args=())
def unpermute_tokens(rows: Tensor, places: Tensor, weights: Tensor | None = None) -> Tensor:
    """For each token, the sum of the rows at its places, each times its weight."""
    return move_rows(kernels.gather_rows, rows, places, weights, _mixed(rows, places, weights))


@unpermute_tokens.register_fake
def _mixed(rows: Tensor, places: Tensor, weights: Tensor | None = None) -> Tensor:
    require_type("unpermute_tokens", CUBE_TYPES, rows=rows)
    require_type("unpermute_tokens", INDEX_TYPES, places=places)
    fits = rows.dim() == places.dim() == 2 and len(rows) == places.numel()
    require(fits, "unpermute_tokens", "rows must be a matrix with a row for each of the places")
    fits = weights is None or weights.shape == places.shape
    require(fits, "unpermute_tokens", f"weights must have the shape {list(places.shape)}")
    return rows.new_empty(len(places), rows.shape[1])


@torch.library.custom_op("tilenpu::gradient_of_weights", mutates_args=())
def _of_weights(gradient: Tensor, rows: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    out, dense = (
        weights.new_empty(places.shape),
        (each.contiguous() for each in (gradient, rows, places)),
    )
    sizes = places.shape[1], rows.shape[1], _block(rows)
    launch(kernels.gradient_of_factors, (places.numel(),), *dense, out, *sizes)
    return out


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate_mixing(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    rows, places, weights = ctx.saved_tensors
    of_weights = None if weights is None else _of_weights(gradient, rows, places, weights)
    return _spread(gradient, places, weights), None, of_weights


_of_weights.register_fake(lambda gradient, rows, places, weights: weights.new_empty(places.shape))
unpermute_tokens.register_autograd(_differentiate_mixing, setup_context=_keep)
_spread.register_autograd(
    lambda ctx, gradient: (unpermute_tokens(gradient, *ctx.saved_tensors[1:]), None, None),
    setup_context=_keep,
)
