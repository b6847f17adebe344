"""Flash attention, with its backward pass."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu.ops._checks import CUBE_TYPES, require, require_type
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
    result: Tensor = _forward(query, key, value, mask, causal, scale)[0]
    return result


def has_kernel(query: Tensor, key: Tensor, value: Tensor) -> bool:
    is_dense = all(each.stride(3) == 1 or each.shape[3] == 1 for each in (query, key, value))
    return is_dense and query.dtype in CUBE_TYPES and 0 < query.shape[3] <= _LONGEST_HEAD


def _by_position(like: Tensor) -> Tensor:
    """With the heads of a position together, as the projection made them."""
    batch, heads, positions, features = like.shape
    return like.new_empty(batch, positions, heads, features).transpose(1, 2)


def _strides(*tensors: Tensor) -> list[int]:
    return [stride for each in tensors for stride in each.stride()[:3]]


def _constants(query: Tensor, causal: bool, rows: int) -> dict[str, Any]:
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


def attend_into(
    out: Tensor,
    totals: Tensor | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> None:
    """`totals` gets the logarithm of each query's sum of exponentials."""
    scale = _sizes(query, key, scale)[2]
    if query.shape[2] == 1 and not causal:
        # The heads that share a key become the rows of one program.
        mask = _spread(mask, query, key)[0]
        out, totals, query, mask = (
            each if each is None else each[:, :, 0].unflatten(1, (key.shape[1], -1))
            for each in (out, totals, query, mask)
        )
    (mask, of_mask), constants = _spread(mask, query, key), _constants(query, causal, 128)
    launch(
        kernels.attention,
        (cdiv(query.shape[2], constants["TM"]), *query.shape[:2]),
        *(query, key, value, mask, out, totals, *_sizes(query, key, scale)),
        *(*_strides(query, key, value, out, out if totals is None else totals), *of_mask),
        **constants,
    )


@torch.library.custom_op("tilenpu::attention", mutates_args=())
def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    out, totals = _results(query, key, value, mask, causal, scale)
    attend_into(out, totals, query, key, value, mask, causal, scale)
    return out, totals


@_forward.register_fake
def _results(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *_: object
) -> tuple[Tensor, Tensor]:
    require_type("attention", CUBE_TYPES, query=query, key=key, value=value)
    shapes = f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)}"
    fits = query.dim() == key.dim() == 4 and key.shape == value.shape
    fits = fits and query.shape[::3] == key.shape[::3] and query.shape[1] % key.shape[1] == 0
    require(fits, "attention", f"{shapes} are not [batch, head, position, feature] alike")
    limit = f"features must be contiguous, and at most {_LONGEST_HEAD}"
    require(has_kernel(query, key, value), "attention", limit)
    require(mask is None or mask.is_floating_point(), "attention", "mask must be floats to add")
    return torch.empty_like(query), query.new_empty(query.shape[:3], dtype=torch.float32)


def gradients_into(
    results: tuple[Tensor, Tensor, Tensor],
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    totals: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> None:
    (of_query, *of_others), (mask, of_mask) = results, _spread(mask, query, key)
    dots = totals.new_empty_strided(totals.shape, totals.stride())
    sizes, constants = _sizes(query, key, scale), _constants(query, causal, 64)
    launch(
        kernels.gradient_of_queries,
        (cdiv(query.shape[2], constants["TM"]), *query.shape[:2]),
        *(query, key, value, mask, out, totals, gradient, of_query, dots, *sizes),
        *(*_strides(query, key, value, out, totals), *of_mask, *_strides(gradient, of_query)),
        **constants,
    )
    launch(
        kernels.gradients_of_keys,
        (cdiv(key.shape[2], constants["TN"]), *key.shape[:2]),
        *(query, key, value, mask, totals, dots, gradient, *of_others, *sizes),
        *(*_strides(query, key, value, totals), *of_mask, *_strides(gradient, *of_others)),
        **constants,
    )


@torch.library.custom_op("tilenpu::attention_backward", mutates_args=())
def _backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    totals: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    results: tuple[Tensor, Tensor, Tensor] = _gradients(gradient, query, key, value)
    gradients_into(results, gradient, query, key, value, out, totals, mask, causal, scale)
    return results


@_backward.register_fake
def _gradients(
    gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    return _by_position(query), _by_position(key), _by_position(value)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3], *output, inputs[3])
    ctx.options = inputs[4:]
    ctx.mark_non_differentiable(output[1])


def _differentiate(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return *_backward(gradient.contiguous(), *ctx.saved_tensors, *ctx.options), None, None, None


_forward.register_autograd(_differentiate, setup_context=_keep)
