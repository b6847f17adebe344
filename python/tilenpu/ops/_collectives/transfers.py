"""Collectives that move tensors unchanged."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from tilenpu._simulator.node.actors import trace_of_line, users_line
from tilenpu._support.diagnostics import Diagnostic
from tilenpu._support.errors import ArgumentError
from tilenpu.ops._checks import require, require_type
from tilenpu.ops._collectives.groups import Group, chunks, describe, flat, name_of, written
from tilenpu.ops._kernels import transfers as kernels

BYTE = torch.int8


def all_gather(out: Tensor, x: Tensor, ranks: Sequence[int] | None = None) -> None:
    """Fills `out` with the `x` of each rank in turn."""
    group = Group("all_gather", ranks)
    require_type(group.op, [out.dtype], out=out, x=x)
    sizes = f"out has {out.numel()} elements, not {group.size} times the {x.numel()} of x"
    require(out.numel() == group.size * x.numel(), group.op, sizes)
    group.agree(describe(x))
    with written(out) as row:
        own, whole = flat(x, row).view(BYTE), row.view(BYTE)
        for start, count in chunks(len(own), group.size):
            inbox = group.inboxes((group.size * count, BYTE))
            grid = group.size, group.lanes_for(count)
            group.launch(kernels.all_gather, grid, own, whole, count, start, len(own), *inbox)


def broadcast(x: Tensor, root: int, ranks: Sequence[int] | None = None) -> None:
    """Gives every rank the `x` of the root."""
    group = Group("broadcast", ranks)
    group.require_position("root", root)
    group.agree(f"{describe(x)}, root={root}")
    with written(flat(x) if group.me == root else x) as row:
        for start, count in chunks(x.nbytes, 1):
            grid = group.size, group.lanes_for(count // max(group.size - 1, 1))
            part, inbox = row.view(BYTE)[start:], group.inboxes((count, BYTE))
            group.launch(kernels.broadcast, grid, part, count, root, *inbox)


def all_to_all(
    out: Tensor,
    x: Tensor,
    out_splits: Sequence[int] | None = None,
    in_splits: Sequence[int] | None = None,
    ranks: Sequence[int] | None = None,
) -> None:
    """Sends each rank so many rows of `x`, and fills `out` with what each sends, in turn.

    Splits that are None or empty are even.
    """
    group = Group("all_to_all", ranks)
    require_type(group.op, [out.dtype], out=out, x=x)
    sent, received = _parts(group, "x", x, in_splits), _parts(group, "out", out, out_splits)
    calls = group.agree(name_of(x.dtype), [sent, received, users_line()])
    for (i, (gives, _, line)), (j, (_, takes, other)) in itertools.product(
        enumerate(calls), repeat=2
    ):
        if gives[j] != takes[i]:
            a, b = group.ranks[i], group.ranks[j]
            message = f"all_to_all: rank {a} sends {gives[j]} elements to rank {b}, "
            notes = (Diagnostic("note", f"the call of rank {b}", trace_of_line(other)),)
            raise ArgumentError(f"{message}which expects {takes[i]}", trace_of_line(line), notes)
    longest = max(max(gives) for gives, _, _ in calls) * x.itemsize
    with written(out) as row:
        tensors = flat(x, row).view(BYTE), row.view(BYTE)
        for start, room in chunks(longest, group.size):
            spans = (_spans(each, x.itemsize, start, room) for each in (sent, received))
            parts = torch.tensor([*zip(*spans, strict=True)], dtype=torch.int64, device="cpu")
            inbox = group.inboxes((group.size * room, BYTE))
            grid = group.size, group.lanes_for(room)
            group.launch(kernels.all_to_all, grid, *tensors, parts, room, *inbox)


def _parts(group: Group, name: str, x: Tensor, splits: Sequence[int] | None) -> list[int]:
    """How many elements belong to each rank."""
    require(x.dim() > 0, group.op, f"{name} has no axis to split")
    is_even = splits is None or not len(splits)
    rows = [len(x) // group.size] * group.size if is_even else [int(n) for n in splits or ()]
    fits = len(rows) == group.size and min(rows) >= 0 and sum(rows) == len(x)
    how = "evenly" if is_even else f"as {rows}"
    message = f"the {len(x)} rows of {name} cannot be split {how} among {group.size} ranks"
    require(fits, group.op, message)
    return [count * x.shape[1:].numel() for count in rows]


def _spans(counts: list[int], itemsize: int, start: int, room: int) -> list[tuple[int, int]]:
    """Where the bytes of each part lie that one launch takes."""
    sizes = [count * itemsize for count in counts]
    firsts = itertools.accumulate(sizes, initial=start)
    return [(at, min(max(n - start, 0), room)) for at, n in zip(firsts, sizes, strict=False)]
