"""Collectives that combine the tensors of all ranks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tilenpu.ops._checks import require, require_type
from tilenpu.ops._collectives.groups import Group, chunks, describe, flat, written
from tilenpu.ops._kernels import reductions as kernels

_ALGORITHMS = ("mesh", "ring")
_OF_FLOATS = ("sum", "avg", "prod", "min", "max")
_OF_INTEGERS = (*_OF_FLOATS, "band", "bor", "bxor")
_OF_BOOLS = {"sum": "bor", "prod": "band", "min": "band", "max": "bor"}


def all_reduce(
    x: Tensor, op: str = "sum", ranks: Sequence[int] | None = None, algorithm: str | None = None
) -> None:
    """Replaces `x` by the combination of all ranks' `x`. Every rank gets the same bits.

    `op` is "sum", "avg", "prod", "min", "max", "band", "bor" or "bxor", and `algorithm` "mesh",
    which is the default, or "ring".
    """
    group, algorithm = Group("all_reduce", ranks), algorithm or "mesh"
    known = f"algorithm is {algorithm!r}, but must be one of {list(_ALGORITHMS)}"
    require(algorithm in _ALGORITHMS, group.op, known)
    dtype, kind = _arithmetic(group, x, op)
    group.agree(f"{describe(x)}, op={op!r}" + (", algorithm='ring'" * (algorithm == "ring")))
    with written(x) as row:
        if algorithm == "ring":
            _round_ring(group, row.view(dtype), kind)
        else:
            _over_mesh(group, kernels.all_reduce_mesh, row.view(dtype), kind)


def reduce(x: Tensor, root: int, op: str = "sum", ranks: Sequence[int] | None = None) -> None:
    """As `all_reduce`, but only the root's `x` changes."""
    group = Group("reduce", ranks)
    group.require_position("root", root)
    dtype, kind = _arithmetic(group, x, op)
    group.agree(f"{describe(x)}, root={root}, op={op!r}")
    with written(x if group.me == root else flat(x)) as row:
        _over_mesh(group, kernels.reduce, row.view(dtype), kind, root)


def reduce_scatter(
    out: Tensor, x: Tensor, op: str = "sum", ranks: Sequence[int] | None = None
) -> None:
    """`x` has a part for each rank, in turn. Fills `out` with the combination of this rank's."""
    group = Group("reduce_scatter", ranks)
    require_type(group.op, [out.dtype], out=out, x=x)
    sizes = f"x has {x.numel()} elements, not {group.size} times the {out.numel()} of out"
    require(x.numel() == group.size * out.numel(), group.op, sizes)
    dtype, kind = _arithmetic(group, x, op)
    group.agree(f"{describe(x)}, op={op!r}")
    with written(out) as row:
        whole, own = flat(x, row).view(dtype), row.view(dtype)
        for start, count in chunks(len(own), group.size * dtype.itemsize):
            lanes, piece, room = _pieces(group, count, dtype)
            arguments = whole[start:], own[start:], count, len(own), piece
            inbox = group.inboxes((room, dtype))
            group.launch(kernels.reduce_scatter, (group.size, lanes), *arguments, *inbox, OP=kind)


def _arithmetic(group: Group, x: Tensor, op: str) -> tuple[torch.dtype, str]:
    """The type and the op that the kernel computes with."""
    allowed: Sequence[str] = _OF_FLOATS if x.is_floating_point() else _OF_INTEGERS
    if x.is_complex():
        allowed = ("sum", "avg")
    elif x.dtype == torch.bool:
        allowed = [each for each in allowed if each != "avg"]
    require(op in allowed, group.op, f"op is {op!r}, but {x.dtype} takes one of {list(allowed)}")
    if x.dtype == torch.bool:
        return torch.int8, _OF_BOOLS.get(op, op)
    return x.dtype.to_real(), op


def _pieces(group: Group, part: int, dtype: torch.dtype) -> tuple[int, int, int]:
    """The lanes, the elements that a program combines, and those of an inbox."""
    lanes, line = group.lanes_for(part * dtype.itemsize), 128 // dtype.itemsize
    piece = cdiv(part, lanes * group.size * line) * line
    return lanes, piece, piece * lanes * group.size**2


def _over_mesh(group: Group, kernel: Any, x: Tensor, op: str, *root: int) -> None:
    for start, count in chunks(len(x), x.itemsize):
        lanes, piece, room = _pieces(group, cdiv(count, group.size), x.dtype)
        inboxes = group.inboxes((room, x.dtype), (count, x.dtype))
        group.launch(kernel, (group.size, lanes), x[start:], count, piece, *root, *inboxes, OP=op)


def _round_ring(group: Group, x: Tensor, op: str) -> None:
    wide = x.dtype if x.itemsize >= 4 else torch.float32 if x.is_floating_point() else torch.int32
    for start, count in chunks(len(x), wide.itemsize):
        lanes = group.lanes_for(count * wide.itemsize // group.size)
        piece = cdiv(count, lanes * group.size * 128) * 128
        arguments = x[start:], count, piece, group.size
        inboxes = group.inboxes((count, wide), (count, x.dtype))
        group.launch(kernels.all_reduce_ring, (lanes,), *arguments, *inboxes, OP=op)
