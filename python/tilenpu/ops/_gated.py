"""The gated unit of a language model, for compiled graphs."""

import torch
from torch import Tensor
from triton import cdiv

from tilenpu.ops._kernels import gated as kernels
from tilenpu.ops._launch import launch
from tilenpu.ops._products import strides_of, tiles_for


@torch.library.custom_op("tilenpu::gated_matmul", mutates_args=())
def gated_matmul(a: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    """`silu(a @ gate) * (a @ up)`, for weights with the same shape and strides."""
    out, (m, k), n = _result(a, gate, up), a.shape, gate.shape[1]
    tiles = tiles_for(1, m, [n, n], k, a)
    tiles["TN"] //= 2
    launch(
        kernels.gated_matmul,
        (cdiv(n, tiles["TN"]), cdiv(m, tiles["TM"])),
        *(a, gate, up, out, m, n, k, *strides_of(a[None])[1:], *strides_of(gate[None])[1:]),
        **tiles,
    )
    return out


@gated_matmul.register_fake
def _result(a: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return a.new_empty(a.shape[0], gate.shape[1])
