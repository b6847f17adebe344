"""Updates of elements that an index chooses, of any type and in their order."""

import torch
from torch import Tensor

from tilenpu.ops._kernels import scatter as kernels
from tilenpu.ops._launch import launch


@torch.library.custom_op("tilenpu::combine_at", mutates_args=())
def combine_at(x: Tensor, places: Tensor, values: Tensor, how: str) -> Tensor:
    """For flat tensors. `how` is "assign", "sum", "prod", "amax" or "amin"."""
    out = torch.empty_like(x)
    launch(kernels.combine_at, (1,), x, places, values, out, len(x), len(places), HOW=how)
    return out


@combine_at.register_fake
def _(x: Tensor, places: Tensor, values: Tensor, how: str) -> Tensor:
    return torch.empty_like(x)
