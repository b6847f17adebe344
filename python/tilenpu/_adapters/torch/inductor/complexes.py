"""Ops on complex tensors, for which Inductor generates no code, on their two parts."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

aten, prims = torch.ops.aten, torch.ops.prims
_LONGEST_DIRECT = 128
_LARGEST_PRIME = 8192
"""A transform of a prime length is one product, with a square matrix of that size."""


class Parts(NamedTuple):
    real: Any
    imag: Any

    def map(self, function: Callable[[Tensor], Tensor]) -> "Parts":
        return Parts(function(self.real), function(self.imag))


def parts_of(value: Any) -> Parts:
    if isinstance(value, Tensor):
        return Parts(value, torch.zeros_like(value))
    return Parts(value.real, value.imag)


def _on_both(op: Any, first: Any, *args: Any, **kwargs: Any) -> Parts:
    """For an op that is linear in its first argument."""
    if isinstance(first, Parts):
        return first.map(lambda x: op(x, *args, **kwargs))
    return Parts(*(op(list(xs), *args, **kwargs) for xs in zip(*map(parts_of, first), strict=True)))


def converted(x: Any, dtype: torch.dtype | None = None, **_: Any) -> Any:
    """The caller rounds it."""
    real, imag = parts_of(x)
    if dtype == torch.bool:
        return (real != 0) | (imag != 0)
    return Parts(real, imag) if dtype is None or dtype.is_complex else real


def _product(a: Any, b: Any, times: Callable[[Any, Any], Any] = lambda x, y: x * y) -> Parts:
    if not isinstance(b, Parts | complex):
        return parts_of(a).map(lambda x: times(x, b))
    if not isinstance(a, Parts | complex):
        return parts_of(b).map(lambda y: times(a, y))
    return Parts(
        times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real)
    )


def _quotient(a: Any, b: Any) -> Parts:
    if not isinstance(b, Parts | complex):
        return parts_of(a).map(lambda x: x / b)
    size = _abs(b) if isinstance(b, Parts) else abs(b)
    return _product(parts_of(a), Parts(b.real / size, -b.imag / size)).map(lambda x: x / size)


def _sum(sign: int, a: Any, b: Any, alpha: Any = 1) -> Parts:
    a, b = parts_of(a), _product(parts_of(b), alpha * sign)
    return Parts(a.real + b.real, a.imag + b.imag)


def _abs(z: Parts) -> Tensor:
    return torch.hypot(*z)


def _conjugate(z: Parts) -> Parts:
    return Parts(z.real, -z.imag)


def _polar(size: Tensor, angle: Tensor) -> Parts:
    return Parts(size * angle.cos(), size * angle.sin())


def _padded(z: Parts, widths: Sequence[int], value: complex = 0) -> Parts:
    return Parts(*map(partial(_pad, widths), z, parts_of(value)))


def _pad(widths: Sequence[int], x: Tensor, value: float) -> Any:
    return aten.constant_pad_nd(x, widths, value)


def _roots(rows: int, columns: int, length: int, like: Tensor) -> Parts:
    """The root of unity of that order, to the power of row times column."""
    i, j = (torch.arange(n, dtype=torch.int32, device=like.device) for n in (rows, columns))
    angle = (i[:, None] * j % length).to(like.dtype) * (-2 * math.pi / length)
    return Parts(angle.cos(), angle.sin())


def _transform_rows(z: Any) -> Parts:
    """A long one is two short ones, as Cooley and Tukey showed."""
    like = parts_of(z).real
    length = like.shape[-1]
    short = next(k for k in range(math.isqrt(length), 0, -1) if length % k == 0)
    if length <= _LONGEST_DIRECT or short == 1:
        if length > _LARGEST_PRIME:
            raise NotImplementedError(f"its length has the large prime factor {length}")
        return _product(z, _roots(length, length, length, like), torch.matmul)
    z = _transform_rows(tree_map(lambda x: x.unflatten(-1, (-1, short)).mT, z))
    z = _product(z, _roots(short, length // short, length, like))
    return _transform_rows(z.map(lambda x: x.mT)).map(lambda x: x.mT.flatten(-2))


def _transform(z: Any, axes: Sequence[int], normalization: int, forward: bool) -> Parts:
    count = math.prod(parts_of(z).real.shape[axis] for axis in axes)
    z = z if forward else _conjugate(z)
    for axis in axes:
        z = _transform_rows(tree_map(partial(torch.movedim, source=axis, destination=-1), z))
        z = z.map(partial(torch.movedim, source=-1, destination=axis))
    return _product(z if forward else _conjugate(z), count ** (-normalization / 2))


def _from_real(x: Tensor, axes: Sequence[int], normalization: int, onesided: bool) -> Parts:
    z, length = _transform(x, axes, normalization, True), x.shape[axes[-1]]
    return z.map(lambda part: part.narrow(axes[-1], 0, length // 2 + 1)) if onesided else z


def _to_real(z: Parts, axes: Sequence[int], normalization: int, length: int) -> Any:
    """Each element that has a mirror image counts twice, in its place."""
    *others, last = axes
    z = _transform(z, others, normalization, False).map(lambda x: x.movedim(last, -1))
    k = torch.arange(length // 2 + 1, device=z.real.device)
    z = z.map(lambda x: x[..., : len(k)] * torch.where(2 * k % length == 0, 1, 2))
    z = _padded(z, [0, length - len(k)])
    return _transform(z, [-1], normalization, False).real.movedim(-1, last)


_LINEAR = (
    *(aten.clone.default, aten.cat.default, aten.flip.default, prims.rev.default),
    *(aten.index.Tensor, aten.index_select.default, aten.gather.default, aten.roll.default),
    *(aten.repeat.default, aten.neg.default, aten.sum.default, aten.sum.dim_IntList),
    *(aten.mean.default, aten.mean.dim, aten.cumsum.default),
)

RULES: dict[Any, Callable[..., Any]] = {
    **{op: partial(_on_both, op) for op in _LINEAR},
    **dict.fromkeys((prims.convert_element_type.default, aten._to_copy.default), converted),
    **dict.fromkeys((aten._conj_physical.default, prims.conj_physical.default), _conjugate),
    **dict.fromkeys((aten.mul.Tensor, aten.mul.Scalar), _product),
    **dict.fromkeys((aten.div.Tensor, aten.div.Scalar), _quotient),
    **dict.fromkeys((aten.mm.default, aten.bmm.default), partial(_product, times=torch.matmul)),
    aten.add.Tensor: partial(_sum, 1),
    aten.sub.Tensor: partial(_sum, -1),
    aten.complex.default: Parts,
    aten.polar.default: _polar,
    aten.abs.default: _abs,
    aten.angle.default: lambda z: torch.atan2(z.imag, z.real),
    aten.exp.default: lambda z: _polar(z.real.exp(), z.imag),
    aten.constant_pad_nd.default: _padded,
    aten._fft_c2c.default: _transform,
    aten._fft_r2c.default: _from_real,
    aten._fft_c2r.default: _to_real,
}
OF_REALS = (aten.complex.default, aten.polar.default, aten._fft_r2c.default)
"""Their operands are real."""
