"""Attention, for training and for inference."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from tilenpu import ops
from tilenpu.compat._operators.registry import operator, optional, refuse
from tilenpu.ops._attention import Cache, Sight, forward
from tilenpu.ops._checks import require, require_broadcast
from tilenpu.ops._paged import attend_to_cache

_NO_LIMIT = 2**31 - 1
_LAYOUTS = ("BNSD", "BSND", "BSH", "SBH", "TND", "NTD", "NBSD", "NSD")
_BANDED_MASK, _MASK, _FROM_START, _FROM_END, _BAND = range(5)
"""The values of `sparse_mode`. The last three ignore their mask, which is a fixed triangle."""


def _axes(layout: str) -> str:
    return layout.replace("H", "ND") if "B" in layout else "B" + layout.replace("T", "S")


def _by_heads(op: str, name: str, x: Tensor, layout: str, heads: int) -> Tensor:
    """As [batch, head, position, feature]."""
    wrong = f"{name} {list(x.shape)} is not {layout} with {heads} heads"
    require(x.dim() == len(layout) and heads > 0, op, wrong)
    if "H" in layout:
        require(x.shape[2] % heads == 0, op, wrong)
        x = x.unflatten(2, (heads, x.shape[2] // heads))
    x = (x if "B" in layout else x[None]).permute(*map(_axes(layout).index, "BNSD"))
    require(x.shape[1] == heads, op, wrong)
    return x if x.stride(3) == 1 else x.contiguous()


def _laid_out(x: Tensor, layout: str) -> Tensor:
    x = x.permute(*map("BNSD".index, _axes(layout)))
    return (x[0] if "B" not in layout else x.flatten(2) if "H" in layout else x).contiguous()


def _sight(
    op: str, hidden: Tensor | None, mode: int, before: int, after: int, query: Tensor
) -> Sight:
    refuse(op, sparse_mode=not _BANDED_MASK <= mode <= _BAND)
    if hidden is None:
        return Sight()
    if mode in (_FROM_START, _FROM_END):
        return Sight(causal="start" if mode == _FROM_START else "end")
    if mode == _BAND:
        return Sight(causal="end", before=None if before == _NO_LIMIT else before, after=after)
    require(not hidden.is_floating_point(), op, "atten_mask must be bool, int8 or uint8")
    mask = torch.where(hidden.bool(), -math.inf, query.new_zeros(()))
    if mode == _MASK or min(before, after) >= max(hidden.shape[-2:]):
        return Sight(mask)
    return Sight(mask, "start", before=before, after=after)


def _ends(op: str, name: str, ends: list[int] | None, x: Tensor) -> list[int]:
    require(ends, op, f"the layout TND needs {name}")
    ends = list(ends or ())
    while len(ends) > 1 and ends[-1] == 0:  # sequences that take no part
        ends.pop()
    is_in_order = all(a <= b for a, b in itertools.pairwise([0, *ends, x.shape[2]]))
    require(is_in_order, op, f"{name} must ascend, to at most {x.shape[2]}")
    return ends


def _numbers(numbers: list[int] | None, like: Tensor) -> Tensor | None:
    return None if numbers is None else torch.tensor(numbers, dtype=torch.int32, device=like.device)


def _up_to(length: int, x: Tensor) -> Tensor:
    """With zeros for the positions that belong to no sequence."""
    spare = length - x.shape[2]
    return torch.constant_pad_nd(x, [0, 0] * (x.dim() - 3) + [0, spare]) if spare else x


@operator(
    f"""(
    Tensor query, Tensor key, Tensor value, int head_num, str input_layout,
    {optional("pse padding_mask atten_mask")}, float scale=1., float keep_prob=1.,
    int pre_tockens={_NO_LIMIT}, int next_tockens={_NO_LIMIT}, int inner_precise=0,
    {optional("prefix actual_seq_qlen actual_seq_kvlen", "int[]")}, int sparse_mode=0,
    bool gen_mask_parallel=True, bool sync=False, str softmax_layout="",
    {optional("sink dropout_mask")}, int seed=0, int offset=0
) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)""",
    ignored="inner_precise gen_mask_parallel sync seed offset",
)
def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None,
    atten_mask: Tensor | None,
    scale: float,
    pre_tockens: int,
    next_tockens: int,
    actual_seq_qlen: list[int] | None,
    actual_seq_kvlen: list[int] | None,
    sparse_mode: int,
    softmax_layout: str,
) -> tuple[Any, ...]:
    op, layout = "npu_fusion_attention", input_layout.upper()
    refuse(
        op,
        input_layout=layout not in _LAYOUTS[:5],
        softmax_layout=softmax_layout not in ("", "TND"),
    )
    q = _by_heads(op, "query", query, layout, head_num)
    shared = key.shape[-1] // q.shape[3] if "H" in layout else key.size(layout.index("N"))
    k, v = _by_heads(op, "key", key, layout, shared), _by_heads(op, "value", value, layout, shared)
    sight = _sight(op, atten_mask, sparse_mode, pre_tockens, next_tockens, q)._replace(scale=scale)
    length = q.shape[2]
    if layout == "TND":
        refuse(op, pse=pse, atten_mask=sight.mask)
        ends, key_ends = (
            _ends(op, "actual_seq_qlen", actual_seq_qlen, q),
            _ends(op, "actual_seq_kvlen", actual_seq_kvlen, k),
        )
        q, k, v = q[:, :, : ends[-1]], k[:, :, : key_ends[-1]], v[:, :, : key_ends[-1]]
        sight = sight._replace(query_ends=_numbers(ends, q), key_ends=_numbers(key_ends, q))
    elif pse is not None:
        require_broadcast(op, "pse", pse, (*q.shape[:3], k.shape[2]))
        refuse(op, pse=pse.requires_grad and torch.is_grad_enabled())
        added = pse.float() * scale
        sight = sight._replace(mask=added if sight.mask is None else added + sight.mask)
    out, totals, peaks = (_up_to(length, each) for each in forward(q, k, v, *sight))
    statistics = torch.stack([peaks, (totals - peaks).exp()])
    if layout == "TND" and softmax_layout:
        statistics = statistics[:, 0].mT
    elif layout == "TND":  # Each sequence is [head, position], whatever the shape says.
        parts = [each.flatten(1) for each in statistics.tensor_split(ends, 3)]
        statistics = torch.cat(parts, 1).view(2, length, head_num)
    peaks, sums = statistics[..., None].expand(*statistics.shape, 8).contiguous()
    return _laid_out(out, layout), peaks, sums, out.new_empty(0), 0, 0, 0


_SCALES = """
    dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2 antiquant_scale
    antiquant_offset key_antiquant_scale key_antiquant_offset value_antiquant_scale
    value_antiquant_offset
"""


@operator(
    f"""(
    Tensor query, Tensor key, Tensor value, *, {optional("pse_shift atten_mask")},
    {optional("actual_seq_lengths actual_seq_lengths_kv", "SymInt[]")}, {optional(_SCALES)},
    {optional("block_table query_padding_size kv_padding_size")},
    {optional("key_shared_prefix value_shared_prefix")}, int[]? actual_shared_prefix_len=None,
    {optional("query_rope key_rope key_rope_antiquant_scale")}, int num_heads=1, float scale=1.0,
    int pre_tokens={_NO_LIMIT}, int next_tokens={_NO_LIMIT}, str input_layout="BSH",
    int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0,
    int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0,
    bool softmax_lse_flag=False) -> (Tensor, Tensor)""",
    ignored="inner_precise antiquant_mode key_antiquant_mode value_antiquant_mode",
)
def npu_fused_infer_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    atten_mask: Tensor | None,
    actual_seq_lengths: list[int] | None,
    actual_seq_lengths_kv: list[int] | None,
    block_table: Tensor | None,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    num_heads: int,
    scale: float,
    pre_tokens: int,
    next_tokens: int,
    input_layout: str,
    num_key_value_heads: int,
    sparse_mode: int,
    block_size: int,
    softmax_lse_flag: bool,
) -> tuple[Tensor, Tensor]:
    op, layouts = "npu_fused_infer_attention_score", input_layout.split("_")
    layout, is_packed = layouts[0], "T" in input_layout
    refuse(
        op, input_layout=any(each not in _LAYOUTS or ("T" in each) != is_packed for each in layouts)
    )
    of_keys = layout if block_table is None else "BSH" if key.dim() == 3 else "BNSD"
    shared = num_key_value_heads or num_heads
    q = _by_heads(op, "query", query, layout, num_heads)
    k, v = (
        _by_heads(op, "key", key, of_keys, shared),
        _by_heads(op, "value", value, of_keys, shared),
    )
    if query_rope is not None or key_rope is not None:
        require(
            query_rope is not None and key_rope is not None,
            op,
            "query_rope and key_rope go together",
        )
        q = torch.cat([q, _by_heads(op, "query_rope", query_rope, layout, num_heads)], 3)
        k = torch.cat([k, _by_heads(op, "key_rope", key_rope, of_keys, shared)], 3)
    require(
        atten_mask is not None or sparse_mode == 0,
        op,
        f"sparse_mode {sparse_mode} needs atten_mask",
    )
    features = f"query has {q.shape[3]} features in a head, and key {k.shape[3]}"
    require(q.shape[3] == k.shape[3], op, features)
    length, count = q.shape[2], len(q)
    if length == 1 and not is_packed:  # The vendor's kernel for decoding has no window.
        refuse(op, sparse_mode=sparse_mode in (_FROM_START, _BAND))
        actual_seq_lengths, pre_tokens, next_tokens = None, _NO_LIMIT, _NO_LIMIT
    sight = _sight(op, atten_mask, sparse_mode, pre_tokens, next_tokens, q)._replace(scale=scale)
    if is_packed:
        refuse(op, atten_mask=sight.mask)
        ends = _ends(op, "actual_seq_lengths", actual_seq_lengths, q)
        q, count, actual_seq_lengths = q[:, :, : ends[-1]], len(ends), None
        if block_table is not None and ends == list(range(1, count + 1)):
            q = q.transpose(0, 2)  # a batch of single queries, which is quicker
        else:
            sight = sight._replace(query_ends=_numbers(ends, q))
        if block_table is None:
            key_ends = _ends(op, "actual_seq_lengths_kv", actual_seq_lengths_kv, k)
            sight, actual_seq_lengths_kv = sight._replace(key_ends=_numbers(key_ends, q)), None
    room = k.shape[2]
    if block_table is not None:
        require(actual_seq_lengths_kv, op, "block_table needs actual_seq_lengths_kv")
        require(block_size == room, op, f"block_size is {block_size}, but key has pages of {room}")
        block_table, room = block_table[:count].contiguous(), room * block_table.shape[-1]
    if (mask := sight.mask) is not None:
        sight = sight._replace(mask=_fitted(mask, length, room))
    lengths = (
        _numbers(each * count if len(each) == 1 else each[:count], q) if each else None
        for each in (actual_seq_lengths, actual_seq_lengths_kv)
    )
    cache = Cache(*lengths)._replace(tables=block_table)
    out, totals = attend_to_cache(q, k, v, *sight, *cache, softmax_lse_flag)
    results = [out, totals[..., None]] if softmax_lse_flag else [out]
    if is_packed:
        results = [_up_to(length, x if len(x) == 1 else x.transpose(0, 2)) for x in results]
    totals = (
        _laid_out(results[1], "TND" if is_packed else "BNSD")
        if softmax_lse_flag
        else totals.new_zeros(1)
    )
    return _laid_out(results[0], layouts[-1]), totals


def _fitted(mask: Tensor, queries: int, keys: int) -> Tensor:
    """A mask may have spare rows, and more or fewer columns than there is room for keys."""
    if mask.dim() == 2:
        mask = mask[:, None] if queries == 1 else mask[None]
    mask = (mask[:, None] if mask.dim() == 3 else mask)[:, :, :queries]
    return torch.constant_pad_nd(mask, [0, keys - mask.shape[3]], -math.inf)


_STORING = """(
    Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, Tensor slot_indices
) -> ()"""
_PAGED = """(
    Tensor query, Tensor key_cache, Tensor value_cache, int num_kv_heads, int num_heads,
    float scale_value, Tensor block_table, Tensor context_lens, Tensor(a!) out, *,
    Tensor? workspace=None) -> ()"""


@operator(_STORING, namespace="atb")
@operator(_STORING)
def _npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    ops.store_in_cache(key_cache, key, slot_indices)
    ops.store_in_cache(value_cache, value, slot_indices)


@operator(_PAGED, ignored="workspace", namespace="atb")
@operator(_PAGED, ignored="workspace")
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
) -> None:
    heads = query.shape[1:2], key_cache.shape[2:3]
    message = "num_heads and num_kv_heads must be those of query and key_cache"
    require(heads == ((num_heads,), (num_kv_heads,)), "_npu_paged_attention", message)
    caches, lengths = (key_cache, value_cache), context_lens.to(query.device)
    out.copy_(ops.paged_attention(query, *caches, block_table, lengths, scale_value))
