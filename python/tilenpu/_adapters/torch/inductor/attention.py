"""The CPU's fused attention becomes the library's, or plain products for a type that that lacks."""

from typing import Any

import torch
from torch import Tensor

from tilenpu.ops._attention import has_kernel


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    scores = query @ key.mT * scale
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    return scores if mask is None else scores + mask


def _laid_out_like(model: Tensor, values: Tensor) -> Tensor:
    return torch.ops.aten.copy(torch.empty_like(model), values)


def _for_each_head(query: Tensor, *shared: Tensor) -> list[Tensor]:
    return [each.repeat_interleave(query.shape[1] // each.shape[1], 1) for each in shared]


def _dense_features(*tensors: Tensor) -> list[Tensor]:
    return [each if each.stride(3) == 1 else each.contiguous() for each in tensors]


def forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    operands = _dense_features(query, key, value)
    if not has_kernel(*operands):
        key, value = _for_each_head(query, key, value)
        scale = query.shape[3] ** -0.5 if scale is None else scale
        scores = _scores(query, key, attn_mask, is_causal, scale)
        totals = scores.logsumexp(-1).nan_to_num(torch.nan, torch.inf, 0)
        out = (scores - totals[..., None]).exp() @ value
        return _laid_out_like(query, out), totals.to(torch.promote_types(out.dtype, torch.float32))
    out, totals, _ = torch.ops.tilenpu.attention(
        *operands, attn_mask, "start" if is_causal else None, scale, None, None
    )
    return out if operands[0] is query else _laid_out_like(query, out), totals


def backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    totals: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    operands = _dense_features(gradient, query, key, value, out)
    if not has_kernel(*operands[1:4]):
        keys, values = _for_each_head(query, key, value)
        scale = query.shape[3] ** -0.5 if scale is None else scale
        scores = _scores(query, keys, attn_mask, is_causal, scale)
        weights = (scores - totals[..., None]).exp().to(query.dtype)
        changes = weights * (gradient @ values.mT - (gradient * out).sum(-1, keepdim=True)) * scale
        shared = changes.mT @ query, weights.mT @ gradient
        return changes @ keys, *(each.unflatten(1, (key.shape[1], -1)).sum(2) for each in shared)
    return torch.ops.tilenpu.attention_backward(
        *operands, totals, attn_mask, None, None, "start" if is_causal else None, scale
    )
