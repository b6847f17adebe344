"""Sorting and top-k along the last axis."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu.ops._checks import require
from tilenpu.ops._kernels import orders as kernels
from tilenpu.ops._launch import launch

BLOCK = 2048
"""The most elements that a program sorts. The chip would take another round of merges for more."""
_GATHERED = 1024
"""About how many elements a step of top-k sorts for each row."""
_SMALLEST_GROUP = 8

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


def _pick(x: Tensor, values: Tensor, places: Tensor, descending: bool) -> None:
    (rows, length), count = x.shape, values.shape[1]
    groups = max(next_power_of_2(count), 8)
    size = max(_GATHERED // groups, _SMALLEST_GROUP)
    if length <= BLOCK or groups * size > BLOCK:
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
    (rows, length), run, tile = x.shape, BLOCK, short_rows(x.shape[1])
    done = (values, places) if length <= run else _room(x, length)
    grid = cdiv(rows, tile["ROWS"]), cdiv(length, BLOCK)
    launch(kernels.sort_blocks, grid, x, *done, rows, length, done[0].shape[1], descending, **tile)
    while run < length:
        runs, done = done, (values, places) if length <= 2 * run else _room(x, length)
        count = done[0].shape[1]
        launch(
            kernels.merge_runs,
            (rows, cdiv(count, BLOCK)),
            *runs,
            *done,
            length,
            count,
            run,
            descending,
            BLOCK,
        )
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
