"""Sorts, and the ops that pick elements by their rank. NaN is the greatest number."""

from typing import Any

import torch
from torch import Tensor

from tilenpu.ops._orders import first_in_order

_Picked = tuple[Tensor, Tensor]


def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if x.dim() == 0:
        return x.clone(), torch.zeros_like(x, dtype=torch.int64)
    picked = first_in_order(x.movedim(dim, -1).contiguous(), k, largest)
    return tuple(each.movedim(-1, dim).contiguous() for each in picked)


def sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    picked = topk(x, x.shape[dim] if x.dim() else 1, dim, descending)
    like = (torch.empty_like(x, dtype=each.dtype) for each in picked)
    return tuple(map(torch.ops.aten.copy, like, picked))


def _of_rank(x: Tensor, rank: Tensor, dim: int, keepdim: bool) -> _Picked:
    values, places = (each.gather(dim, rank) for each in sort(x, dim))
    return (values, places) if keepdim else (values.squeeze(dim), places.squeeze(dim))


def _count(flags: Tensor, dim: int) -> Tensor:
    return flags.sum(dim, keepdim=True)


def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> _Picked:
    return _of_rank(x, torch.full_like(_count(x == x, dim), k - 1), dim, keepdim)


def nanmedian(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return nanmedian(x.flatten(), 0)[0] if x.numel() else NotImplemented
    return _of_rank(x, (_count(x == x, dim) - 1).clamp(min=0) // 2, dim, keepdim)


def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return median(x.flatten(), 0)[0] if x.numel() else NotImplemented
    numbers, length = _count(x == x, dim), x.shape[dim] if x.dim() else 1
    return _of_rank(x, torch.where(numbers < length, numbers, (length - 1) // 2), dim, keepdim)


def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the commonest values, at the last of its places."""
    if x.numel() == 0:
        return NotImplemented
    if x.dim() == 0:
        return topk(x, 1)
    ordered = x.movedim(dim, -1).sort().values
    at = torch.arange(x.shape[dim], dtype=torch.int32, device=x.device)
    starts = torch.where(ordered != ordered.roll(1, -1), at, 0).cummax(-1).values
    last = (at - starts).argmax(-1, keepdim=True)
    return _of_rank(x, last.movedim(-1, dim), dim, keepdim)
