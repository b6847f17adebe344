"""The ATen ops that Inductor generates no code for, and that the library has kernels for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilenpu.ops._checks import CUBE_TYPES
from tilenpu.ops._grouped import grouped_along_k, grouped_matmul
from tilenpu.ops._products import multiply_into

aten = torch.ops.aten


def _product(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Any:
    return _added_product(None, a, b, out=out)


def _added_product(
    bias: Tensor | None, a: Tensor, b: Tensor, *, out: Tensor | None = None, **factors: Any
) -> Any:
    if a.dtype not in CUBE_TYPES:
        return NotImplemented
    out = a.new_empty(*a.shape[:-1], b.shape[-1]) if out is None else out
    return multiply_into(out, a, b, bias, **factors)


def _grouped_product(
    a: Tensor, b: Tensor, offs: Tensor | None = None, bias: None = None, out_dtype: Any = None
) -> Any:
    has_padded_rows = b.shape[-1] * b.itemsize % 16
    if a.dtype not in CUBE_TYPES or out_dtype not in (None, a.dtype) or has_padded_rows:
        return NotImplemented
    if a.dim() == b.dim() == 3:
        return _product(a, b)
    if a.dim() == 3 or bias is not None:
        return NotImplemented
    return grouped_matmul(a, b, offs) if b.dim() == 3 else grouped_along_k(a, b, offs)


def _gradients_of_experts(a: Tensor, b: Tensor, ends: Tensor, gradient: Tensor) -> Any:
    """Each is laid out like its tensor."""
    is_transposed = b.stride(1) == 1 < b.stride(2)
    of_b = grouped_along_k(*((gradient.mT, a) if is_transposed else (a.mT, gradient)), ends)
    return grouped_matmul(gradient, b.mT, ends), of_b.mT if is_transposed else of_b


OF_OTHER_LIBRARIES: dict[str, Callable[..., Any]] = {
    "transformers::grouped_mm_fallback": grouped_matmul,
    "transformers::grouped_mm_fallback_backward": _gradients_of_experts,
}
"""By name, since they may not be installed. Their own code would multiply on the host."""

KERNELS: dict[Any, Callable[..., Any]] = {
    op: kernel
    for kernel, ops in (
        (_product, (aten.mm.default, aten.mm.out, aten.bmm.default, aten.bmm.out)),
        (_added_product, (aten.addmm.default, aten.addmm.out)),
        (_added_product, (aten.baddbmm.default, aten.baddbmm.out)),
        (_grouped_product, (aten._grouped_mm.default,)),
    )
    for op in ops
}
"""Each takes its op's arguments and gives its results, with the strides that they have on a CPU.

It returns NotImplemented, having done nothing, for arguments that it has no kernel for.
"""
