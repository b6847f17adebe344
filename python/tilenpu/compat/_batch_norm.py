"""The steps of `SyncBatchNorm`, which torch has only for devices. Channels are the second axis."""

from typing import Any

import torch
from torch import Tensor


def install(library: Any) -> None:
    library.impl("batch_norm_stats", _statistics)
    library.impl("batch_norm_gather_stats_with_counts", _joined_statistics)
    library.impl("batch_norm_elemt", _normalised)
    library.impl("batch_norm_backward_reduce", _sums_of_gradients)
    library.impl("batch_norm_backward_elemt", _gradient)


def _statistics(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(x), _other_axes(x), correction=0)
    return mean, (variance + eps).rsqrt()


def _joined_statistics(
    x: Tensor,
    means: Tensor,
    scales: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """From those of each rank, a row each."""
    counts = counts.to(means.dtype)[:, None]
    total = counts.sum()
    mean = (counts * means).sum(0) / total
    squares = (counts * (scales**-2 - eps + (means - mean) ** 2)).sum(0)
    for running, now in ((running_mean, mean), (running_variance, squares / (total - 1))):
        if running is not None:
            running.copy_((1 - momentum) * _wide(running) + momentum * now)
    return mean, (squares / total + eps).rsqrt()


def _normalised(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, scale: Tensor, eps: float
) -> Tensor:
    y = (x - _along(x, mean)) * _along(x, scale if weight is None else scale * weight)
    return (y if bias is None else y + _along(x, bias)).to(x.dtype)


def _sums_of_gradients(
    dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, *wanted: bool
) -> tuple[Tensor, ...]:
    """Two for `_gradient`, and the gradients of the weight and the bias."""
    plain = _wide(dy).sum(_other_axes(x))
    centred = (dy * (x - _along(x, mean))).sum(_other_axes(x))
    dtype = plain.dtype if weight is None else weight.dtype
    return plain, centred, (centred * scale).to(dtype), plain.to(dtype, copy=True)


def _gradient(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    plain: Tensor,
    centred: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _along(x, centred * scale**2 / total)
    dx = dy - _along(x, plain / total) - (x - _along(x, mean)) * slope
    return (dx * _along(x, scale if weight is None else scale * weight)).to(x.dtype)


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _other_axes(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _along(x: Tensor, channels: Tensor) -> Tensor:
    return channels.view(-1, *[1] * (x.dim() - 2))
