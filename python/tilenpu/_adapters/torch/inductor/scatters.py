"""The scatters that Inductor has no atomics for, as updates of a flat array."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from tilenpu._importers.fx_decompositions import is_mask
from tilenpu.ops._scatter import combine_at

_HAS_ATOMIC_ADD = (torch.float16, torch.float32, torch.float64, torch.int32)
_NEUTRAL = {"sum": 0, "mean": 0, "prod": 1}


def _places(x: Tensor) -> Tensor:
    return torch.arange(x.numel(), device=x.device).view(x.shape)


def _combined(x: Tensor, places: Tensor, values: Tensor, how: str) -> Tensor:
    flat = (each.contiguous().view(-1) for each in (x, places, values.to(x.dtype)))
    result: Tensor = combine_at(*flat, how).view(x.shape)
    return result


def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    if reduce == "sum" and include_self and x.dtype in _HAS_ATOMIC_ADD:
        return NotImplemented
    if index.numel() == 0:
        return x.clone()
    places = _places(x).gather(dim, index)
    values = source.reshape(index.shape) if not source.dim() or not index.dim() else source
    values = values[tuple(map(slice, index.shape))]
    start = x if include_self else _combined(x, places, values, "assign")
    if not include_self and reduce in _NEUTRAL:
        start = _combined(x, places, torch.full_like(values, _NEUTRAL[reduce]), "assign")
    result = _combined(start, places, values, "sum" if reduce == "mean" else reduce)
    if reduce != "mean":
        return result
    counts = torch.full_like(x, int(include_self), dtype=torch.int32)
    counts = _combined(counts, places, torch.ones_like(places), "sum").clamp(min=1)
    rounding = None if x.is_floating_point() else "floor"
    return torch.div(result, counts, rounding_mode=rounding).to(x.dtype)


def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Any:
    return scatter_reduce(x, dim, index, source, "sum")


def scatter_with(x: Tensor, dim: int, index: Tensor, source: Any, *, reduce: str) -> Any:
    values = source if isinstance(source, Tensor) else x.new_full(index.shape, source)
    return x.scatter_reduce(dim, index, values, {"add": "sum", "multiply": "prod"}[reduce])


def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    if x.dim():
        index = index.view(-1, *[1] * (x.dim() - 1 - dim % x.dim())).expand(source.shape)
    return x.scatter_reduce(dim, index.long(), source, reduce, include_self=include_self)


def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Any:
    if x.dtype in _HAS_ATOMIC_ADD:
        return NotImplemented
    return index_reduce(x, dim, index, source if alpha == 1 else source * alpha, "sum")


def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    if not accumulate or any(map(is_mask, indices)) or x.dtype in _HAS_ATOMIC_ADD:
        return NotImplemented
    places = torch.ops.aten.index.Tensor(_places(x), indices)
    values = values.reshape(values.shape[max(values.dim() - places.dim(), 0) :])
    return _combined(x, places, values.expand(places.shape), "sum")


def masked_accumulate(x: Tensor, mask: Tensor, indices: Sequence[Tensor], values: Tensor) -> Any:
    if x.dtype in _HAS_ATOMIC_ADD:
        return NotImplemented
    op = torch.ops.aten._unsafe_masked_index_put_accumulate.default
    return decomposition_table[op](x, mask, list(indices), values)
