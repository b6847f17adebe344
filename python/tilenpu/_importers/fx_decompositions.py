"""How ATen ops become the simpler ones that torch-mlir lowers."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp.decompositions import scaled_dot_product_flash_attention_for_cpu
from torch.nn import functional
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

aten = torch.ops.aten
_KEY_PADDING_MASK = 1


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    return {
        **get_decomposition_table(),
        **VARIANCES,
        **EXTREMES,
        aten._scaled_dot_product_flash_attention_for_cpu.default: _fused_attention,
        aten.avg_pool2d.default: _batched_average_pool,
        aten.roll.default: _short_roll,
        aten.fmod.Tensor: _exact_fmod,
        aten.sort.stable: _stable_sort,
        aten.index_put.default: _put_under_mask,
        **FAST_PATHS,
    }


def _var_mean(
    x: Tensor,
    dim: Sequence[int] | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    """In two passes. torch-mlir would work in f64, and Inductor reduce triples in a scalar loop."""
    axes = list(dim or range(x.dim()))
    count = math.prod(x.shape[axis] for axis in axes) if x.dim() else 1
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.sum(axes, keepdim=True) / count
    deviation = wide - mean
    freedom = torch.sym_max(count - (1 if correction is None else correction), 0)
    variance = (deviation * deviation).sum(axes, keepdim=keepdim) / freedom
    return variance.to(x.dtype), mean.reshape(variance.shape).to(x.dtype)


def _batched_average_pool(x: Tensor, *args: Any) -> Any:
    """torch-mlir needs the batch axis, which PyTorch lets one leave out."""
    return aten.avg_pool2d.default(x[None], *args)[0] if x.dim() == 3 else NotImplemented


def _short_roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Any:
    """torch-mlir does not roll by more than the length."""
    sizes = [x.shape[axis] if x.dim() else 1 for axis in dims] or [x.numel()]
    short = [shift % max(size, 1) for shift, size in zip(shifts, sizes, strict=True)]
    return NotImplemented if short == list(shifts) else x.roll(short, dims)


def _exact_fmod(a: Tensor, b: Tensor) -> Any:
    """torch-mlir subtracts a multiple of the rounded quotient."""
    if not (dtype := torch.result_type(a, b)).is_floating_point:
        return NotImplemented
    size = a.to(dtype).abs().remainder(b.to(dtype).abs())
    return torch.where(a < 0, -size, size)


def _stable_sort(x: Tensor, *, stable: bool, dim: int = -1, descending: bool = False) -> Any:
    """Every sort on the device is stable."""
    return aten.sort.default(x, dim, descending)


def _extreme(largest: bool, x: Tensor, dim: int, keepdim: bool = False) -> Any:
    """Two plain reductions, as one of pairs would be a scalar loop, or miss a NaN."""
    if x.dim() == 0 or x.numel() == 0 or x.dtype == torch.bool:
        return NotImplemented
    value, length = (x.amax if largest else x.amin)(dim, keepdim=True), x.shape[dim]
    places = torch.arange(length, dtype=torch.int32, device=x.device)
    places = places.view(-1, *[1] * (x.dim() - 1 - dim % x.dim()))
    place = torch.where((x == value) | (x != x), places, length).amin(dim, keepdim=True).long()
    return (value, place) if keepdim else (value.squeeze(dim), place.squeeze(dim))


def _place_of_extreme(
    largest: bool, x: Tensor, dim: int | None = None, keepdim: bool = False
) -> Any:
    found = _extreme(largest, x.flatten(), 0) if dim is None else _extreme(largest, x, dim, keepdim)
    if found is NotImplemented:
        return NotImplemented
    return found[1].view([1] * x.dim()) if dim is None and keepdim else found[1]


def is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _put_under_mask(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    """If the mask is all false, torch-mlir would still put values that are broadcast along it."""
    (axis, mask), *others = ((k, index) for k, index in enumerate(indices) if index is not None)
    if others or not is_mask(mask):
        return NotImplemented
    later = x.dim() - axis - mask.dim()
    if (along := values.dim() - later - 1) >= 0:
        if values.shape[along] != 1:
            return NotImplemented
        values = values.unflatten(along, [1] * mask.dim()) if mask.dim() else values.squeeze(along)
    chosen = mask.bool().reshape([*mask.shape, *[1] * later])
    return torch.where(chosen, x + values if accumulate else values, x).reshape(x.shape)


def _fused_attention(
    query: Tensor, key: Tensor, value: Tensor, dropout: float = 0, causal: bool = False, **more: Any
) -> tuple[Tensor, Tensor]:
    """torch's rule gives the weights where the backward op expects each row's logsumexp."""
    out, _ = scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout, causal, **more)
    wide, scale = torch.promote_types(query.dtype, torch.float32), more.get("scale")
    keys = key.repeat_interleave(query.shape[1] // key.shape[1], 1)
    scores = query.to(wide) @ keys.to(wide).mT * (key.shape[3] ** -0.5 if scale is None else scale)
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -math.inf)
    totals = (scores if (mask := more.get("attn_mask")) is None else scores + mask).logsumexp(-1)
    return out, totals.masked_fill(totals == -math.inf, 0)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The fast path of nn.MultiheadAttention, which inference takes."""
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True
        )
    )
    scores = q @ k.transpose(2, 3) / math.sqrt(width // heads)
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _KEY_PADDING_MASK else mask
        scores = scores.masked_fill(mask.bool(), -math.inf)
    weights = scores.softmax(-1)
    output = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return output, query.new_empty(0)
    return output, weights.mean(1) if average_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *args: Any) -> Tensor:
    """The fast path of nn.TransformerEncoderLayer."""
    qkv_weight, qkv_bias, out_weight, out_bias, use_gelu, norm_first, epsilon = args[:7]
    weights = (qkv_weight, qkv_bias, out_weight, out_bias)
    first_norm, second_norm, expand, contract = (args[at : at + 2] for at in range(7, 15, 2))
    mask, mask_type = (*args[15:], None, None)[:2]
    activation = functional.gelu if use_gelu else functional.relu

    def attend(x: Tensor) -> Tensor:
        return _attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        return functional.linear(activation(functional.linear(x, *expand)), *contract)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], *norm, epsilon)
    return x


FAST_PATHS: dict[Any, Callable[..., Any]] = {
    aten._native_multi_head_attention.default: _attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
VARIANCES: dict[Any, Callable[..., Any]] = {
    aten.var_mean.correction: _var_mean,
    aten.var.correction: lambda *args, **keywords: _var_mean(*args, **keywords)[0],
}
EXTREMES: dict[Any, Callable[..., Any]] = {
    aten.max.dim: partial(_extreme, True),
    aten.min.dim: partial(_extreme, False),
    aten.argmax.default: partial(_place_of_extreme, True),
    aten.argmin.default: partial(_place_of_extreme, False),
}
