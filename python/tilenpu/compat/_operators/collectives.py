"""Products and experts that span the ranks of a process group."""

import re
from typing import Any

import torch
from torch import Tensor

from tilenpu import ops
from tilenpu._simulator.node.members import current_member
from tilenpu.compat._operators.registry import operator, optional, refuse
from tilenpu.ops._checks import require
from tilenpu.ops._collectives.experts import Route, count_copies

_DYNAMIC = 2
_ASSIST_WORDS = 128
"""For each row that a rank could receive."""


def _ranks(op: str, name: str, size: int | None = None, position: int | None = None) -> list[int]:
    """Those of the group whose `get_hccl_comm_name` gave that name."""
    is_name = re.fullmatch(r"hccl:\d+(,\d+)*", name)
    require(is_name, op, f"{name!r} is not a name that get_hccl_comm_name gives")
    ranks, own = [int(each) for each in name[5:].split(",")], current_member(op).rank
    require(size in (None, len(ranks)), op, f"the group has {len(ranks)} ranks, not {size}")
    is_own = position is None or ranks[position : position + 1] == [own]
    require(is_own, op, f"rank {own} is not number {position} of the group {ranks}")
    return ranks


@operator(
    f"""(
    Tensor self, Tensor x2, str hcom, int world_size, *, {optional("bias x1_scale x2_scale")},
    int gather_index=0, bool gather_output=True, int comm_turn=0, ScalarType? output_dtype=None,
    str? comm_mode=None) -> (Tensor, Tensor)""",
    ignored="comm_turn comm_mode",
)
def npu_all_gather_base_mm(
    self: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    bias: Tensor | None,
    gather_output: bool,
    output_dtype: torch.dtype | None,
) -> Any:
    op = "npu_all_gather_base_mm"
    refuse(op, output_dtype=output_dtype not in (None, self.dtype))
    ranks, empty = _ranks(op, hcom, world_size), self.new_empty(0)
    gathered = self.new_empty(world_size * len(self), *self.shape[1:]) if gather_output else None
    out = ops.all_gather_matmul(self, x2, bias, ranks, gathered)
    return out, empty if gathered is None else gathered


@operator(
    f"""(
    Tensor self, Tensor x2, str hcom, int world_size, *, str reduce_op='sum',
    {optional("bias x1_scale x2_scale")}, int comm_turn=0, ScalarType? output_dtype=None,
    str? comm_mode=None) -> Tensor""",
    ignored="comm_turn comm_mode",
)
def npu_mm_reduce_scatter_base(
    self: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    bias: Tensor | None,
    output_dtype: torch.dtype | None,
) -> Any:
    op = "npu_mm_reduce_scatter_base"
    refuse(op, output_dtype=output_dtype not in (None, self.dtype))
    return ops.matmul_reduce_scatter(self, x2, bias, _ranks(op, hcom, world_size))


@operator(
    f"""(
    Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum',
    {optional("bias antiquant_scale antiquant_offset x3 dequant_scale pertoken_scale")},
    {optional("comm_quant_scale_1 comm_quant_scale_2")}, int antiquant_group_size=0,
    int comm_turn=0, int[]? group_sizes=None,
    {optional("y_dtype x1_dtype x2_dtype dequant_scale_dtype pertoken_scale_dtype", "int")},
    int comm_quant_mode=0, str? comm_mode=None) -> Tensor""",
    ignored="comm_turn comm_mode",
)
def npu_mm_all_reduce_base(
    x1: Tensor, x2: Tensor, hcom: str, bias: Tensor | None, x3: Tensor | None
) -> Any:
    op = "npu_mm_all_reduce_base"
    require(x1.dim() >= 2 and x2.dim() == 2, op, "x1 must be a matrix or a batch, and x2 a matrix")
    shape = [*x1.shape[:-1], x2.shape[1]]
    require(x3 is None or list(x3.shape) == shape, op, f"x3 must have the shape {shape}")
    addend = x3 if x3 is None else x3.flatten(0, -2)
    return ops.matmul_all_reduce(x1.flatten(0, -2), x2, bias, _ranks(op, hcom), addend).view(shape)


_GROUP = "str group_ep, int ep_world_size, int ep_rank_id, int moe_expert_num"
_OTHER_GROUPS = """
    str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0,
    int shared_expert_num=1, int shared_expert_rank_num=0"""
_OF_V2 = 'str comm_alg="", int zero_expert_num=0, int copy_expert_num=0, int const_expert_num=0'
# The vendor's callers pass these even where they mean nothing: without shared ranks, or alone.
_IDLE = "group_tp tp_rank_id shared_expert_num comm_alg"


def _dispatch_signature(tensors: str, last: str = "") -> str:
    return f"""(
        Tensor x, Tensor expert_ids, {_GROUP}, *, {optional(tensors)}, {_OTHER_GROUPS},
        int quant_mode=0, int global_bs=0, int expert_token_nums_type=1{last}
    ) -> ({", ".join(["Tensor"] * 7)})"""


def _dispatch(
    op: str,
    x: Tensor,
    expert_ids: Tensor,
    group: tuple[str, int, int],
    count: int,
    scales: Tensor | None,
    active: Tensor | None,
    expert_scales: Tensor | None,
    options: tuple[int, int, int, int],
) -> list[Tensor]:
    tp_world_size, quant_mode, global_bs, form = options
    refuse(
        op,
        tp_world_size=tp_world_size > 1,
        quant_mode=quant_mode not in (0, _DYNAMIC),
        scales=scales is not None and quant_mode != _DYNAMIC,
        expert_token_nums_type=form not in (0, 1),
    )
    ranks = _ranks(op, *group)
    fits = x.dim() == expert_ids.dim() == 2 and len(x) == len(expert_ids)
    require(fits, op, "x and expert_ids must be matrices with a row for each token")
    m, k = expert_ids.shape
    capacity = (global_bs or m * len(ranks)) * min(count // len(ranks), k)

    def sent(rows: Tensor) -> tuple[Tensor, Route]:
        """`rows` has one for each token, or one for each copy."""
        if len(rows) == m:
            return ops.dispatch_tokens(rows, expert_ids, count, ranks, active, capacity)
        live = active if active is None else active.view(m, -1).expand(m, k).reshape(-1)
        return ops.dispatch_tokens(rows, expert_ids.reshape(-1, 1), count, ranks, live, capacity)

    if scales is not None:
        fits = scales.shape == (count, x.shape[1])
        require(fits, op, f"scales must have the shape {[count, x.shape[1]]}")
        x = (x.float()[:, None] * scales[expert_ids.clamp(0, count - 1)]).flatten(0, 1)
    x, row_scales = ops.quantise(x) if quant_mode == _DYNAMIC else (x, None)
    if expert_scales is not None:
        require(expert_scales.shape == (m, k), op, f"expert_scales must have the shape {[m, k]}")
    rows, (places, starts, ends) = sent(x)
    dynamic_scales, expand_scales = (
        x.new_zeros(capacity, dtype=torch.float32)
        if each is None
        else sent(each.float().reshape(-1, 1))[0].flatten()
        for each in (row_scales, expert_scales)
    )
    totals = ends[:, -1].long()
    return [
        *(rows, dynamic_scales, places.flatten() - starts[_keys(expert_ids, count, active)]),
        totals.diff(prepend=totals.new_zeros(1)) if form else totals,
        *(ends.flatten(), ends.new_zeros(tp_world_size), expand_scales),
    ]


def _keys(expert_ids: Tensor, count: int, active: Tensor | None) -> Tensor:
    """A copy that goes nowhere counts as one for an expert after the last."""
    if active is None:
        return expert_ids.flatten()
    return torch.where(
        active[:, None] if active.dim() == 1 else active, expert_ids, count
    ).flatten()


@operator(_dispatch_signature("scales x_active_mask expert_scales"), ignored=_IDLE)
def npu_moe_distribute_dispatch(
    x: Tensor, expert_ids: Tensor, group_ep: str, ep_world_size: int, ep_rank_id: int,
    moe_expert_num: int, scales: Tensor | None, x_active_mask: Tensor | None,
    expert_scales: Tensor | None, tp_world_size: int, quant_mode: int, global_bs: int,
    expert_token_nums_type: int,
) -> Any:  # fmt: skip
    group, given = (group_ep, ep_world_size, ep_rank_id), (scales, x_active_mask, expert_scales)
    options = tp_world_size, quant_mode, global_bs, expert_token_nums_type
    op = "npu_moe_distribute_dispatch"
    return tuple(_dispatch(op, x, expert_ids, group, moe_expert_num, *given, options))


@operator(
    _dispatch_signature(
        "scales x_active_mask expert_scales elastic_info performance_info",
        f", {_OF_V2}, {optional('y_dtype x_dtype scales_dtype', 'int')}",
    ),
    ignored=_IDLE,
)
def npu_moe_distribute_dispatch_v2(
    x: Tensor, expert_ids: Tensor, group_ep: str, ep_world_size: int, ep_rank_id: int,
    moe_expert_num: int, scales: Tensor | None, x_active_mask: Tensor | None,
    expert_scales: Tensor | None, tp_world_size: int, quant_mode: int, global_bs: int,
    expert_token_nums_type: int,
) -> Any:  # fmt: skip
    group, given = (group_ep, ep_world_size, ep_rank_id), (scales, x_active_mask, expert_scales)
    options = tp_world_size, quant_mode, global_bs, expert_token_nums_type
    op = "npu_moe_distribute_dispatch_v2"
    rows, row_scales, index, *rest = _dispatch(
        op, x, expert_ids, group, moe_expert_num, *given, options
    )
    spare = max(len(rows) * _ASSIST_WORDS - len(index), 0)
    return rows, row_scales, torch.constant_pad_nd(index, [0, spare]), *rest


def _combine(
    op: str,
    rows: Tensor,
    expert_ids: Tensor,
    index: Tensor,
    ends: Tensor,
    weights: Tensor,
    group: tuple[str, int, int],
    count: int,
    active: Tensor | None,
    shared: Tensor | None,
    tp_world_size: int,
) -> Any:
    refuse(op, tp_world_size=tp_world_size > 1)
    ranks, copies = _ranks(op, *group), expert_ids.numel()
    fits = expert_ids.dim() == 2 and count > 0 and count % len(ranks) == 0
    fits = fits and index.numel() >= copies and ends.numel() >= count
    require(fits, op, "the indices and the counts must be those that the dispatch gave")
    _, starts = count_copies(op, expert_ids, count, active)
    places = starts[_keys(expert_ids, count, active)] + index.flatten()[:copies]
    route = Route(
        places.view(expert_ids.shape), starts, ends.flatten()[:count].view(-1, len(ranks))
    )
    out = ops.combine_tokens(rows, route, weights, ranks)
    return out if shared is None else out + shared.reshape(out.shape)


@operator(
    f"""(
    Tensor expand_x, Tensor expert_ids, Tensor expand_idx, Tensor ep_send_counts,
    Tensor expert_scales, {_GROUP}, *,
    {optional("tp_send_counts x_active_mask activation_scale weight_scale group_list")},
    {optional("expand_scales shared_expert_x")}, {_OTHER_GROUPS}, int global_bs=0, int out_dtype=0,
    int comm_quant_mode=0, int group_list_type=0) -> Tensor""",
    ignored=f"{_IDLE} tp_send_counts expand_scales global_bs",
)
def npu_moe_distribute_combine(
    expand_x: Tensor, expert_ids: Tensor, expand_idx: Tensor, ep_send_counts: Tensor,
    expert_scales: Tensor, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int,
    x_active_mask: Tensor | None, shared_expert_x: Tensor | None, tp_world_size: int,
) -> Any:  # fmt: skip
    return _combine(
        "npu_moe_distribute_combine",
        *(expand_x, expert_ids, expand_idx, ep_send_counts, expert_scales),
        (group_ep, ep_world_size, ep_rank_id),
        *(moe_expert_num, x_active_mask, shared_expert_x, tp_world_size),
    )


@operator(
    f"""(
    Tensor expand_x, Tensor expert_ids, Tensor assist_info_for_combine, Tensor ep_send_counts,
    Tensor expert_scales, {_GROUP}, *,
    {optional("tp_send_counts x_active_mask expand_scales shared_expert_x elastic_info ori_x")},
    {optional("const_expert_alpha_1 const_expert_alpha_2 const_expert_v performance_info")},
    {_OTHER_GROUPS}, int global_bs=0, int comm_quant_mode=0, {_OF_V2}) -> Tensor""",
    ignored=f"{_IDLE} tp_send_counts expand_scales global_bs",
)
def npu_moe_distribute_combine_v2(
    expand_x: Tensor, expert_ids: Tensor, assist_info_for_combine: Tensor, ep_send_counts: Tensor,
    expert_scales: Tensor, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int,
    x_active_mask: Tensor | None, shared_expert_x: Tensor | None, tp_world_size: int,
) -> Any:  # fmt: skip
    return _combine(
        "npu_moe_distribute_combine_v2",
        *(expand_x, expert_ids, assist_info_for_combine, ep_send_counts, expert_scales),
        (group_ep, ep_world_size, ep_rank_id),
        *(moe_expert_num, x_active_mask, shared_expert_x, tp_world_size),
    )
