"""Ops that look elements up, or count them, at places that they compute."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, where

aten = torch.ops.aten
_SUM, _MEAN, _MAX = range(3)
_BILINEAR, _NEAREST = range(2)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _position(unit: Tensor, size: int, padding: int, aligned: bool) -> Tensor:
    """Along an axis, of a coordinate between -1 and 1."""
    start, span = (0, size - 1) if aligned else (-0.5, size)
    if padding == _REFLECTION:
        unit = 1 - ((unit + 1) % 4 - 2).abs()
    position = (unit + 1) / 2 * span + start
    return position if padding == _ZEROS else position.clamp(0, size - 1)


def _sample_volume(x: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool) -> Tensor:
    """The corners lie along a new last axis, with a bit of their number for each axis of `x`."""
    corners = torch.arange(1 if mode == _NEAREST else 8, dtype=torch.int32, device=x.device)
    at, weight, inside = corners * 0, _widened(x.new_ones(())), corners >= 0
    for axis, size in enumerate(x.shape[2:]):
        position = _position(_widened(grid[:, None, ..., 2 - axis, None]), size, padding, aligned)
        place = position.round() if mode == _NEAREST else position.floor() + (corners >> axis & 1)
        weight = weight if mode == _NEAREST else weight * (1 - (position - place).abs())
        inside = inside & (place >= 0) & (place < size)
        at = at * size + where(inside, place, 0).int()
    batch, channel = (torch.arange(n, device=x.device).view(-1, 1, 1, 1, 1) for n in x.shape[:2])
    values = aten._unsafe_index(x.flatten(2), [batch[:, None], channel, at])
    return where(inside, _widened(values) * weight, 0).sum(-1).to(x.dtype)


def _embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_by_frequency: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> Any:
    """It does not say where the maxima are, which only a backward pass asks."""
    bags, at = len(offsets) - has_last_offset, torch.arange(len(indices), device=table.device)
    bag_of = torch.searchsorted(offsets.long(), at, right=True) - 1
    # What is in no bag goes to one more.
    target = where((indices == padding) | (bag_of >= bags), bags, bag_of)
    rows = _widened(table.index_select(0, indices))
    rows = rows if weights is None else rows * weights[:, None]
    ones, total = torch.ones_like(at).int(), rows.new_zeros(bags + 1, table.shape[1])
    sizes = ones.new_zeros(bags + 1).index_add(0, target, ones)
    if mode == _MAX:
        total = total.index_reduce(0, target, rows, "amax", include_self=False)
    else:
        total = total.index_add(0, target, rows)
    total = total / sizes.clamp(min=1)[:, None] if mode == _MEAN else total
    others = bag_of, sizes[: len(offsets)], sizes[:bags]
    return total[:bags].to(table.dtype), *(each.to(offsets.dtype) for each in others)


def _embedding_bag_for_training(*args: Any) -> Any:
    return NotImplemented if args[4:5] == (_MAX,) else _embedding_bag(*args)


def _embedding_renorm(table: Tensor, indices: Tensor, most: float, power: float) -> Tensor:
    rows = indices.flatten()
    uses = rows.new_zeros(len(table), dtype=torch.int32)
    uses = uses.index_put((rows,), torch.ones_like(rows).int(), accumulate=True)
    norms = torch.linalg.vector_norm(_widened(table), power, 1, keepdim=True)
    is_long = (uses[:, None] > 0) & (norms > most)
    return where(is_long, table * (most / (norms + 1e-7)), table).to(table.dtype)


def _histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    x = x.flatten()
    low, high = (
        (x.amin(), x.amax()) if min == max and len(x) else (x.new_full((), n) for n in (min, max))
    )
    low, high = where(low == high, low - 1, low), where(low == high, high + 1, high)
    inside = (x >= low) & (x <= high)
    places = where(inside, _rounded(_rounded(_rounded(x - low) * bins) / _rounded(high - low)), 0)
    counts = x.new_zeros(bins, dtype=torch.int32)
    return counts.index_add(0, places.long().clamp(max=bins - 1), inside.int()).to(x.dtype)


def _rounded(x: Tensor) -> Tensor:
    """To its type, which a fused kernel would otherwise do only at its end."""
    if x.itemsize > 2:
        return x
    spare = 16 if x.dtype == torch.bfloat16 else 13
    bits = x.float().view(torch.int32)
    bits = (bits + (bits >> spare & 1) + (2 ** (spare - 1) - 1)) & -(2**spare)
    return bits.view(torch.float32).to(x.dtype)


def _pairwise_distances(x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    result: Tensor = torch.linalg.vector_norm(x[first] - x[second], p, dim=-1)
    return result


RULES: dict[Any, Callable[..., Any]] = {
    aten.grid_sampler_3d.default: _sample_volume,
    aten._embedding_bag_forward_only.default: _embedding_bag,
    aten._embedding_bag.default: _embedding_bag_for_training,
    aten.embedding_renorm.default: _embedding_renorm,
    aten.histc.default: _histc,
    aten._pdist_forward.default: _pairwise_distances,
}
