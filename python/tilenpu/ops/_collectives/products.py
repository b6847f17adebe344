"""Products that are fused with a collective, as tensor parallelism needs them."""

from collections.abc import Sequence

from torch import Tensor
from triton import cdiv

from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._collectives.groups import Group, flat, name_of, without_gradient
from tilenpu.ops._kernels import shared_products as kernels
from tilenpu.ops._products import strides_of, tiles_for

_BAND = 128
"""A multiple of every tile's rows."""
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
    m, n, k = _sizes(group, a, b, bias, gathered=gathered)
    fits = gathered is None or (gathered.shape == (group.size * m, k) and gathered.is_contiguous())
    require(fits, group.op, f"gathered must be contiguous, with the shape {[group.size * m, k]}")
    widths = group.agree(f"[{m}, {k}] {name_of(a.dtype)}", n)
    programs = group.target.cube_cores
    # A step has a large tile for each core.
    height = max(min(_BAND * cdiv(programs, group.size * cdiv(max(*widths, 1), 256)), m), 1)
    steps, out = cdiv(m, height) + 1, a.new_empty(group.size * m, n)
    group.launch(
        kernels.all_gather_matmul,
        (programs,),
        *(flat(a, gathered), b, _dense(bias), out, gathered, m, n, k, *_strides(b)),
        *(height, group.size),
        *group.inboxes(*[(steps // 2 * height * group.size * k, a.dtype)] * 2),
        stamps=steps,
        **tiles_for(1, group.size * height, [n], k, a, merges=False),
    )
    return without_gradient(group, out, a, b, bias)


def matmul_reduce_scatter(
    a: Tensor, b: Tensor, bias: Tensor | None = None, ranks: Sequence[int] | None = None
) -> Tensor:
    """This rank's equal share of the rows of the sum of all ranks' `a @ b + bias`."""
    group = Group("matmul_reduce_scatter", ranks)
    m, n, k = _sizes(group, a, b, bias)
    require(m % group.size == 0, group.op, f"{m} rows cannot be split among {group.size} ranks")
    tiles, programs, _, _ = _agree_on_tiles(group, a, n)
    out, area = a.new_empty(m // group.size, n), tiles["TM"] * tiles["TN"]
    group.launch(
        kernels.matmul_reduce_scatter,
        (programs,),
        *(a, b, _dense(bias), out, m, n, k, *_strides(a, b), group.size),
        *group.inboxes((programs * area, a.dtype), (m * n, a.dtype)),
        **tiles,
    )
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
    tiles, programs, each, depth = _agree_on_tiles(group, a, n)
    most = max(min(_STEP_DEPTH // max(depth, 512), each // 3), 1)
    out, room = a.new_empty(m, n), most * tiles["TM"] * tiles["TN"] + 128 * group.size
    group.launch(
        kernels.matmul_all_reduce,
        (programs,),
        *(a, b, _dense(bias), _dense(addend), out, m, n, k, *_strides(a, b)),
        *(group.size, most, room),
        *group.inboxes(*((sets * programs * room, a.dtype) for sets in (1, 1, 2, 2))),
        stamps=each + 2,
        **tiles,
    )
    return without_gradient(group, out, a, b, bias, addend)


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


def _agree_on_tiles(group: Group, a: Tensor, n: int) -> tuple[dict[str, int], int, int, int]:
    """Their sizes, the programs, the most tiles of one, and the greatest depth of any rank."""
    m, k = a.shape
    depth = max(group.agree(f"a product of [{m}, {n}] {name_of(a.dtype)}", k))
    tiles = tiles_for(1, m, [n], depth, a, merges=False)
    count = cdiv(m, tiles["TM"]) * cdiv(n, tiles["TN"])
    programs = max(min(count, group.target.cube_cores), 1)
    return tiles, programs, cdiv(count, programs), depth
