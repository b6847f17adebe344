"""Chooses the next token."""

import torch
from torch import Tensor
from triton import next_power_of_2

from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._kernels import sampling as kernels
from tilenpu.ops._launch import launch
from tilenpu.ops._orders import top_k as _top_k

_BLOCK = 4096


@torch.library.custom_op("tilenpu::sample", mutates_args=())
def sample(
    logits: Tensor,
    uniform: Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
) -> Tensor:
    """A token for each row of a matrix, which its number of `uniform`, from 0 to 1, decides.

    Of the `top_k` likeliest, the fewest that have a share `top_p` of their chance take part.
    A temperature of 0 gives the likeliest.
    """
    out, places = _tokens(logits, uniform, temperature, top_k, top_p), None
    n = 1 if temperature == 0 else min(top_k or logits.shape[1], logits.shape[1])
    if n < logits.shape[1] or top_p < 1:
        logits, places = _top_k(logits.detach(), n)
    launch(
        kernels.draw,
        (len(logits),),
        *(logits.contiguous(), places, uniform.contiguous(), out, n),
        *(1 / (temperature or 1.0), float(top_p) if top_p < 1 else None),
        BLOCK=min(max(next_power_of_2(n), 64), _BLOCK),
    )
    return out


@sample.register_fake
def _tokens(
    logits: Tensor,
    uniform: Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
) -> Tensor:
    op = "sample"
    require_type(op, CUBE_TYPES, logits=logits)
    require_type(op, CUBE_TYPES, uniform=uniform)
    fits = logits.dim() == 2 and logits.shape[1] > 0 and uniform.shape == logits.shape[:1]
    require(
        fits, op, "logits must be a matrix with columns, and uniform have a number for each row"
    )
    require(temperature >= 0, op, f"temperature is {temperature}, but must not be negative")
    require(top_k is None or top_k > 0, op, f"top_k is {top_k}, but must be None or positive")
    require(0 < top_p <= 1, op, f"top_p is {top_p}, but must be above 0 and at most 1")
    return uniform.new_empty(uniform.shape, dtype=torch.int64)
