"""A mixture of experts that are spread evenly over the ranks, in order."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv

from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_type
from tilenpu.ops._collectives.groups import Group, flat, name_of, without_gradient
from tilenpu.ops._collectives.transfers import BYTE
from tilenpu.ops._kernels import shared_experts as kernels
from tilenpu.ops._kernels.links import RANKS
from tilenpu.ops._launch import launch
from tilenpu.ops._routing import permute_tokens


class Route(NamedTuple):
    """Where the copies of a rank's tokens went, and where its rows came from."""

    places: Tensor
    """Of each copy among this rank's, sorted by expert."""
    starts: Tensor
    """The first place of each expert, and then the end of the last."""
    ends: Tensor
    """Of the rows that this rank received, as [its expert, sender]."""


def dispatch_tokens(
    tokens: Tensor,
    experts: Tensor,
    count: int,
    ranks: Sequence[int] | None = None,
    active: Tensor | None = None,
    capacity: int | None = None,
) -> tuple[Tensor, Route]:
    """Sends a copy of each token to each of its `experts`, of which all ranks have `count`.

    Returns the rows for this rank's experts, by expert and then by sender, and then zeros up to
    `capacity`. By default that suffices if no token has an expert twice. Copies that are not
    `active` go nowhere.
    """
    group = Group("dispatch_tokens", ranks)
    is_even = 0 < count < kernels.NO_EXPERT.value and count % group.size == 0
    require(is_even, group.op, f"{count} experts cannot be split among {group.size} ranks")
    fits = tokens.dim() == experts.dim() == 2 and len(tokens) == len(experts)
    require(fits, group.op, "tokens and experts must be matrices with a row for each token")
    keys, starts = count_copies(group.op, experts, count, active)
    local, width = count // group.size, tokens.shape[1] * tokens.itemsize
    call = f"rows of {tokens.shape[1]} {name_of(tokens.dtype)}, {count=}, {capacity=}"
    most = sum(group.agree(call, len(tokens) * min(experts.shape[1], local)))
    room = most if capacity is None else capacity
    require(room >= 0, group.op, f"capacity is {capacity}")
    copies, places = permute_tokens(tokens.detach(), keys)
    out, ends = tokens.new_zeros(room, tokens.shape[1]), starts.new_empty(local, group.size)
    lanes = group.lanes_for(most * width // group.size**2)
    group.launch(
        kernels.dispatch_tokens,
        (group.size, lanes),
        *(flat(copies).view(BYTE), starts, flat(out).view(BYTE), ends, width, local, room),
        *group.inboxes((lanes * RANKS.value * len(starts), starts.dtype), (room * width, BYTE)),
    )
    return without_gradient(group, out, tokens), Route(places, starts, ends)


def combine_tokens(
    rows: Tensor, route: Route, weights: Tensor | None = None, ranks: Sequence[int] | None = None
) -> Tensor:
    """Returns each row to its sender, which adds up those of each token, times their weights."""
    group, (places, starts, ends) = Group("combine_tokens", ranks), route
    require_type(group.op, CUBE_TYPES, rows=rows)
    require(rows.dim() == 2, group.op, "rows must be a matrix")
    require(ends.shape[1] == group.size, group.op, f"the route is of {ends.shape[1]} ranks")
    fits = weights is None or weights.shape == places.shape
    require(fits, group.op, f"weights must have the shape {list(places.shape)}")
    (m, copies), width = places.shape, rows.shape[1]
    call = f"rows of {width} {name_of(rows.dtype)}, count={ends.numel()}"
    room = max(group.agree(call, m * copies)) * width
    out, lanes = rows.new_empty(m, width), group.lanes_for(room * rows.itemsize // group.size)
    group.launch(
        kernels.combine_tokens,
        (group.size, lanes),
        *(each if each is None else flat(each) for each in (rows, ends, starts, places, weights)),
        *(out, m, width, len(ends)),
        *group.inboxes((lanes * RANKS.value * len(starts), starts.dtype), (room, rows.dtype)),
        COPIES=copies,
    )
    return without_gradient(group, out, rows, weights)


def count_copies(
    op: str, experts: Tensor, count: int, active: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The keys that the copies are sorted by, and a route's `starts`."""
    require_type(op, INDEX_TYPES, experts=experts)
    if active is not None:
        fits = active.dtype == torch.bool and active.shape in (experts.shape, experts.shape[:1])
        require(fits, op, "active must have a bool for each token, or for each copy")
        active = active[:, None] if active.dim() == 1 else active
        experts = torch.where(active, experts, kernels.NO_EXPERT.value)
    starts = experts.new_empty(count + 1, dtype=torch.int32)
    grid = (cdiv(count + 1, kernels.EXPERTS_AT_ONCE.value),)
    launch(kernels.count_copies, grid, flat(experts), starts, experts.numel(), count)
    return experts, starts
