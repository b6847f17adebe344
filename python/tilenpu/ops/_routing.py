"""Sends the tokens of a mixture of experts to their experts, and mixes the results."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu._simulator import current_target
from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_type
from tilenpu.ops._kernels import routing as kernels
from tilenpu.ops._launch import launch
from tilenpu.ops._orders import BLOCK, short_rows

_LONGEST_BLOCK = 4096
_TILE = 16384


def _block(x: Tensor) -> int:
    return int(min(next_power_of_2(max(x.shape[1], 1)), _LONGEST_BLOCK))


def scatter_rows(x: Tensor, places: Tensor, factors: Tensor | None, out: Tensor) -> Tensor:
    """`places` has a row for each row of `x`, with the places of its copies."""
    m, n, columns = len(places), x.shape[1], _block(x)
    is_few = m <= 2 * current_target().vector_cores
    rows = 1 if is_few else min(_TILE // columns // (1 if factors is None else 2), 32)
    kind = torch.uint8 if x.itemsize == 1 else x.dtype  # one kernel for all kinds of bytes
    launch(
        kernels.scatter_rows,
        (cdiv(m, rows), cdiv(n, columns)),
        *(each if each is None else each.contiguous() for each in (x.view(kind), places, factors)),
        *(out.view(kind), m, len(out), n, places.shape[1], rows, columns),
    )
    return out


@torch.library.custom_op("tilenpu::choose_experts", mutates_args=())
def choose_experts(logits: Tensor, k: int, renormalise: bool = False) -> tuple[Tensor, Tensor]:
    """The `k` greatest of each row's softmax, in f32, and their experts, in i32.

    With `renormalise`, the `k` weights add up to 1.
    """
    results: tuple[Tensor, Tensor] = _chosen(logits, k)
    kept = max(next_power_of_2(k), 8)
    _launch_on_logits(kernels.choose, logits, k, renormalise, logits, *results, KEPT=kept)
    return results


@choose_experts.register_fake
def _chosen(logits: Tensor, k: int, renormalise: bool = False) -> tuple[Tensor, Tensor]:
    op = "choose_experts"
    require_type(op, CUBE_TYPES, logits=logits)
    fits = logits.dim() == 2 and logits.shape[1] <= BLOCK
    require(fits, op, f"logits must be a matrix, with at most {BLOCK} experts")
    require(0 < k <= logits.shape[1], op, f"k is {k}, but there are {logits.shape[1]} experts")
    weights = logits.new_empty(logits.shape[0], k, dtype=torch.float32)
    return weights, torch.empty_like(weights, dtype=torch.int32)


def _launch_on_logits(
    kernel: Any, logits: Tensor, k: int, renormalise: bool, *tensors: Tensor, **others: int
) -> None:
    (m, n), dense = logits.shape, (each.contiguous() for each in tensors)
    block = short_rows(n)["BLOCK"]
    rows = 1 if m <= current_target().vector_cores else min(BLOCK // block, 32)
    launch(kernel, (cdiv(m, rows),), *dense, m, n, k, renormalise, rows, block, **others)


@torch.library.custom_op("tilenpu::choose_experts_backward", mutates_args=())
def _of_logits(
    gradient: Tensor, logits: Tensor, weights: Tensor, experts: Tensor, renormalise: bool
) -> Tensor:
    out = logits.new_empty(logits.shape)
    tensors = gradient, logits, weights, experts, out
    _launch_on_logits(kernels.choose_backward, logits, weights.shape[1], renormalise, *tensors)
    return out


def _keep_choice(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], *output)
    ctx.renormalise = inputs[2]


_of_logits.register_fake(lambda gradient, logits, *_: logits.new_empty(logits.shape))
choose_experts.register_autograd(
    lambda ctx, g, _: (_of_logits(g, *ctx.saved_tensors, ctx.renormalise), None, None),
    setup_context=_keep_choice,
)


def permute_tokens(tokens: Tensor, experts: Tensor) -> tuple[Tensor, Tensor]:
    """A copy of each token for each of its experts, sorted by expert, and each copy's place.

    `experts` has a row for each token, and so do the places.
    """
    places = _places(experts)
    return _spread(tokens, places, None), places


@torch.library.custom_op("tilenpu::places_by_expert", mutates_args=())
def _places(experts: Tensor) -> Tensor:
    places, n, experts = _no_places(experts), experts.numel(), experts.contiguous()
    block = 256 if n <= 256 else BLOCK
    keys, own = places.new_empty(cdiv(n, block) * block), 256 if n <= 6 * BLOCK else 512
    launch(kernels.sort_copies, (cdiv(n, block),), experts, keys, n, block)
    launch(kernels.rank_copies, (cdiv(n, own),), experts, keys, places, n, block, own)
    return places


@_places.register_fake
def _no_places(experts: Tensor) -> Tensor:
    require_type("permute_tokens", INDEX_TYPES, experts=experts)
    require(experts.dim() == 2, "permute_tokens", "experts must have a row for each token")
    return experts.new_empty(experts.shape, dtype=torch.int32)


@torch.library.custom_op("tilenpu::spread_tokens", mutates_args=())
def _spread(tokens: Tensor, places: Tensor, weights: Tensor | None) -> Tensor:
    return scatter_rows(tokens, places, weights, _copies(tokens, places, weights))


@_spread.register_fake
def _copies(tokens: Tensor, places: Tensor, weights: Tensor | None) -> Tensor:
    fits = tokens.dim() == 2 and len(tokens) == len(places)
    require(fits, "permute_tokens", f"tokens must be a matrix of {len(places)} rows")
    return tokens.new_empty(places.numel(), tokens.shape[1])


@torch.library.custom_op("tilenpu::unpermute_tokens", mutates_args=())
def unpermute_tokens(rows: Tensor, places: Tensor, weights: Tensor | None = None) -> Tensor:
    """For each token, the sum of the rows at its places, each times its weight."""
    out, columns = _mixed(rows, places, weights), _block(rows)
    dense = (each if each is None else each.contiguous() for each in (rows, places, weights))
    grid = len(out), cdiv(rows.shape[1], columns)
    launch(kernels.gather_rows, grid, *dense, out, *rows.shape, places.shape[1], columns)
    return out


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
    rows, places, weights = inputs
    ctx.save_for_backward(None if weights is None else rows, places, weights)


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
