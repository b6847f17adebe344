"""Sorting and top-k along the last axis."""

import math
from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu._simulator import current_target
from tilenpu.ops._checks import require
from tilenpu.ops._kernels import orders as kernels
from tilenpu.ops._launch import launch

BLOCK = 2048
"""What a program sorts at once. The chip's instruction would take another round for more."""

_Picked = tuple[Tensor, Tensor]


def sort(x: Tensor, *, descending: bool = False) -> Any:
    """Each row in order, and where its elements were. It is stable, and NaN is greatest."""
    require(x.dim() > 0, "sort", "x must have an axis")
    return first_in_order(x, x.shape[-1], descending)


def top_k(x: Tensor, k: int, *, largest: bool = True) -> Any:
    """The first `k` columns of what `sort` gives."""
    return first_in_order(x, k, largest)


@torch.library.custom_op("tilenpu::first_in_order", mutates_args=())
def first_in_order(x: Tensor, count: int, descending: bool) -> tuple[Tensor, Tensor]:
    results: _Picked = _results(x, count, descending)
    if results[0].numel():
        kind = torch.uint8 if x.dtype == torch.bool else x.dtype
        rows, values = (
            each.view(kind).view(-1, each.shape[-1]) for each in (x.contiguous(), results[0])
        )
        _pick(rows, values, results[1].view(-1, count), descending)
    return results


@first_in_order.register_fake
def _results(x: Tensor, count: int, descending: bool) -> _Picked:
    is_real = not x.is_complex() and not (x.is_floating_point() and x.itemsize == 1)
    require(is_real, "sort", f"x is {x.dtype}, which has no order here")
    require(x.dim() > 0, "top_k", "x must have an axis")
    require(
        0 <= count <= x.shape[-1], "top_k", f"k is {count}, but rows have {x.shape[-1]} elements"
    )
    shape = *x.shape[:-1], count
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


def _room(x: Tensor, count: int) -> _Picked:
    return x.new_empty(len(x), count), x.new_empty(len(x), count, dtype=torch.int32)


def short_rows(length: int) -> dict[str, int]:
    """A tile for rows of up to `BLOCK` elements, or for a block of longer ones."""
    block = min(max(next_power_of_2(length), 32), BLOCK)
    return {"ROWS": min(BLOCK // block, 8), "BLOCK": block}


def _longest_whole(x: Tensor) -> int:
    """A row that UB holds is quicker in one piece than with a merge."""
    return 2 * BLOCK if x.itemsize <= 2 else BLOCK


def _pick(x: Tensor, values: Tensor, places: Tensor, descending: bool) -> None:
    (rows, length), count = x.shape, values.shape[1]
    groups = max(next_power_of_2(count), 8)
    # Finding a leader costs about as much as sorting an element, so their numbers should be alike.
    size = max(min(next_power_of_2(math.isqrt(length // groups)), _longest_whole(x) // groups), 16)
    if length <= max(2 * groups * size, 512) or groups * size > _longest_whole(x):
        return _sort(x, values, places, descending)
    # The first `count` elements are in the `count` groups whose own first elements come first.
    leaders, (spare, chosen), step = (
        x.new_empty(rows, cdiv(length, size)),
        _room(x, count),
        4 * BLOCK,
    )
    launch(
        kernels.leaders,
        (rows, cdiv(length, step)),
        x,
        leaders,
        length,
        descending,
        step // size,
        size,
    )
    _pick(leaders, spare, chosen, descending)
    return launch(
        kernels.sort_groups,
        (rows,),
        x,
        chosen,
        values,
        places,
        length,
        count,
        descending,
        groups,
        size,
    )


def _sort(x: Tensor, values: Tensor, places: Tensor, descending: bool) -> None:
    (rows, length), tile = x.shape, short_rows(x.shape[1])
    if BLOCK < length <= _longest_whole(x):
        tile["BLOCK"] = _longest_whole(x)
    run = tile["BLOCK"]
    done = (values, places) if length <= run else _room(x, length)
    grid = cdiv(rows, tile["ROWS"]), cdiv(length, run)
    launch(kernels.sort_blocks, grid, x, *done, rows, length, done[0].shape[1], descending, **tile)
    # A program starts with a slow search, so it takes several blocks if all cores still have work.
    longest = BLOCK * next_power_of_2(cdiv(grid[0] * grid[1], 4 * current_target().vector_cores))
    while run < length:
        runs, done = done, (values, places) if length <= 2 * run else _room(x, length)
        count, share = done[0].shape[1], min(longest, 2 * run)
        sizes = length, count, run, share, descending, BLOCK
        launch(kernels.merge_runs, (rows, cdiv(count, share)), *runs, *done, *sizes)
        run *= 2


@torch.library.custom_op("tilenpu::put_back", mutates_args=())
def _put_back(values: Tensor, places: Tensor, length: int) -> Tensor:
    out, dense = _whole_rows(values, places, length), (values.contiguous(), places.contiguous())
    launch(
        kernels.put_back, (values.shape[:-1].numel(),), *dense, out, length, values.shape[-1], BLOCK
    )
    return out


@_put_back.register_fake
def _whole_rows(values: Tensor, places: Tensor, length: int) -> Tensor:
    return values.new_empty(*values.shape[:-1], length)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: _Picked) -> None:
    ctx.save_for_backward(output[1])
    ctx.length = inputs[0].shape[-1]


first_in_order.register_autograd(
    lambda ctx, gradient, _: (_put_back(gradient, *ctx.saved_tensors, ctx.length), None, None),
    setup_context=_keep,
)
