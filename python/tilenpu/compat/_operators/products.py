"""Grouped and quantised products."""

from typing import Any

import torch
from torch import Tensor

from tilenpu import ops
from tilenpu.compat._operators.registry import operator, optional, refuse
from tilenpu.ops._checks import require, require_type
from tilenpu.ops._grouped import grouped_along_k, scaled_product

_ALONG_K = 2
_OFFSET_AT, _IS_SIGNED = 37, 1 << 46
"""A packed scale has the upper 19 bits of an f32 in its low word, and then an offset of 9 bits."""


@operator("(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor")
def npu_trans_quant_param(scale: Tensor, offset: Tensor | None) -> Tensor:
    require_type("npu_trans_quant_param", [torch.float32], scale=scale, offset=offset)
    packed = scale.view(torch.int32).long() & 0xFFFFE000 | _IS_SIGNED
    if offset is None:
        return packed
    return packed | (offset.round().clamp(-256, 255).long() & 0x1FF) << _OFFSET_AT


def _quantised(
    a: Tensor,
    b: Tensor,
    scale: Tensor | None,
    row_scales: Tensor | None,
    bias: Tensor | None,
    dtype: torch.dtype | None,
    offset: Tensor | None = None,
    ends: Tensor | None = None,
) -> Any:
    dtype = dtype or torch.int8
    if dtype == torch.int32:
        scale = None
    elif scale is not None and scale.dtype == torch.int64:
        if dtype == torch.int8 and offset is None:
            offset = (((scale >> _OFFSET_AT & 0x1FF) ^ 0x100) - 0x100).float()
        scale = scale.int().view(torch.float32)
    row_scales = row_scales if row_scales is None else row_scales.flatten()
    out = scaled_product(a.flatten(0, -2), b, scale, row_scales, bias, dtype, offset, ends)
    return out.view(*a.shape[:-1], b.shape[-1])


@operator(f"""(
    Tensor x1, Tensor x2, Tensor scale, *, {optional("offset pertoken_scale bias")},
    {optional("output_dtype x1_dtype x2_dtype pertoken_scale_dtype scale_dtype", "ScalarType")},
    int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor""")
def npu_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    offset: Tensor | None,
    pertoken_scale: Tensor | None,
    bias: Tensor | None,
    output_dtype: torch.dtype | None,
) -> Any:
    op = "npu_quant_matmul"
    refuse(op, x1=x1.dtype != torch.int8, x2=x2.dtype != torch.int8, scale=scale.dim() > 1)
    require(min(x1.dim(), x2.dim()) > 1, op, "x1 and x2 must be matrices, or batches of them")
    if x2.dim() == 2:
        if pertoken_scale is not None and pertoken_scale.shape == x1.shape[-2:-1]:
            pertoken_scale = pertoken_scale.expand(x1.shape[:-1])
        return _quantised(x1, x2, scale, pertoken_scale, bias, output_dtype, offset)
    batch = torch.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    a, b = (each.expand(*batch, -1, -1) for each in (x1, x2))
    count, rows = batch.numel(), a.shape[-2]
    scale, bias, offset = (
        each if each is None else each.reshape(-1, each.shape[-1]).expand(count, b.shape[-1])
        for each in (scale, bias, offset)
    )
    row_scales = pertoken_scale if pertoken_scale is None else pertoken_scale.expand(a.shape[:-1])
    ends = torch.arange(1, count + 1, device=a.device) * rows
    return _quantised(a, b.flatten(0, -3), scale, row_scales, bias, output_dtype, offset, ends)


def _grouped_signature(group_list: str) -> str:
    lists = "bias scale offset antiquant_scale antiquant_offset per_token_scale"
    activations = "activation_input activation_quant_scale activation_quant_offset"
    types = "output_dtype x_dtype weight_dtype scale_dtype per_token_scale_dtype"
    return f"""(
        Tensor[] x, Tensor[] weight, *, {optional(lists, "Tensor[]")},
        {group_list}? group_list=None, {optional(activations, "Tensor[]")}, int? split_item=0,
        int? group_type=None, int? group_list_type=0, int? act_type=0, int[]? tuning_config=None,
        {optional(types, "ScalarType")}) -> Tensor[]"""


@operator(_grouped_signature("int[]"), ignored="tuning_config", overload="List")
@operator(_grouped_signature("Tensor"), ignored="tuning_config")
def npu_grouped_matmul(
    x: list[Tensor],
    weight: list[Tensor],
    bias: list[Tensor] | None,
    scale: list[Tensor] | None,
    per_token_scale: list[Tensor] | None,
    group_list: Any,
    split_item: int | None,
    group_type: int | None,
    group_list_type: int | None,
    output_dtype: torch.dtype | None,
) -> list[Tensor]:
    op = "npu_grouped_matmul"
    require(x and weight, op, "x and weight must have a tensor each")
    is_quantised, is_joined = x[0].dtype == torch.int8, split_item in (2, 3)
    refuse(
        op,
        x=x[0].itemsize == 1 and not is_quantised,
        weight=weight[0].dtype != x[0].dtype,
        group_type=group_type not in (None, -1, 0, _ALONG_K),
        group_list_type=group_list_type not in (None, 0, 1),
    )
    if not is_quantised:
        other_type = output_dtype not in (None, x[0].dtype)
        refuse(
            op,
            scale=scale or None,
            per_token_scale=per_token_scale or None,
            output_dtype=other_type,
        )
    ends = None if group_list is None else torch.as_tensor(group_list, device=x[0].device)
    ends = ends.cumsum(0) if ends is not None and group_list_type else ends
    biases, scales, row_scales = (
        each or [None] * len(weight) for each in (bias, scale, per_token_scale)
    )
    if group_type == _ALONG_K or weight[0].dim() == 3:
        require(
            ends is not None and len(x) == len(weight) == 1,
            op,
            "this needs one x, one weight and group_list",
        )
        refuse(op, split_item=not is_joined)
        if group_type == _ALONG_K:
            refuse(op, bias=bias or None)
            return [grouped_along_k(x[0], weight[0], ends)]
        if is_quantised:
            return [
                _quantised(
                    x[0], weight[0], scales[0], row_scales[0], biases[0], output_dtype, None, ends
                )
            ]
        return [ops.grouped_matmul(x[0], weight[0], ends, biases[0])]
    spare = 0
    if len(x) == 1 and ends is not None:
        *x, rest = x[0].tensor_split(cuts := ends.tolist())
        spare, row_scales = (
            len(rest),
            per_token_scale[0].tensor_split(cuts)[:-1] if per_token_scale else row_scales,
        )
    lists = x, weight, scales, row_scales, biases
    require(
        len(set(map(len, lists))) == 1,
        op,
        "x, weight, bias and the scales must have one tensor a group",
    )
    results = [
        _quantised(a, b, columns, rows, added, output_dtype)
        if is_quantised
        else ops.matmul(a.flatten(0, -2), b, added).view(*a.shape[:-1], b.shape[1])
        for a, b, columns, rows, added in zip(*lists, strict=True)
    ]
    return [torch.constant_pad_nd(torch.cat(results), [0, 0, 0, spare])] if is_joined else results
