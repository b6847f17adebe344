"""Flash attention, with its backward pass."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_type
from tilenpu.ops._kernels import attention as kernels
from tilenpu.ops._launch import launch

_FEW_ROWS = 16
_LONGEST_HEAD = 512


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`, on [batch, head, position, feature].

    Several heads of `query` may share one of `key`. With `causal`, position i sees keys 0 to i.
    A query that sees no key gives zeros. `mask` gets no gradient.
    """
    return forward(query, key, value, mask, "start" if causal else None, scale, None, None)[0]


def packed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_ends: Tensor,
    key_ends: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`attention` for sequences that lie end to end in [position, head, feature].

    The last ends where the tensor does. With `causal`, a sequence's last query sees all its keys.
    """
    is_packed = query.dim() == key.dim() == value.dim() == 3
    require(is_packed, "packed_attention", "query, key and value must have three axes")
    heads = (each.transpose(0, 1)[None] for each in (query, key, value))
    return forward(*heads, None, "end" if causal else None, scale, query_ends, key_ends)[0][
        0
    ].transpose(0, 1)


def has_kernel(query: Tensor, key: Tensor, value: Tensor) -> bool:
    is_dense = all(each.stride(3) == 1 or each.shape[3] == 1 for each in (query, key, value))
    return is_dense and query.dtype in CUBE_TYPES and 0 < query.shape[3] <= _LONGEST_HEAD


def _by_position(like: Tensor) -> Tensor:
    """With the heads of a position together, as the projection made them."""
    batch, heads, positions, features = like.shape
    return like.new_empty(batch, positions, heads, features).transpose(1, 2)


def _strides(ends: Tensor | None, *tensors: Tensor) -> list[int]:
    """A packed sequence is known by its first position."""
    axes = (0 if ends is None else 2), 1, 2
    return [each.stride(axis) for each in tensors for axis in axes]


def _grid(x: Tensor, tile: int, ends: Tensor | None) -> tuple[int, ...]:
    return cdiv(x.shape[2], tile), len(x if ends is None else ends), x.shape[1]


def _constants(query: Tensor, causal: str | None, rows: int) -> dict[str, Any]:
    padded = max(next_power_of_2(query.shape[3]), 16)
    rows = _FEW_ROWS if query.shape[2] <= _FEW_ROWS else min(rows, 16384 // padded)
    return {"CAUSAL": causal, "D": query.shape[3], "PADDED": padded, "TM": rows, "TN": 64}


def _sizes(query: Tensor, key: Tensor, scale: float | None) -> tuple[Any, ...]:
    scale = query.shape[3] ** -0.5 if scale is None else float(scale)
    return query.shape[2], key.shape[2], scale, query.shape[1] // key.shape[1]


def _spread(mask: Tensor | None, query: Tensor, key: Tensor) -> tuple[Any, tuple[int, ...]]:
    if mask is None:
        return None, (0, 0, 0, 0)
    mask = mask.expand(*query.shape[:3], key.shape[2])
    return mask, mask.stride()


@torch.library.custom_op("tilenpu::attention", mutates_args=())
def forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: str | None,
    scale: float | None,
    query_ends: Tensor | None,
    key_ends: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Also gives the logarithm of each query's sum of exponentials."""
    results: tuple[Tensor, Tensor] = _results(
        query, key, value, mask, causal, scale, query_ends, key_ends
    )
    out, totals = results
    if query.shape[2] == 1 and causal is None and query_ends is None:
        # The heads that share a key become the rows of one program.
        out, totals, query, mask = (
            each if each is None else each[:, :, 0].unflatten(1, (key.shape[1], -1))
            for each in (out, totals, query, _spread(mask, query, key)[0])
        )
    (mask, of_mask), constants = _spread(mask, query, key), _constants(query, causal, 128)
    launch(
        kernels.attention,
        _grid(query, constants["TM"], query_ends),
        *(query, key, value, mask, out, totals, *_sizes(query, key, scale), query_ends, key_ends),
        *(*_strides(query_ends, query, key, value, out, totals), *of_mask),
        **constants,
    )
    return results


@forward.register_fake
def _results(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *others: Any
) -> tuple[Tensor, Tensor]:
    require_type("attention", CUBE_TYPES, query=query, key=key, value=value)
    shapes = f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)}"
    fits = query.dim() == key.dim() == 4 and key.shape == value.shape
    fits = fits and query.shape[::3] == key.shape[::3] and query.shape[1] % key.shape[1] == 0
    require(fits, "attention", f"{shapes} are not [batch, head, position, feature] alike")
    limit = f"features must be contiguous, and at most {_LONGEST_HEAD}"
    require(has_kernel(query, key, value), "attention", limit)
    require(mask is None or mask.is_floating_point(), "attention", "mask must be floats to add")
    if (query_ends := others[2]) is not None:
        require_type("packed_attention", INDEX_TYPES, query_ends=query_ends, key_ends=others[3])
        fits = all(each.shape == (len(query_ends),) and each.is_contiguous() for each in others[2:])
        require(fits, "packed_attention", "the ends must be contiguous, one for each sequence")
    return torch.empty_like(query), query.new_empty(query.shape[:3], dtype=torch.float32)


@torch.library.custom_op("tilenpu::attention_backward", mutates_args=())
def backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    totals: Tensor,
    mask: Tensor | None,
    query_ends: Tensor | None,
    key_ends: Tensor | None,
    causal: str | None,
    scale: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    results: tuple[Tensor, Tensor, Tensor] = _gradients(gradient, query, key, value)
    (of_query, *of_others), (mask, of_mask) = results, _spread(mask, query, key)
    dots, strides = (
        totals.new_empty_strided(totals.shape, totals.stride()),
        partial(_strides, query_ends),
    )
    sizes, constants = (
        (*_sizes(query, key, scale), query_ends, key_ends),
        _constants(query, causal, 64),
    )
    launch(
        kernels.gradient_of_queries,
        _grid(query, constants["TM"], query_ends),
        *(query, key, value, mask, out, totals, gradient, of_query, dots, *sizes),
        *(*strides(query, key, value, out, totals), *of_mask, *strides(gradient, of_query)),
        **constants,
    )
    launch(
        kernels.gradients_of_keys,
        _grid(key, constants["TN"], key_ends),
        *(query, key, value, mask, totals, dots, gradient, *of_others, *sizes),
        *(*strides(query, key, value, totals), *of_mask, *strides(gradient, *of_others)),
        **constants,
    )
    return results


@backward.register_fake
def _gradients(
    gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    return _by_position(query), _by_position(key), _by_position(value)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3], *output, inputs[3], *inputs[6:])
    ctx.options = inputs[4:6]
    ctx.mark_non_differentiable(output[1])


def _differentiate(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    gradient = gradient if gradient.stride(3) == 1 else gradient.contiguous()
    return *backward(gradient, *ctx.saved_tensors, *ctx.options), *[None] * 5


forward.register_autograd(_differentiate, setup_context=_keep)
