"""The routing of a mixture of experts."""

from typing import Any

import torch
from torch import Tensor

from tilenpu import ops
from tilenpu.compat._operators.registry import operator, refuse
from tilenpu.ops._checks import INDEX_TYPES, require, require_type

_UNQUANTISED, _DYNAMIC = -1, 1
_ENDS, _COUNTS, _PAIRS = range(3)


@operator("""(
    Tensor tokens, Tensor indices, int? num_out_tokens=None, bool padded_mode=False
) -> (Tensor, Tensor)""")
def npu_moe_token_permute(tokens: Tensor, indices: Tensor, num_out_tokens: int | None) -> Any:
    refuse("npu_moe_token_permute", num_out_tokens=num_out_tokens not in (None, 0, indices.numel()))
    rows, places = ops.permute_tokens(tokens, indices[:, None] if indices.dim() == 1 else indices)
    return rows, places.flatten()


@operator("""(
    Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False,
    int[]? restore_shape=None) -> Tensor""")
def npu_moe_token_unpermute(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None
) -> Any:
    places = sorted_indices.reshape(-1, 1 if probs is None else probs.shape[-1])
    return ops.unpermute_tokens(permuted_tokens, places, probs)


@operator(
    """(
    Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None, int active_num=-1,
    int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0,
    bool expert_tokens_num_flag=False, int quant_mode=-1, int[] active_expert_range=[],
    int row_idx_type=0, ScalarType? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)""",
    ignored="expert_tokens_num_flag",
)
def npu_moe_init_routing_v2(
    x: Tensor,
    expert_idx: Tensor,
    scale: Tensor | None,
    active_num: int,
    expert_capacity: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_num_type: int,
    quant_mode: int,
    active_expert_range: list[int],
    row_idx_type: int,
) -> tuple[Tensor, ...]:
    """Copies for experts outside the range come last, where the vendor's rows are undefined."""
    op, (first, end) = "npu_moe_init_routing_v2", active_expert_range or (0, max(expert_num, 0))
    refuse(
        op,
        quant_mode=quant_mode not in (_UNQUANTISED, _DYNAMIC),
        drop_pad_mode=drop_pad_mode not in (0, 1),
        row_idx_type=row_idx_type not in (0, 1 - drop_pad_mode),
        expert_tokens_num_type=expert_tokens_num_type not in (_ENDS, _COUNTS, _PAIRS),
    )
    require(0 <= first < end, op, "expert_num or active_expert_range must give some experts")
    require_type(op, INDEX_TYPES, expert_idx=expert_idx)
    keys = torch.where(expert_idx < first, max(end, expert_num), expert_idx)
    rows, places = ops.permute_tokens(x, keys)
    places, experts = places.flatten(), (keys.flatten().long() - first).clamp(max=end - first)
    order = torch.empty_like(places)
    order[places] = torch.arange(len(places), dtype=order.dtype, device=x.device)
    counts = experts.new_zeros(end - first + 1).index_add(0, experts, torch.ones_like(experts))
    is_live, scales = experts < end - first, x.new_zeros(len(rows), dtype=torch.float32)
    if quant_mode == _DYNAMIC:
        rows, scales = _quantised(rows, scale, experts[order], end - first)
    elif scale is not None:
        require(scale.shape == x.shape[:1], op, "scale must have a number for each token")
        scales = scale[order // expert_idx.shape[1]]
    if drop_pad_mode:
        require(
            expert_capacity > 0 and (first, end) == (0, expert_num),
            op,
            "drop_pad_mode needs expert_capacity, and all experts",
        )
        rank = places - (counts.cumsum(0) - counts)[experts]
        slots = torch.where(
            is_live & (rank < expert_capacity), experts * expert_capacity + rank, -1
        )
        rows, scales = (
            _padded(each, slots[order], end, expert_capacity) for each in (rows, scales[:, None])
        )
        return rows, slots.int(), counts[:-1], scales.flatten()
    kept = slice(active_num if active_num > 0 else None)
    indices = order if row_idx_type else torch.where(is_live, places, -1)
    return (
        rows[kept],
        indices,
        _tally(counts[:-1], expert_tokens_num_type, first, expert_num),
        scales[kept],
    )


def _quantised(rows: Tensor, smoothing: Tensor | None, experts: Tensor, count: int) -> Any:
    if smoothing is None or not len(rows):
        return ops.quantise(rows)
    fits = smoothing.shape in ((1, rows.shape[1]), (count, rows.shape[1]))
    require(fits, "npu_moe_init_routing_v2", "scale must have one row, or one for each expert")
    if len(smoothing) == 1:
        return ops.quantise(rows, smoothing[0])
    return ops.quantise(rows.float() * smoothing[experts.clamp(max=count - 1)])


def _padded(rows: Tensor, slots: Tensor, experts: int, capacity: int) -> Tensor:
    out = rows.new_zeros(experts, capacity, 1, rows.shape[1])
    ops.store_in_cache(out, rows[:, None], slots)
    return out[:, :, 0]


def _tally(counts: Tensor, form: int, first: int, experts: int) -> Tensor:
    if form != _PAIRS:
        return counts if form == _COUNTS else counts.cumsum(0)
    # Experts that have tokens, with their counts, and then zeros.
    _, order = ops.sort(counts == 0)
    pairs = torch.stack([order + first, counts[order]], 1) * (counts[order] > 0)[:, None]
    return torch.constant_pad_nd(pairs, [0, 0, 0, max(experts - len(pairs), 0)])
