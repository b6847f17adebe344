"""Average pools, which Inductor unrolls for small windows only."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_Sizes = Sequence[int]
_LARGEST_UNROLLED = 25


def _sums(x: Tensor, axis: int, starts: Tensor, ends: Tensor, longest: int) -> Tensor:
    """Of the elements from each start up to its end, as far as they exist."""
    places = starts[:, None] + torch.arange(longest, device=x.device)
    inside = (places >= 0) & (places < ends[:, None]) & (places < x.shape[axis])
    windows = x.movedim(axis, -1)[..., places.clamp(0, x.shape[axis] - 1)]
    return torch.where(inside, windows, 0).sum(-1).movedim(-1, axis)


def _divided(total: Tensor, divisor: Any, like: Tensor) -> Tensor:
    rounding = None if like.is_floating_point() else "trunc"
    return torch.div(total, divisor, rounding_mode=rounding).to(like.dtype).contiguous()


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x


def average(
    axes: int,
    x: Tensor,
    window: _Sizes,
    stride: _Sizes = (),
    padding: _Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    window, stride, padding = (
        list(v) * (axes // len(v)) for v in (window, stride or window, padding)
    )
    if math.prod(window) <= _LARGEST_UNROLLED:
        return NotImplemented
    total, divisor = _widened(x), x.new_ones((), dtype=torch.int32)
    for axis, size, step, pad in zip(range(-axes, 0), window, stride, padding, strict=True):
        length = x.shape[axis]
        count = (length + 2 * pad - size + (step - 1) * ceil_mode) // step + 1
        if (count - 1) * step >= length + pad:
            count -= 1
        starts = torch.arange(count, device=x.device) * step - pad
        total, margin = _sums(total, axis, starts, starts + size, size), pad * count_include_pad
        sizes = (starts + size).clamp(max=length + margin) - starts.clamp(min=-margin)
        divisor = divisor[..., None] * sizes
    return _divided(total, divisor_override or divisor, x)


def adaptive_average(x: Tensor, counts: _Sizes) -> Tensor:
    total, divisor = _widened(x), x.new_ones((), dtype=torch.int32)
    for axis, count in enumerate(counts, start=-len(counts)):
        length, numbers = x.shape[axis], torch.arange(count, device=x.device)
        starts, ends = numbers * length // count, ((numbers + 1) * length + count - 1) // count
        total = _sums(total, axis, starts, ends, (length + count - 1) // count + 1)
        divisor = divisor[..., None] * (ends - starts)
    return _divided(total, divisor, x)
