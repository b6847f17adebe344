"""Sorting and top-k of integer keys, to which other types are mapped first."""

import torch
from torch import Tensor
from triton import cdiv

from tilenpu.ops._kernels import orders as kernels
from tilenpu.ops._launch import launch

_BLOCK = 4096
_SHORT_ROW = 256
_MOST_PICKED = _BLOCK // 8
"""A round of top-k leaves so many of a block at most, or else sorting is quicker."""


@torch.library.custom_op("tilenpu::least", mutates_args=())
def least(keys: Tensor, count: int) -> Tensor:
    """Where the `count` least of each row are, in their order. `keys` is a contiguous matrix."""
    rows, length = keys.shape
    if count > _MOST_PICKED or count == length:
        order = keys.new_empty(rows, length, dtype=torch.int32)
        launch(kernels.ascending, (rows, cdiv(length, 32)), keys, order, length, OWN=32, OTHERS=128)
        return order[:, :count]
    places, blocks = None, 0
    while blocks != 1:
        block = _SHORT_ROW if keys.shape[1] <= _SHORT_ROW else _BLOCK
        blocks = cdiv(keys.shape[1], block)
        found = [keys.new_empty(rows, blocks * count, dtype=t) for t in (keys.dtype, torch.int32)]
        launch(
            kernels.least, (rows, blocks), keys, places, *found, keys.shape[1], count, BLOCK=block
        )
        keys, places = found
    return places


@least.register_fake
def _(keys: Tensor, count: int) -> Tensor:
    is_sorted = count > _MOST_PICKED or count == keys.shape[1]
    order = keys.new_empty(len(keys), keys.shape[1] if is_sorted else count, dtype=torch.int32)
    return order[:, :count]
