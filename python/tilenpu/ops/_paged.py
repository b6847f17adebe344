"""A cache of keys and values in pages, [page, position, head, feature], for decoding."""

import torch
from torch import Tensor
from triton import next_power_of_2

from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_type
from tilenpu.ops._kernels import attention, routing
from tilenpu.ops._launch import launch
from tilenpu.ops._routing import move_rows


@torch.library.custom_op("tilenpu::store_in_cache", mutates_args=["cache"])
def store_in_cache(cache: Tensor, rows: Tensor, slots: Tensor) -> None:
    """Puts each token's heads at its slot, counted through all pages. Skips negative slots."""
    _check_rows(cache, rows, slots)
    move_rows(routing.scatter_rows, rows.flatten(1), slots[:, None], None, cache.flatten(0, 1))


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


@torch.library.custom_op("tilenpu::paged_attention", mutates_args=())
def paged_attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    tables: Tensor,
    lengths: Tensor,
    scale: float | None = None,
) -> Tensor:
    """`query` is [request, head, feature]. Each request has a row of pages in `tables`."""
    out, (page, heads, features) = _result(query, keys, values, tables, lengths), keys.shape[1:]
    group, scale = query.shape[1] // heads, features**-0.5 if scale is None else scale
    launch(
        attention.paged,
        (len(query), heads),
        *(query.contiguous(), keys, values, tables.contiguous(), lengths.contiguous(), out),
        *(tables.shape[1], scale, heads, group, page, features),
        *(max(next_power_of_2(size), 16) for size in (features, group)),
        TN=128 if features * query.itemsize <= 256 else 64,
    )
    return out


@paged_attention.register_fake
def _result(
    query: Tensor, keys: Tensor, values: Tensor, tables: Tensor, lengths: Tensor, *_: object
) -> Tensor:
    op = "paged_attention"
    require_type(op, CUBE_TYPES, query=query, keys=keys, values=values)
    require_type(op, INDEX_TYPES, tables=tables)
    require_type(op, INDEX_TYPES, lengths=lengths)
    alike = keys.dim() == 4 and keys.shape == values.shape
    require(
        alike and keys.is_contiguous() and values.is_contiguous(),
        op,
        "the caches must be alike, and contiguous",
    )
    fits = (
        query.dim() == 3 and query.shape[2] == keys.shape[3] and query.shape[1] % keys.shape[2] == 0
    )
    require(fits, op, f"query {list(query.shape)} does not go with a cache {list(keys.shape)}")
    fits = tables.dim() == 2 and tables.shape[:1] == lengths.shape == query.shape[:1]
    require(fits, op, "tables must have a row, and lengths a number, for each request")
    return query.new_empty(query.shape)
