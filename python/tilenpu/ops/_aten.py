"""The ATen ops that Inductor generates no code for, and that the library has kernels for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilenpu.ops._checks import CUBE_TYPES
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


KERNELS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((aten.mm.default, aten.mm.out, aten.bmm.default, aten.bmm.out), _product),
    **dict.fromkeys((aten.addmm.default, aten.addmm.out), _added_product),
    **dict.fromkeys((aten.baddbmm.default, aten.baddbmm.out), _added_product),
}
"""Each takes its op's arguments and gives its results, with the strides that they have on a CPU.

It returns NotImplemented, having done nothing, for arguments that it has no kernel for.
"""
