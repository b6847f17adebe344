"""A cache of keys and values in pages, [page, position, head, feature], for decoding."""

from typing import Any

import torch
from torch import Tensor

from tilenpu.ops._attention import Cache, Sight, attend, empty_results
from tilenpu.ops._checks import INDEX_TYPES, require, require_type
from tilenpu.ops._routing import scatter_rows


@torch.library.custom_op("tilenpu::store_in_cache", mutates_args=["cache"])
def store_in_cache(cache: Tensor, rows: Tensor, slots: Tensor) -> None:
    """Puts each token's heads at its slot, counted through all pages. Skips negative slots."""
    _check_rows(cache, rows, slots)
    scatter_rows(rows.flatten(1), slots[:, None], None, cache.flatten(0, 1))


@store_in_cache.register_fake
def _check_rows(cache: Tensor, rows: Tensor, slots: Tensor) -> None:
    op = "store_in_cache"
    require_type(op, [cache.dtype], rows=rows)
    require_type(op, INDEX_TYPES, slots=slots)
    require(
        cache.dim() == 4 and cache.is_contiguous(), op, "cache must be contiguous, with four axes"
    )
    expected = [*slots.shape, *cache.shape[2:]]
    require(
        slots.dim() == 1 and list(rows.shape) == expected,
        op,
        f"rows must have the shape {expected}",
    )


def paged_attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    tables: Tensor,
    lengths: Tensor,
    scale: float | None = None,
) -> Tensor:
    """`query` is [request, head, feature]. Each request has a row of pages in `tables`."""
    fits = query.dim() == 3 and keys.dim() == values.dim() == 4
    require(fits, "paged_attention", "query must have three axes, and keys and values four")
    heads = query[:, :, None], keys.transpose(1, 2), values.transpose(1, 2)
    cache = Cache(None, lengths.contiguous(), tables.contiguous())
    return attend_to_cache(*heads, *Sight(scale=scale), *cache, False)[0][:, :, 0]


@torch.library.custom_op("tilenpu::paged_attention", mutates_args=())
def attend_to_cache(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: str | None,
    scale: float | None,
    query_ends: Tensor | None,
    key_ends: Tensor | None,
    before: int | None,
    after: int,
    query_lengths: Tensor | None,
    key_lengths: Tensor | None,
    tables: Tensor | None,
    with_totals: bool,
) -> tuple[Tensor, Tensor]:
    """Attention with a `Sight` and a `Cache`, and no gradient. Spare queries give zeros."""
    sight = Sight(mask, causal, scale, query_ends, key_ends, before, after)
    cache = Cache(query_lengths, key_lengths, tables)
    out, totals = _results(query, key, value, *sight, *cache, with_totals)
    rows = (totals, torch.empty_like(totals)) if with_totals else (None, None)
    attend(query, key, value, sight, cache, out, *rows)
    return out, totals


@attend_to_cache.register_fake
def _results(query: Tensor, key: Tensor, value: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    sight, cache = Sight(*others[:7]), Cache(*others[7:-1])
    out, totals, _ = empty_results("paged_attention", query, key, value, sight, cache)
    return out, totals if others[-1] else totals.new_empty(0)
