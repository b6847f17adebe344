"""torch_npu's own operators, with its signatures, on `tilenpu.ops`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilenpu import ops
from tilenpu._support.errors import UnsupportedError
from tilenpu.ops import _attention, _rows
from tilenpu.ops._checks import require

__all__ = [
    "_npu_paged_attention",
    "_npu_reshape_and_cache",
    "npu_add_rms_norm",
    "npu_dynamic_quant",
    "npu_format_cast",
    "npu_fusion_attention",
    "npu_grouped_matmul",
    "npu_moe_token_permute",
    "npu_moe_token_unpermute",
    "npu_quant_matmul",
    "npu_rms_norm",
    "npu_rotary_mul",
    "npu_swiglu",
]

_NO_LIMIT = 2**31 - 1
_CAUSAL = {2: "start", 3: "end"}
"""By `sparse_mode`."""
_LAYOUTS = {"BNSD": (0, 1, 2), "BSND": (0, 2, 1), "BSH": (0, 2, 1), "SBH": (1, 2, 0)}
"""Where the batch, the head and the position are."""


def _refuse(op: str, **given: object) -> None:
    """Each value is None or False, unless the caller uses that option in a way that we lack."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise UnsupportedError(f"{op}: tilenpu does not support this use of '{name}'")


def _normalise(x: Tensor, residual: Tensor | None, gamma: Tensor, epsilon: float) -> Any:
    axes = gamma.dim()
    shapes = f"gamma has shape {list(gamma.shape)}, which that of x, {list(x.shape)}, must end with"
    require(axes and x.shape[-axes:] == gamma.shape, "npu_rms_norm", shapes)
    added = None if residual is None else residual.flatten(-axes)
    out, scales, total = _rows.normalise(
        x.flatten(-axes), gamma.flatten(), None, added, epsilon, False
    )
    return out.view(x.shape), scales.view(*x.shape[:-axes], *[1] * axes), total


def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> Any:
    return _normalise(self, None, gamma, epsilon)[:2]


def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> Any:
    out, scales, total = _normalise(x1, x2, gamma, epsilon)
    return out, scales, total.view(x1.shape)


def npu_swiglu(self: Tensor, dim: int = -1) -> Tensor:
    shape = list(self.shape)
    require(shape[dim] % 2 == 0, "npu_swiglu", f"an axis of {shape[dim]} has no halves")
    shape[dim] //= 2
    return ops.swiglu(self.flatten(dim)).view(shape)


def npu_rotary_mul(
    self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Any = None
) -> Tensor:
    _refuse("npu_rotary_mul", rotary_mode=rotary_mode not in ("half", "interleave"), rotate=rotate)
    return ops.rotary(self, r1, r2, interleaved=rotary_mode == "interleave")


def npu_moe_token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None = None, padded_mode: bool = False
) -> tuple[Tensor, Tensor]:
    drops = num_out_tokens not in (None, 0, indices.numel())
    _refuse("npu_moe_token_permute", num_out_tokens=drops, padded_mode=padded_mode)
    rows, places = ops.permute_tokens(tokens, indices[:, None] if indices.dim() == 1 else indices)
    return rows, places.flatten()


def npu_moe_token_unpermute(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None = None,
    padded_mode: bool = False,
    restore_shape: Any = None,
) -> Any:
    _refuse("npu_moe_token_unpermute", padded_mode=padded_mode, restore_shape=restore_shape)
    places = sorted_indices.view(-1, 1 if probs is None else probs.shape[-1])
    return ops.unpermute_tokens(permuted_tokens, places, probs)


def npu_grouped_matmul(
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    *,
    bias: Sequence[Tensor] | None = None,
    group_list: Any = None,
    split_item: int | None = 0,
    group_type: int | None = None,
    group_list_type: int | None = 0,
    act_type: int | None = 0,
    output_dtype: torch.dtype | None = None,
    **others: Any,
) -> list[Tensor]:
    op, biases = "npu_grouped_matmul", bias or [None] * len(weight)
    _refuse(op, act_type=bool(act_type), group_type=group_type not in (None, -1, 0), **others)
    _refuse(
        op,
        group_list_type=group_list_type not in (None, 0, 1),
        output_dtype=output_dtype not in (None, x[0].dtype),
    )
    ends = None if group_list is None else torch.as_tensor(group_list, device=x[0].device)
    ends = ends.cumsum(0) if ends is not None and group_list_type else ends
    if len(weight) == 1 and weight[0].dim() == 3:
        require(
            ends is not None and len(x) == 1, op, "one batch of weights needs one x, and group_list"
        )
        _refuse(op, bias=bias or None, split_item=split_item not in (2, 3))
        return [ops.grouped_matmul(x[0], weight[0], ends)]
    if len(x) == 1 and ends is not None:
        x = x[0].tensor_split(ends.tolist())[:-1]
    require(
        len(x) == len(weight) == len(biases), op, "x, weight and bias must have one tensor a group"
    )
    results = [
        ops.matmul(a.flatten(0, -2), b, c).view(*a.shape[:-1], b.shape[1])
        for a, b, c in zip(x, weight, biases, strict=True)
    ]
    return [torch.cat(results)] if split_item in (2, 3) else results


def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = _NO_LIMIT,
    next_tockens: int = _NO_LIMIT,
    inner_precise: int = 0,
    prefix: Any = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    **others: Any,
) -> tuple[Any, ...]:
    """The softmax's maximum is given as its log-sum-exp, and so its sum as 1."""
    op, is_packed = "npu_fusion_attention", input_layout == "TND"
    _refuse(
        op, pse=pse, padding_mask=padding_mask, prefix=prefix, keep_prob=keep_prob != 1, **others
    )
    _refuse(
        op, input_layout=not is_packed and input_layout not in _LAYOUTS, sparse_mode=sparse_mode > 3
    )
    causal, mask = None if atten_mask is None else _CAUSAL.get(sparse_mode), None
    if atten_mask is not None and causal is None:
        _refuse(op, atten_mask=is_packed)
        hidden = atten_mask.bool()
        if sparse_mode == 0:
            everything = torch.ones_like(hidden)
            hidden = hidden | everything.triu(next_tockens + 1) | everything.tril(-pre_tockens - 1)
        mask = torch.where(hidden, -math.inf, 0.0)
    ends: list[Tensor | None] = [None, None]
    if is_packed:
        require(
            actual_seq_qlen and actual_seq_kvlen,
            op,
            "TND needs actual_seq_qlen and actual_seq_kvlen",
        )
        ends = [
            torch.tensor(each, device=query.device) for each in (actual_seq_qlen, actual_seq_kvlen)
        ]
    order, tensors = _LAYOUTS.get(input_layout, (0, 2, 1)), [query, key, value]
    if input_layout.endswith("H"):
        tensors = [each.unflatten(2, (-1, query.shape[2] // head_num)) for each in tensors]
    heads = [(each[None] if is_packed else each).permute(*order, 3) for each in tensors]
    require(heads[0].shape[1] == head_num, op, f"query has {heads[0].shape[1]} heads, not head_num")
    out, totals = _attention.forward(*heads, mask, causal, scale, *ends)
    totals = (totals[0].T if is_packed else totals)[..., None]
    totals = totals.expand(*totals.shape[:-1], 8)
    out = out.movedim((0, 1, 2), order).reshape(query.shape)
    return out, totals, torch.ones_like(totals), out.new_empty(0), 0, 0, 0


def npu_dynamic_quant(
    input: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    dst_type: Any = None,
    quant_mode: str = "pertoken",
    **others: Any,
) -> Any:
    other_type = dst_type not in (None, torch.int8)
    _refuse("npu_dynamic_quant", dst_type=other_type, quant_mode=quant_mode != "pertoken", **others)
    return ops.quantise(input, smooth_scales)


def npu_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    pertoken_scale: Tensor | None = None,
    bias: Tensor | None = None,
    output_dtype: torch.dtype | None = None,
    **others: Any,
) -> Tensor:
    is_quantised = output_dtype is None or not output_dtype.is_floating_point
    _refuse("npu_quant_matmul", output_dtype=is_quantised, x2=x2.dim() != 2, **others)
    out = ops.int8_matmul(x1.flatten(0, -2), x2, scale, pertoken_scale, bias, output_dtype)
    return out.view(*x1.shape[:-1], x2.shape[1])


def npu_format_cast(self: Tensor, acl_format: object, customize_dtype: object = None) -> Tensor:
    """Every tensor here keeps its plain layout, which only speed could tell from another."""
    return self


def _npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    ops.store_in_cache(key_cache, key, slot_indices)
    ops.store_in_cache(value_cache, value, slot_indices)


def _npu_paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    out: Tensor,
    *,
    workspace: Tensor | None = None,
) -> Tensor:
    heads = query.shape[1:2], key_cache.shape[2:3]
    message = "num_heads and num_kv_heads must be those of query and key_cache"
    require(heads == ((num_heads,), (num_kv_heads,)), "_npu_paged_attention", message)
    caches = key_cache, value_cache
    return out.copy_(ops.paged_attention(query, *caches, block_table, context_lens, scale_value))
