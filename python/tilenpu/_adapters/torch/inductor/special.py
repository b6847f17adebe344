"""Special functions, from series and from integrals that the trapezoidal rule converges fast on.

The terms or the nodes lie along a new last axis, so each function is one fused reduction.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, where

from tilenpu.ops._recurrences import recur

aten = torch.ops.aten
_Function = Callable[..., Tensor]
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
"""B2, B4 and so on."""
_SHIFT = 10
"""An argument is raised by this much, to where an asymptotic series is exact."""


def _steps(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device).to(like.dtype)


def _nodes(x: Tensor, count: int) -> Tensor:
    """The midpoints of equal parts of [0, 1]. f64 gets more."""
    count *= 4 if x.dtype == torch.float64 else 1
    return (_steps(count, x) + 0.5) / count


def _digits(x: Tensor) -> float:
    """exp of minus this is below the rounding error."""
    return 1 - math.log(torch.finfo(x.dtype).eps)


def _bernoulli(x: Tensor) -> list[tuple[int, float]]:
    return list(enumerate(_BERNOULLI, 1))[: None if x.dtype == torch.float64 else 3]


def _series(z: Tensor, divisor: Callable[[int], float], terms: int = 12) -> Tensor:
    """Begins with 1. Term k is the one before it, times z, over the divisor of k."""
    total = torch.ones_like(z)
    for k in range(terms, 0, -1):
        total = 1 + total * z * (1 / divisor(k))
    return total


def _laplace(scale: Tensor, order: float, factor: _Function) -> Tensor:
    """The mean of factor(u / scale) under the gamma distribution of shape order + 1/2."""
    low = scale.clamp(max=1).log()[..., None] - 2 * _digits(scale)
    length, nodes = math.log(_digits(scale) + 6) - low, _nodes(scale, 128)
    u = (low + length * nodes).exp()
    terms = ((order + 0.5) * (low + length * nodes) - u).exp() * factor(u / scale[..., None])
    return terms.mean(-1) * length[..., 0] / math.gamma(order + 0.5)


def _scaled_k(order: float, x: Tensor) -> Tensor:
    mean = _laplace(2 * x, order, lambda t: (1 + t) ** (order - 0.5))
    return where(x == 0, math.inf, mean * (math.pi / 2 / x).sqrt())


def _k(order: float, x: Tensor) -> Tensor:
    return _scaled_k(order, x) * (-x).exp()


def _hankel(order: float, x: Tensor) -> tuple[Tensor, Tensor]:
    """J and Y, for positive x. Near 0, J is lost in the error of Y."""

    def part(wave: _Function, t: Tensor) -> Tensor:
        size = torch.hypot(t, torch.ones_like(t)) ** (order - 0.5)
        return size * wave((order - 0.5) * t.atan() - (order / 2 + 0.25) * math.pi)

    p, q = (_laplace(2 * x, order, partial(part, wave)) for wave in (torch.cos, torch.sin))
    size = (2 / math.pi / x).sqrt()
    return size * (p * x.cos() - q * x.sin()), size * (p * x.sin() + q * x.cos())


def _j(order: int, x: Tensor) -> Tensor:
    near = _series(x * x / -4, lambda k: k * (k + order)) * (x / 2) ** order
    return where(x.abs() < 2, near, _hankel(order, x.abs())[0] * x.sign() ** order)


def _y(order: int, x: Tensor) -> Tensor:
    return where(x == 0, -math.inf, _hankel(order, x)[1])


def _scaled_i(order: int, x: Tensor) -> Tensor:
    size = x.abs()[..., None]
    end = ((4 * _digits(x)) / size).sqrt().clamp(max=math.pi)
    angle = end * _nodes(x, 32)
    terms = (-2 * size * (angle / 2).sin() ** 2).exp() * (size * angle.sin() ** 2) ** order
    return where(x.isinf(), 0, terms.mean(-1) * end[..., 0] / math.pi * x.sign() ** order)


def _i(order: int, x: Tensor) -> Tensor:
    return _scaled_i(order, x) * x.abs().exp()


def _airy(x: Tensor) -> Tensor:
    root, cube = x.abs().sqrt(), x * x * x
    phase = x.abs() * root * (2 / 3)
    even, odd = (_series(cube, lambda k, s=s: 3 * k * (3 * k + s), 8) for s in (-1, 1))  # type: ignore[misc]
    near = even / (3 ** (2 / 3) * math.gamma(2 / 3)) - x * odd / (3 ** (1 / 3) * math.gamma(1 / 3))
    j, y = _hankel(1 / 3, phase)
    far = where(x > 0, _k(1 / 3, phase) / (math.pi * math.sqrt(3)), (j - y / math.sqrt(3)) / 2)
    return where(x.abs() < 1, near, far * root)


def _erfcx(x: Tensor) -> Tensor:
    far = _laplace(x * x, 0, lambda t: 1 / (1 + t)) / (x * math.sqrt(math.pi))
    return where(x < 1, (x * x).exp() * x.erfc(), far)


def _ndtri(p: Tensor) -> Tensor:
    """In the tails, by Newton's method on the logarithm."""
    log_tail = (2 * torch.minimum(p, 1 - p)).log()
    z = (-log_tail - (-math.pi * log_tail).log() / 2).sqrt()
    for _ in range(3):
        scaled = _erfcx(z)
        z = z + (scaled.log() - z * z - log_tail) * scaled * (math.sqrt(math.pi) / 2)
    z = where(log_tail == -math.inf, math.inf, z) * (p - 0.5).sign()
    return where((p - 0.5).abs() < 0.45, (2 * p - 1).erfinv(), z) * math.sqrt(2)


def _digamma(x: Tensor) -> Tensor:
    positive = where(x < 0, 1 - x, x)
    far = positive + _SHIFT
    series = sum(b / (2 * k) * far ** (-2 * k) for k, b in _bernoulli(x))
    result = (
        far.log() - 0.5 / far - series - (1 / (positive[..., None] + _steps(_SHIFT, x))).sum(-1)
    )
    turn = x - x.round()
    reflected = where(turn == 0, math.nan, result - math.pi / (math.pi * turn).tan())
    return where(x < 0, reflected, where(x == 0, -1 / x, result))


def _positive_zeta(s: Tensor, q: Tensor) -> Tensor:
    """By the formula of Euler and Maclaurin."""
    far = q + _SHIFT
    tail, factor, inverse_square = far / (s - 1) + 0.5, s / far, far**-2
    for k, bernoulli in _bernoulli(q):
        tail = tail + factor * (bernoulli / math.factorial(2 * k))
        factor = factor * ((s + (2 * k - 1)) * (s + 2 * k) * inverse_square)
    last = far**-s
    head = ((q[..., None] + _steps(_SHIFT, q)) ** -s[..., None]).sum(-1)
    return head + where(last == 0, 0, last * tail)


def _zeta(s: Tensor, q: Tensor) -> Tensor:
    s, q = torch.broadcast_tensors(s, q)
    starts = torch.stack([where(q > 0, q, q - q.floor()), q.ceil() - q, 1 - q])
    above, below, beyond = _positive_zeta(s, starts)
    crossing = where(s == s.floor(), above + (1 - 2 * (s % 2)) * (below - beyond), math.nan)
    result = where(q <= 0, where(q == q.floor(), math.inf, crossing), above)
    return where(s == 1, math.inf, where(s < 1, math.nan, result))


def _polygamma(n: int, x: Tensor) -> Tensor:
    if n == 0:
        return _digamma(x)
    return _zeta(torch.full_like(x, n + 1), x) * float((-1) ** (n + 1) * math.factorial(n))


def _incomplete_gamma(is_upper: bool, a: Tensor, x: Tensor) -> Tensor:
    """Integrates the smaller side. The exponent cancels, so this takes f64."""
    dtype = a.dtype
    a, x = torch.broadcast_tensors(a.double(), x.double())
    side = where(x < a + 1, -1.0, 1.0).double()
    width = 1 / ((x - a).abs() + x.sqrt())
    low, high = width.clamp(max=1).log() - 36, torch.maximum(80 * width, where(side < 0, 80 / a, 0))
    length = high.log() - low
    t = (low[..., None] + length[..., None] * _nodes(a, 128)).exp()
    signed, start = side[..., None] * t, a * x.log() - x - a.lgamma()
    exponent = start[..., None] + a[..., None] * signed - x[..., None] * signed.expm1()
    part = where(
        (x == 0) | x.isinf() | (a == 0) | a.isinf(), 0, (t * exponent.exp()).mean(-1) * length
    )
    result = where(((side > 0) | (a == 0) | x.isinf()) == is_upper, part, 1 - part)
    is_undefined = ~((a >= 0) & (x >= 0)) | ((a == x) & ((a == 0) | a.isinf()))
    return where(is_undefined, math.nan, result).to(dtype)


def _recurrence(what: str, x: Tensor, y: Tensor) -> Tensor:
    x, y = torch.broadcast_tensors(x, y)
    result: Tensor = recur(x.contiguous().view(-1), y.contiguous().view(-1), what)
    return result.view(x.shape)


def _polynomial(family: str, is_shifted: bool, x: Tensor, degree: Tensor) -> Tensor:
    degree = where(degree.isfinite(), degree, -1).clamp(-1, 2**30).int()
    return _recurrence(family, 2 * x - 1 if is_shifted else x, degree)


def as_tensors(args: tuple[Any, ...], dtype: torch.dtype) -> list[Tensor]:
    like = next(x for x in args if isinstance(x, Tensor))
    return [x.to(dtype) if torch.is_tensor(x) else like.new_full((), x, dtype=dtype) for x in args]


def _common_type(args: tuple[Any, ...]) -> Any:
    return torch.result_type(*args) if len(args) > 1 else args[0].dtype


def _on_floats(function: _Function, *args: Any) -> Any:
    if (dtype := _common_type(args)).is_complex:
        return NotImplemented
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return function(*as_tensors(args, torch.promote_types(dtype, torch.float32))).to(dtype)


def _on_integers(what: str, *args: Any) -> Any:
    dtype = _common_type(args)
    is_unrolled = not torch.is_tensor(args[1]) and not (isinstance(args[1], int) and args[1] >= 32)
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool or is_unrolled:
        return NotImplemented
    wide = torch.int64 if dtype.itemsize >= 4 else torch.int32
    return _recurrence(what, *(x.to(wide) for x in as_tensors(args, dtype))).to(dtype)


_FUNCTIONS: dict[str, _Function] = {
    "digamma": _digamma,
    "igamma": partial(_incomplete_gamma, False),
    "igammac": partial(_incomplete_gamma, True),
    "special_airy_ai": _airy,
    "special_erfcx": _erfcx,
    "special_ndtri": _ndtri,
    "special_zeta": _zeta,
    "special_spherical_bessel_j0": lambda x: where(x == 0, 1, where(x.isinf(), 0, x.sin() / x)),
    "special_i1": partial(_i, 1),
    **{
        f"special_{name.format(order)}": partial(function, order)
        for name, function in {
            "bessel_j{}": _j,
            "bessel_y{}": _y,
            "i{}e": _scaled_i,
            "modified_bessel_i{}": _i,
            "modified_bessel_k{}": _k,
            "scaled_modified_bessel_k{}": _scaled_k,
        }.items()
        for order in (0, 1)
    },
    **{
        f"special_{'shifted_' * shifted}chebyshev_polynomial_{kind}": partial(
            _polynomial, kind, shifted
        )
        for kind in "tuvw"
        for shifted in (False, True)
    },
    "special_hermite_polynomial_h": partial(_polynomial, "hermite_h", False),
    "special_hermite_polynomial_he": partial(_polynomial, "hermite_he", False),
    "special_laguerre_polynomial_l": partial(_polynomial, "laguerre", False),
    "special_legendre_polynomial_p": partial(_polynomial, "legendre", False),
}

RULES: dict[Any, Callable[..., Any]] = {
    **{
        op: partial(_on_floats, function)
        for name, function in _FUNCTIONS.items()
        for op in getattr(aten, name).op_overloads()
        if not op._schema.is_mutable
    },
    aten.polygamma.default: lambda n, x: _on_floats(partial(_polygamma, n), x),
    **dict.fromkeys((aten.gcd.default, torch.ops.prims.gcd.default), partial(_on_integers, "gcd")),
    **dict.fromkeys(
        (aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar, aten.pow.Scalar),
        partial(_on_integers, "pow"),
    ),
}
