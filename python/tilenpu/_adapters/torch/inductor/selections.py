"""Ops for which the data decides the size of a result. The host reads that one number."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, where

from tilenpu._adapters.torch.inductor.fused import fused
from tilenpu._importers.fx_decompositions import is_mask

aten = torch.ops.aten
_Tensors = tuple[Tensor, ...]


def _set_first(flags: Tensor) -> _Tensors:
    """The places of the flags that are set and then of the others, and the count of the former."""
    places = torch.arange(len(flags), dtype=torch.int32)
    so_far, count = flags.cumsum(0, dtype=torch.int32), flags.sum(dtype=torch.int32)
    ranks = where(flags, so_far - 1, count + places - so_far)
    return torch.empty_like(places).index_put((ranks,), places).long(), count


def _coordinate(places: Tensor, axes: Tensor, shape: Sequence[int]) -> Tensor:
    found = torch.zeros_like(places)
    for axis, size in enumerate(shape):
        found = where(axes == axis, places // math.prod(shape[axis + 1 :]) % size, found)
    return found


def _nonzero(x: Tensor) -> _Tensors:
    """An axis at a time, in room for all elements, so that one kernel serves every count."""
    places, count = _set_first(x.flatten() != 0)
    at, step = torch.arange(x.numel() * x.dim()), count.clamp(min=1)
    return _coordinate(places[at % step], at // step, x.shape), count


def nonzero(x: Tensor) -> Any:
    if not x.numel():
        return x.new_empty(x.dim(), 0, dtype=torch.int64).T
    flat, count = fused(_nonzero, x)
    return flat.as_strided((int(count), x.dim()), (1, max(int(count), 1)))


def _nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.numel():
        return x.new_full((size, x.dim()), fill_value, dtype=torch.int64)
    (places, count), at = _set_first(x.flatten() != 0), torch.arange(size)[:, None]
    found = _coordinate(places[at.clamp(max=x.numel() - 1)], torch.arange(x.dim()), x.shape)
    return where(at < count, found, fill_value).expand(size, x.dim()).contiguous()


def _selected(x: Tensor, mask: Tensor) -> _Tensors:
    places, count = _set_first(mask.flatten())
    return x.flatten()[places], count


def _masked_select(x: Tensor, mask: Tensor) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    if not x.numel():
        return x.new_empty(0)
    values, count = fused(_selected, x, mask)
    return values[: int(count)]


def _with_masks(op: Any) -> Callable[..., Any]:
    """An op that takes indices, of which a mask stands for the places where it is set."""

    def run(x: Tensor, indices: Sequence[Tensor | None], *args: Any) -> Any:
        if not any(map(is_mask, indices)):
            return NotImplemented
        plain: list[Tensor | None] = []
        for index in indices:
            if index is not None and is_mask(index):
                if not index.dim() or index.shape != x.shape[len(plain) :][: index.dim()]:
                    return NotImplemented
                plain += nonzero(index).unbind(1)
            else:
                plain.append(index)
        return fused(op, x, plain, *args)

    return run


def _order_of_rows(rows: Tensor) -> Tensor:
    """The first column in which two rows differ decides."""
    if rows.shape[1] == 1:
        return rows[:, 0].argsort(stable=True)
    a, b, width = rows[:, None], rows[None], rows.shape[1]
    less, more = (where(test, torch.arange(width), width).amin(-1) for test in (a < b, a > b))
    return (more < less).sum(1).argsort(stable=True)


def _runs(x: Tensor, dim: int | None, is_sorted: bool) -> _Tensors:
    slices = x.flatten() if dim is None else x.movedim(dim, 0)
    rows = slices.reshape(len(slices), -1)
    at = torch.arange(len(rows))
    order = _order_of_rows(rows) if is_sorted else at
    is_first = (rows[order] != rows[order.roll(1)]).any(1) | (at == 0)
    starts, count = _set_first(is_first)
    inverse = torch.empty_like(at).index_put((order,), is_first.cumsum(0) - 1)
    lengths = where(at + 1 < count, starts.roll(-1), len(rows)) - starts
    return slices[order[starts]], inverse.view(x.shape) if dim is None else inverse, lengths, count


def _unique(
    x: Tensor, dim: int | None, is_sorted: bool, has_inverse: bool, has_counts: bool
) -> Any:
    nothing = x.new_empty(0, dtype=torch.int64)
    if not x.numel():
        inverse = torch.empty_like(x, dtype=torch.int64) if has_inverse else nothing
        return (x.new_empty(0), inverse, nothing) if dim is None else NotImplemented
    values, inverse, lengths, count = fused(_runs, x, dim, is_sorted)
    values, lengths = values[: int(count)], lengths[: int(count)]
    if dim is None:
        return values, inverse if has_inverse else nothing, lengths if has_counts else nothing
    return fused(_contiguous, values.movedim(0, dim)), inverse, lengths


def _contiguous(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _counted(x: Tensor, weights: Tensor | None, bins: int) -> Tensor:
    if weights is None:
        return (
            x.new_zeros(bins, dtype=torch.int32)
            .index_add(0, x.long(), x.new_ones(x.shape).int())
            .long()
        )
    weights = weights if weights.dtype == torch.float32 else weights.double()
    return weights.new_zeros(bins).index_add(0, x.long(), weights)


def _bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Any:
    if x.dim() != 1 or x.is_floating_point():
        return NotImplemented
    least, most = map(int, fused(torch.aminmax, x)) if len(x) else (0, -1)
    if least < 0:
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs.")
    return fused(_counted, x, weights if len(x) else None, max(most + 1, minlength))


def _ends(repeats: Tensor) -> _Tensors:
    return repeats.cumsum(0), repeats.min()


def _repeated(ends: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    return torch.searchsorted(ends, torch.arange(size), right=True).to(dtype)


def _repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Any:
    if not repeats.numel():
        return torch.empty_like(repeats)
    ends, least = fused(_ends, repeats)
    if int(least) < 0 or output_size not in (None, int(ends[-1])):
        raise RuntimeError("repeats can not be negative, and must add up to output_size")
    return fused(_repeated, ends, int(ends[-1]), repeats.dtype)


RULES: dict[Any, Callable[..., Any]] = {
    aten.nonzero.default: nonzero,
    aten.nonzero_static.default: lambda *args, **kwargs: fused(_nonzero_static, *args, **kwargs),
    aten.masked_select.default: _masked_select,
    **{op: _with_masks(op) for op in (aten.index.Tensor, aten.index_put_.default)},
    aten.index_put.default: _with_masks(aten.index_put.default),
    aten._unique2.default: lambda x, sorted=True, return_inverse=False, return_counts=False: (
        _unique(x, None, True, return_inverse, return_counts)
    ),
    aten.unique_dim.default: lambda x, dim, *_: _unique(x, dim, True, True, True),
    aten.unique_consecutive.default: lambda x, inverse=False, counts=False, dim=None: _unique(
        x, dim, False, inverse, counts
    ),
    aten.bincount.default: _bincount,
    aten.repeat_interleave.Tensor: _repeat_interleave,
}
