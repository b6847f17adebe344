"""How ops that Inductor would leave to a library become ones that it generates code for."""

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._inductor import lowering
from torch._inductor.decomposition import select_decomp_table

from tilenpu._adapters.torch.inductor import (
    attention,
    convolutions,
    draws,
    lookups,
    orders,
    pools,
    scatters,
    special,
)
from tilenpu._importers import fx_decompositions as for_linalg
from tilenpu.ops._aten import KERNELS
from tilenpu.ops._checks import CUBE_TYPES

aten = torch.ops.aten
_Rule = Callable[..., Any]
_WITH_EFFECTS = (aten.complex.default, aten.polar.default)
"""torch's rules for these write in place, which no rule may here."""


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    def is_external(op: Any) -> bool:
        rule = lowering.lowerings.get(op)
        is_lowered = rule is not None and not getattr(rule, "_is_fallback_handler", False)
        is_aten = isinstance(op, torch._ops.OpOverload) and op.namespace == "aten"
        return is_aten and not (is_lowered or op in KERNELS or op.is_view or op in _WITH_EFFECTS)

    table = {op: rule for op, rule in decomposition_table.items() if is_external(op)}
    table |= select_decomp_table() | for_linalg.FAST_PATHS | for_linalg.VARIANCES
    return table | {op: _or_else(rule, table.get(op)) for op, rule in _RULES.items()}


def _or_else(rule: _Rule, other: _Rule | None) -> _Rule:
    def either(*args: Any, **kwargs: Any) -> Any:
        result = rule(*args, **kwargs)
        return other(*args, **kwargs) if result is NotImplemented and other else result

    return either


def _product(a: Tensor, b: Tensor) -> Any:
    """Of a type that the cube lacks."""
    if a.dtype in CUBE_TYPES:
        return NotImplemented
    return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2).to(a.dtype)


def _added_product(bias: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    if (product := _product(a, b)) is NotImplemented:
        return NotImplemented
    if not (a.is_floating_point() or a.is_complex()):
        alpha, beta = int(alpha), int(beta)
    return product * alpha + bias * beta if beta else product * alpha


def _added_sum_of_products(bias: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **factors)


def _distances(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, dim=-1)


def _trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: list[int]) -> Tensor:
    """`axes` has those that each operand lacks, and then those to sum over."""
    pairs = zip((a, b, c), axes, strict=False)
    first, second, third = (reduce(torch.unsqueeze, sorted(lacked), x) for x, lacked in pairs)
    return (first * second * third).sum(axes[3]).to(a.dtype)


def _joined_bytes(tensors: list[Tensor], dim: int = 0) -> Any:
    """Inductor leaves those to the CPU's library."""
    dtypes = {each.dtype for each in tensors}
    if len(dtypes) > 1 or not dtypes <= {torch.int8, torch.uint8}:
        return NotImplemented
    return torch.cat([each.to(torch.int16) for each in tensors], dim).to(*dtypes)


def _divide(a: Tensor, b: Any, *, rounding_mode: str | None = None) -> Any:
    """Inductor floors the rounded quotient, which makes 1 // 0.1 ten, and inf // 2 a number."""
    if rounding_mode != "floor" or not torch.result_type(a, b).is_floating_point:
        return NotImplemented
    dtype = torch.result_type(a, b)
    wide = torch.promote_types(dtype, torch.float32)
    a, b = special.as_tensors((a, b), wide)
    rest = a.fmod(b)
    whole = ((a - rest) / b).round() - ((rest != 0) & ((rest < 0) != (b < 0))).to(wide)
    return torch.where(b == 0, a / b, whole.copysign(a / b)).to(dtype)


def _of_no_integers(x: Tensor, *args: Any) -> Any:
    """Eager PyTorch checks the type only if there are elements."""
    return NotImplemented if x.is_floating_point() or x.numel() else torch.empty_like(x)


_RULES: dict[Any, _Rule] = {
    **special.RULES,
    **lookups.RULES,
    **draws.RULES,
    aten.mode.default: orders.mode,
    aten.avg_pool2d.default: partial(pools.average, 2),
    aten.avg_pool3d.default: partial(pools.average, 3),
    aten._adaptive_avg_pool3d.default: pools.adaptive_average,
    aten._cdist_forward.default: _distances,
    aten._trilinear.default: _trilinear,
    aten.topk.default: orders.topk,
    **dict.fromkeys((aten.sort.default, aten.sort.stable), orders.sort),
    aten.kthvalue.default: orders.kthvalue,
    **dict.fromkeys((aten.median.default, aten.median.dim), orders.median),
    **dict.fromkeys((aten.nanmedian.default, aten.nanmedian.dim), orders.nanmedian),
    **for_linalg.EXTREMES,
    **dict.fromkeys((aten.div.Tensor_mode, aten.div.Scalar_mode), _divide),
    aten.floor_divide.default: partial(_divide, rounding_mode="floor"),
    **dict.fromkeys((aten._softmax.default, aten._log_softmax.default), _of_no_integers),
    aten.addbmm.default: _added_sum_of_products,
    aten.cat.default: _joined_bytes,
    aten.convolution.default: convolutions.convolution,
    aten.convolution_backward.default: convolutions.convolution_backward,
    aten.index_add.default: scatters.index_add,
    aten.index_reduce.default: scatters.index_reduce,
    aten._unsafe_masked_index_put_accumulate.default: scatters.masked_accumulate,
    aten.scatter_add.default: scatters.scatter_add,
    aten.scatter_reduce.two: scatters.scatter_reduce,
    **dict.fromkeys((aten.scatter.reduce, aten.scatter.value_reduce), scatters.scatter_with),
    **dict.fromkeys((aten.index_put.default, aten._unsafe_index_put.default), scatters.index_put),
    **dict.fromkeys((aten.mm.default, aten.bmm.default), _product),
    **dict.fromkeys((aten.addmm.default, aten.baddbmm.default), _added_product),
    aten._scaled_dot_product_flash_attention_for_cpu.default: attention.forward,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: attention.backward,
}
