"""Products that are fused with a collective, as tensor parallelism needs them.

Fusing costs signals. Where too little would overlap to pay for them, the two steps run in turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from triton import cdiv

from tilenpu._targets.timing_figures import timing_of
from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._collectives.groups import Group, flat, name_of, without_gradient
from tilenpu.ops._collectives.reductions import all_reduce, reduce_scatter
from tilenpu.ops._collectives.transfers import all_gather
from tilenpu.ops._kernels import shared_products as kernels
from tilenpu.ops._products import multiply_into, plan_product, strides_of

MEETING_CYCLES = 8000
"""About what the cube loses when the programs of all ranks exchange signals."""
_BAND, _MOST_STEPS = 128, 1000
_PLAIN_PRODUCT = 0.93
"""Of the time that the same tiles take in a fused kernel."""
_STEP_DEPTH = 2048
"""Tiles that are shallower share a step, whose signals and round trips they could not hide."""


def all_gather_matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    ranks: Sequence[int] | None = None,
    gathered: Tensor | None = None,
) -> Tensor:
    """The rows of each rank's `a` in turn, times `b`, plus `bias`. Those rows fill `gathered`."""
    group = Group("all_gather_matmul", ranks)
    (m, n, k), size = _sizes(group, a, b, bias, gathered=gathered), group.size
    fits = gathered is None or (gathered.shape == (size * m, k) and gathered.is_contiguous())
    require(fits, group.op, f"gathered must be contiguous, with the shape {[size * m, k]}")
    widest = max(group.agree(f"[{m}, {k}] {name_of(a.dtype)}", n))
    out, height = a.new_empty(size * m, n), _height_of_steps(group, a, widest)
    steps = cdiv(m, height or 1) + 1
    inboxes = [(steps // 2 * height * size * k, a.dtype)] * 2
    if height and group.has_room(*inboxes):
        group.launch(
            kernels.all_gather_matmul,
            (group.target.cube_cores,),
            *(flat(a, gathered), b, _dense(bias), out, gathered, m, n, k, *_strides(b)),
            *(height, size, *group.inboxes(*inboxes)),
            **plan_product(size, height, [n], k, a, merges=False)[0],
        )
    else:
        all_gather(whole := a.new_empty(size * m, k) if gathered is None else gathered, a, ranks)
        multiply_into(out, whole, b, bias)
    return without_gradient(group, out, a, b, bias)


def matmul_reduce_scatter(
    a: Tensor, b: Tensor, bias: Tensor | None = None, ranks: Sequence[int] | None = None
) -> Tensor:
    """This rank's equal share of the rows of the sum of all ranks' `a @ b + bias`."""
    group = Group("matmul_reduce_scatter", ranks)
    m, n, k = _sizes(group, a, b, bias)
    require(m % group.size == 0, group.op, f"{m} rows cannot be split among {group.size} ranks")
    plan, out = _agree_on_tiles(group, a, n), a.new_empty(m // group.size, n)
    inboxes = (plan.programs * plan.area, a.dtype), (m * n, a.dtype)
    if plan.overlap(1, plan.turns) > 2 * MEETING_CYCLES and group.has_room(*inboxes):
        group.launch(
            kernels.matmul_reduce_scatter,
            (plan.programs,),
            *(a, b, _dense(bias), out, m, n, k, *_strides(a, b), group.size),
            *group.inboxes(*inboxes),
            **plan.tiles,
        )
    else:
        reduce_scatter(out, multiply_into(a.new_empty(m, n), a, b, bias), ranks=ranks)
    return without_gradient(group, out, a, b, bias)


def matmul_all_reduce(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    ranks: Sequence[int] | None = None,
    addend: Tensor | None = None,
) -> Tensor:
    """The sum of all ranks' `a @ b + bias + addend`. Every rank gets the same bits."""
    group = Group("matmul_all_reduce", ranks)
    m, n, k = _sizes(group, a, b, bias, addend=addend)
    fits = addend is None or addend.shape == (m, n)
    require(fits, group.op, f"addend must have the shape {[m, n]}")
    plan, out = _agree_on_tiles(group, a, n), a.new_empty(m, n)
    most = max(min(_STEP_DEPTH // max(plan.depth, 512), plan.turns // 3), 1)
    steps, room = cdiv(plan.turns, most), most * plan.area + 128 * group.size
    if plan.overlap(2, steps) > (steps + 2) * MEETING_CYCLES:
        group.launch(
            kernels.matmul_all_reduce,
            (plan.programs,),
            *(a, b, _dense(bias), _dense(addend), out, m, n, k, *_strides(a, b)),
            *(group.size, most, room),
            *group.inboxes(*((sets * plan.programs * room, a.dtype) for sets in (1, 1, 2, 2))),
            stamps=steps + 2,
            **plan.tiles,
        )
    else:
        added = bias if addend is None else addend if bias is None else addend + bias
        all_reduce(multiply_into(out, a, b, added), ranks=ranks)
    return without_gradient(group, out, a, b, bias, addend)


def _link_cycles(group: Group, size: float) -> float:
    return size / timing_of(group.target).link.rate if group.size > 1 else 0


def _height_of_steps(group: Group, a: Tensor, n: int) -> int:
    """The rows that a step best takes of each rank, or 0 if that would gain nothing."""
    m, k = a.shape

    def cycles(height: int) -> float:
        if not height:
            alone = plan_product(1, group.size * m, [n], k, a)[1] * _PLAIN_PRODUCT
            return _link_cycles(group, a.nbytes) + alone
        sending = _link_cycles(group, height * k * a.itemsize)
        step, last = (
            plan_product(group.size, max(rows, _BAND), [n], k, a, merges=False)[1]
            for rows in (height, (m - 1) % height + 1)
        )
        steps: int = cdiv(m, height)
        return sending + (steps - 1) * max(step, sending) + last + steps * MEETING_CYCLES

    heights = (each for each in range(_BAND, 17 * _BAND, _BAND) if each < m <= each * _MOST_STEPS)
    return min([0, *heights], key=cycles)


def _dense(x: Tensor | None) -> Tensor | None:
    return x if x is None else x.contiguous()


def _sizes(
    group: Group, a: Tensor, b: Tensor, bias: Tensor | None, **others: Tensor | None
) -> tuple[int, int, int]:
    require_type(group.op, CUBE_TYPES, a=a, b=b, bias=bias, **others)
    fits = a.dim() == b.dim() == 2 and a.shape[1] == b.shape[0]
    require(fits, group.op, f"cannot multiply {list(a.shape)} by {list(b.shape)}")
    (m, k), n = a.shape, b.shape[1]
    is_row = bias is None or bias.shape == (n,)
    require(is_row, group.op, f"bias must have one element for each of {n} columns")
    return m, n, k


def _strides(*matrices: Tensor) -> list[int]:
    return [stride for each in matrices for stride in strides_of(each[None])[1:]]


class _Plan(NamedTuple):
    tiles: dict[str, int]
    programs: int
    turns: int
    """The most tiles that a program has."""
    depth: int
    multiplying: float
    sending: float
    """The cycles of the cube, and of a link that carries one rank's share of the product."""

    @property
    def area(self) -> int:
        return self.tiles["TM"] * self.tiles["TN"]

    def overlap(self, trips: int, steps: int) -> float:
        return min(self.multiplying, trips * self.sending) * (1 - 1 / max(steps, 1))


def _agree_on_tiles(group: Group, a: Tensor, n: int) -> _Plan:
    m, k = a.shape
    depth = max(group.agree(f"a product of [{m}, {n}] {name_of(a.dtype)}", k))
    tiles, cycles = plan_product(1, m, [n], depth, a, merges=False)
    count = cdiv(m, tiles["TM"]) * cdiv(n, tiles["TN"])
    programs = max(min(count, group.target.cube_cores), 1)
    sending = _link_cycles(group, m * n * a.itemsize / group.size)
    return _Plan(tiles, programs, cdiv(count, programs), depth, cycles, sending)
