"""Random ops, from the uniform and the normal numbers that Inductor generates code for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

aten, prims = torch.ops.aten, torch.ops.prims


def _units(like: Tensor, *shape: int) -> Tensor:
    dtype = torch.promote_types(like.dtype, torch.float32)
    return torch.rand(shape, dtype=dtype, device=like.device)


def _bernoulli(x: Tensor, p: Any = None) -> Tensor:
    result: Tensor = torch.rand_like(x, dtype=torch.float32) < (x if p is None else p)
    return result.to(x.dtype)


def _uniform(x: Tensor, low: float = 0, high: float = 1) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    drawn = (_units(x, *x.shape) * (high - low) + low).to(x.dtype)
    return aten.copy(x, torch.where(drawn >= high, low, drawn))


def _normal(shape: list[int], *, mean: Any, std: float, dtype: torch.dtype, **more: Any) -> Any:
    if dtype.is_complex:
        return NotImplemented
    return torch.randn(shape, dtype=dtype, device=more["device"]) * std + mean


def _normal_like(x: Tensor, mean: float = 0, std: float = 1) -> Any:
    return torch.randn_like(x) * std + mean if x.is_floating_point() else NotImplemented


def _multinomial(weights: Tensor, count: int, replacement: bool = False) -> Tensor:
    """Without replacement, a race of exponential clocks."""
    weights = weights.to(torch.promote_types(weights.dtype, torch.float32))
    totals = weights.sum(-1)
    is_valid = (weights.amin(-1) >= 0) & (totals > 0) & totals.isfinite()
    aten._assert_async.msg(is_valid.all(), "probabilities are negative, not finite, or all zero")
    if replacement and count > 1:
        ends = weights.cumsum(-1)
        points = (1 - _units(weights, *weights.shape[:-1], count)) * ends[..., -1:]
        return torch.searchsorted(ends.contiguous(), points)
    speeds = weights / (-(-_units(weights, *weights.shape)).log1p()).clamp(min=1e-10)
    return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices


def _with_our_generator(rule: Any, *args: Any, generator: object = None, **kwargs: Any) -> Any:
    return rule(*args, **kwargs) if generator is None else NotImplemented


_RULES: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((aten.bernoulli.default, aten.bernoulli.p, aten.bernoulli.Tensor), _bernoulli),
    aten.uniform.default: _uniform,
    aten.normal_functional.default: _normal_like,
    prims.normal.default: _normal,
    aten.multinomial.default: _multinomial,
}
RULES = {op: partial(_with_our_generator, rule) for op, rule in _RULES.items()}
