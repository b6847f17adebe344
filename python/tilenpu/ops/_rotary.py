"""Rotary embeddings."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu._simulator import current_target
from tilenpu.ops._chains import launch_in_chain, run_chain
from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._kernels import rotary as kernels
from tilenpu.ops._launch import launch

_TILE = 8192


def rotary(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Tensor:
    """Rotates feature i with feature i + half, or with its neighbour. `cos` and `sin` broadcast."""
    return rotate([x], cos, sin, interleaved, False, [], 0.0)[0]


@torch.library.custom_op("tilenpu::rotary", mutates_args=())
def rotate(
    xs: list[Tensor],
    cos: Tensor,
    sin: Tensor,
    interleaved: bool,
    back: bool,
    weights: list[Tensor],
    eps: float,
) -> list[Tensor]:
    """Of one tensor, or of two that differ only in their number of heads.

    With `weights`, each head gets an RMS norm first. That form has no gradient.
    """
    results: list[Tensor] = _results(xs, cos, sin)
    if cos.stride() != sin.stride() or any(each.stride(-1) != 1 for each in (*xs, cos)):
        run_chain()
        xs, cos, sin = [x.contiguous() for x in xs], cos.contiguous(), sin.contiguous()
    *sources, cos, sin = map(_four_axes, (*xs, cos, sin))
    first, last = sources[0], sources[-1]

    def is_like_heads(k: int) -> tuple[Any, ...]:
        return (
            first.shape[k] != last.shape[k],
            cos.shape[k] == 1,
            first.shape[k] > 1,
            -first.stride(k),
        )

    *others, head = sorted(range(3), key=is_like_heads)
    order = [*sorted(others, key=first.size), head, 3]
    is_shared, (outer, length, count, features) = cos.shape[head] == 1, first.permute(order).shape
    columns = next_power_of_2(max(features, 2))
    most = max(_TILE // columns, 1)
    heads = [min(next_power_of_2(x.shape[head] or 1), most) if is_shared else 1 for x in sources]
    positions = 1 if length <= current_target().vector_cores else most // max(*heads, 1)

    loops = is_shared and any(x.shape[head] > n for x, n in zip(sources, heads, strict=True))

    def strides(x: Tensor) -> tuple[int | None, ...]:
        *leading, of_head, _ = x.permute(order).stride()
        return *leading, None if of_head == features else of_head

    has_work = first.numel() or last.numel()
    grid = (outer, cdiv(length, positions), 1 if is_shared else count) if has_work else (0,)
    arguments = (
        *(tuple(sources), outs := tuple(map(_four_axes, results))),
        tuple(x.shape[head] for x in sources),
        *(tuple(map(strides, sources)), tuple(map(strides, outs))),
        *(cos, sin, strides(cos.expand(first.shape)), length, tuple(weights), eps),
        *(features, interleaved, back, loops, positions, tuple(heads), columns),
    )
    launch_in_chain(
        kernels.rotate, grid, arguments, lambda: launch(kernels.rotate, grid, *arguments)
    )
    return results


def _four_axes(x: Tensor) -> Tensor:
    return x[(None,) * (4 - x.dim())]


@rotate.register_fake
def _results(xs: list[Tensor], cos: Tensor, sin: Tensor, *_: Any) -> list[Tensor]:
    for x in xs:
        require_type("rotary", CUBE_TYPES, x=x)
        has_rows = 0 < x.dim() <= 4 and x.shape[-1] % 2 == 0
        require(has_rows, "rotary", "x needs one to four axes, and even rows")
        require_type("rotary", CUBE_TYPES, cos=cos, sin=sin)
        sizes = zip(reversed(cos.shape), reversed(x.shape), strict=False)
        fits = cos.shape == sin.shape and cos.dim() <= x.dim() and cos.shape[-1:] == x.shape[-1:]
        shapes = f"cos {list(cos.shape)} and sin {list(sin.shape)}"
        fits = fits and all(size in (1, full) for size, full in sizes)
        require(fits, "rotary", f"{shapes} do not broadcast to {list(x.shape)}")
    return [torch.empty_like(x) if x.stride(-1) == 1 else x.new_empty(x.shape) for x in xs]


def _keep_angles(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    _, cos, sin, ctx.interleaved, ctx.back, _, _ = inputs
    require(not (cos.requires_grad or sin.requires_grad), "rotary", "cos and sin get no gradient")
    ctx.save_for_backward(cos, sin)


rotate.register_autograd(
    lambda ctx, g: (
        rotate(g, *ctx.saved_tensors, ctx.interleaved, not ctx.back, [], 0.0),
        *[None] * 4,
        [],
        None,
    ),
    setup_context=_keep_angles,
)
