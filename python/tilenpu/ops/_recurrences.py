"""Elementwise functions that loop for as long as the data says."""

import torch
from torch import Tensor
from triton import cdiv

from tilenpu.ops._kernels import recurrences as kernels
from tilenpu.ops._launch import launch

_BLOCK = 512


@torch.library.custom_op("tilenpu::recur", mutates_args=())
def recur(x: Tensor, y: Tensor, what: str) -> Tensor:
    """For flat tensors. `what` is "gcd", "pow", or a family of polynomials with `y` as degree."""
    out = torch.empty_like(x)
    launch(kernels.recur, (cdiv(len(x), _BLOCK),), x, y, out, len(x), WHAT=what, BLOCK=_BLOCK)
    return out


@recur.register_fake
def _(x: Tensor, y: Tensor, what: str) -> Tensor:
    return torch.empty_like(x)
