"""Flash attention, with its backward pass."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from tilenpu._simulator import current_target
from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_broadcast, require_type
from tilenpu.ops._kernels import attention as kernels
from tilenpu.ops._launch import launch

_FEW_ROWS = 16
_LONGEST_HEAD = 576
_STEP_BYTES = 128 << 10
"""Of keys, for few queries. L1 holds two steps of keys and of values."""


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`, on [batch, head, position, feature].

    Several heads of `query` may share one of `key`. With `causal`, position i sees keys 0 to i.
    A query that sees no key gives zeros. `mask` gets no gradient.
    """
    return forward(query, key, value, mask, "start" if causal else None, scale, None, None)[0]


def packed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_ends: Tensor,
    key_ends: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`attention` for sequences that lie end to end in [position, head, feature].

    The last ends where the tensor does. With `causal`, a sequence's last query sees all its keys.
    """
    is_packed = query.dim() == key.dim() == value.dim() == 3
    require(is_packed, "packed_attention", "query, key and value must have three axes")
    heads = (each.transpose(0, 1)[None] for each in (query, key, value))
    out = forward(*heads, None, "end" if causal else None, scale, query_ends, key_ends)[0]
    return out[0].transpose(0, 1)


def has_kernel(query: Tensor, key: Tensor, value: Tensor) -> bool:
    is_dense = all(each.stride(3) == 1 or each.shape[3] == 1 for each in (query, key, value))
    is_short = all(0 < each.shape[3] <= _LONGEST_HEAD for each in (query, value))
    return is_dense and is_short and query.dtype in CUBE_TYPES


class Sight(NamedTuple):
    """Which keys each query sees, and how it scores them."""

    mask: Tensor | None = None
    causal: str | None = None
    """Whether queries and keys line up at their "start" or at their "end"."""
    scale: float | None = None
    query_ends: Tensor | None = None
    key_ends: Tensor | None = None
    before: int | None = None
    after: int = 0
    """With `causal`, how far a query sees on each side of its own place."""


class Cache(NamedTuple):
    """What is in use of each sequence's room. With `tables`, a batch of keys is a page."""

    query_lengths: Tensor | None = None
    key_lengths: Tensor | None = None
    tables: Tensor | None = None


def _by_position(like: Tensor) -> Tensor:
    """With the heads of a position together, as the projection made them."""
    batch, heads, positions, features = like.shape
    return like.new_empty(batch, positions, heads, features).transpose(1, 2)


def _strides(ends: Tensor | None, *tensors: Tensor) -> list[int]:
    """A packed sequence is known by its first position."""
    axes = (0 if ends is None else 2), 1, 2
    return [each.stride(axis) for each in tensors for axis in axes]


def _grid(x: Tensor, tile: int, ends: Tensor | None) -> tuple[int, ...]:
    if ends is None:
        return cdiv(x.shape[2], tile), len(x), x.shape[1]
    return x.shape[2] // tile + len(ends), 1, x.shape[1]


def _constants(query: Tensor, value: Tensor, sight: Sight) -> dict[str, Any]:
    return {"FROM_END": sight.causal == "end", "D": query.shape[3], "DV": value.shape[3]}


def _tiles(own: Tensor, value: Tensor, is_forward: bool = False) -> dict[str, int]:
    """A program has `TM` positions of `own`, and takes `TN` of the other side at a step."""
    padded = max(next_power_of_2(max(own.shape[3], value.shape[3])), 16)
    stays_on_chip = current_target().has_direct_paths
    if own.shape[2] > _FEW_ROWS:
        # Where UB holds what the cores exchange, it has no room to overlap longer steps.
        step = 128 if is_forward and padded <= 128 and not stays_on_chip else 64
        return {"TM": min(128, 16384 // padded), "TN": step}
    longest = min(_STEP_BYTES // (padded * own.itemsize), 512) // (2 if stays_on_chip else 1)
    return {"TM": _FEW_ROWS, "TN": max(longest, 64) if is_forward else 64}


def _sizes(query: Tensor, key: Tensor, keys: int, sight: Sight) -> tuple[Any, ...]:
    scale = query.shape[3] ** -0.5 if sight.scale is None else float(sight.scale)
    # A wider window hides nothing more, and could overflow.
    most = query.shape[2] + keys
    sides = (sight.before, sight.after) if sight.causal else (None, None)
    window = tuple(each and max(min(each, most), -most) for each in sides)
    ends = (
        sight.query_ends,
        sight.key_ends,
        0 if sight.query_ends is None else len(sight.query_ends),
    )
    return query.shape[2], keys, scale, query.shape[1] // key.shape[1], *window, *ends


def _spread(mask: Tensor | None, query: Tensor, keys: int) -> tuple[Any, tuple[int, ...]]:
    if mask is None:
        return None, (0, 0, 0, 0)
    mask = mask.expand(*query.shape[:3], keys)
    return mask, mask.stride()


def attend(
    query: Tensor, key: Tensor, value: Tensor, sight: Sight, cache: Cache, *results: Any
) -> None:
    """Fills the results of `forward`. The last two may be None."""
    tables, (mask, *_), (out, totals, peaks) = cache.tables, sight, results
    keys = key.shape[2] * (1 if tables is None else tables.shape[1])
    sees_all = sight.causal is None or (
        sight.causal == "end" and sight.before is None and sight.after >= 0
    )
    if query.shape[2] == 1 and sees_all and sight.query_ends is cache.query_lengths is None:
        # The heads that share a key become the rows of one program.
        out, totals, peaks, query, mask = (
            each if each is None else each[:, :, 0].unflatten(1, (key.shape[1], -1))
            for each in (*results, query, _spread(mask, query, keys)[0])
        )
        sight = Sight(scale=sight.scale)
    (mask, of_mask), tiles = _spread(mask, query, keys), _tiles(query, value, True)
    launch(
        kernels.attention,
        _grid(query, tiles["TM"], sight.query_ends),
        *(query, key, value, mask, out, totals, peaks, *_sizes(query, key, keys, sight)),
        *(*_strides(sight.query_ends, query), *_strides(sight.key_ends, key, value)),
        *(*_strides(sight.query_ends, out, out if totals is None else totals), *of_mask, *cache),
        *((0, 0, None) if tables is None else (tables.stride(0), len(key), key.shape[2])),
        **_constants(query, value, sight),
        **tiles,
    )


def empty_results(
    op: str, query: Tensor, key: Tensor, value: Tensor, sight: Sight, cache: Cache
) -> tuple[Tensor, Tensor, Tensor]:
    """Checks the arguments too."""
    require_type(op, CUBE_TYPES, query=query, key=key, value=value)
    shapes = f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)}"
    fits = query.dim() == key.dim() == value.dim() == 4 and key.shape[:3] == value.shape[:3]
    fits = fits and query.shape[3] == key.shape[3] and query.shape[1] % key.shape[1] == 0
    fits = fits and (cache.tables is not None or query.shape[0] == key.shape[0])
    require(fits, op, f"{shapes} are not [batch, head, position, feature] alike")
    limit = f"features must be contiguous, and at most {_LONGEST_HEAD}"
    require(has_kernel(query, key, value), op, limit)
    if (mask := sight.mask) is not None:
        require(mask.is_floating_point(), op, "mask must be floats to add")
        keys = key.shape[2] * (1 if cache.tables is None else cache.tables.shape[1])
        require_broadcast(op, "mask", mask, (*query.shape[:3], keys))
    count = query.shape[0] if sight.query_ends is None else sight.query_ends.numel()
    lists = {"query_ends": sight.query_ends, "key_ends": sight.key_ends, **cache._asdict()}
    for name, each in lists.items():
        if each is not None:
            require_type(op, INDEX_TYPES, **{name: each})
            fits = each.dim() == (2 if name == "tables" else 1) and each.shape[0] == count
            require(
                fits and each.is_contiguous(),
                op,
                f"{name} must be contiguous, with an entry for each of {count} sequences",
            )
    out = (
        torch.empty_like(query)
        if query.shape[3] == value.shape[3]
        else _by_position(query[..., :1].expand(-1, -1, -1, value.shape[3]))
    )
    totals = query.new_empty(query.shape[:3], dtype=torch.float32)
    return out, totals, torch.empty_like(totals)


@torch.library.custom_op("tilenpu::attention", mutates_args=())
def forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: str | None,
    scale: float | None,
    query_ends: Tensor | None,
    key_ends: Tensor | None,
    before: int | None = None,
    after: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the logarithm of each query's sum of exponentials, and its greatest score."""
    sight = Sight(mask, causal, scale, query_ends, key_ends, before, after)
    results: tuple[Tensor, Tensor, Tensor] = _results(query, key, value, *sight)
    attend(query, key, value, sight, Cache(), *results)
    return results


@forward.register_fake
def _results(
    query: Tensor, key: Tensor, value: Tensor, *others: Any
) -> tuple[Tensor, Tensor, Tensor]:
    sight = Sight(*others)
    op = "attention" if sight.query_ends is None else "packed_attention"
    return empty_results(op, query, key, value, sight, Cache())


@torch.library.custom_op("tilenpu::attention_backward", mutates_args=())
def backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    totals: Tensor,
    mask: Tensor | None,
    query_ends: Tensor | None,
    key_ends: Tensor | None,
    causal: str | None,
    scale: float | None,
    before: int | None = None,
    after: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    results: tuple[Tensor, Tensor, Tensor] = _gradients(gradient, query, key, value)
    sight = Sight(mask, causal, scale, query_ends, key_ends, before, after)
    (of_query, *of_others), (mask, of_mask) = results, _spread(mask, query, key.shape[2])
    dots = totals.new_empty_strided(totals.shape, totals.stride())
    strides, sizes = partial(_strides, query_ends), _sizes(query, key, key.shape[2], sight)
    tiles = _tiles(query, value)
    launch(
        kernels.gradient_of_queries,
        _grid(query, tiles["TM"], query_ends),
        *(query, key, value, mask, out, totals, gradient, of_query, dots, *sizes),
        *(*strides(query, key, value, out, totals), *of_mask, *strides(gradient, of_query)),
        **_constants(query, value, sight),
        **tiles,
    )
    tiles = _tiles(key, value)
    launch(
        kernels.gradients_of_keys,
        _grid(key, tiles["TM"], key_ends),
        *(query, key, value, mask, totals, dots, gradient, *of_others, *sizes),
        *(*strides(query, key, value, totals), *of_mask, *strides(gradient, *of_others)),
        **_constants(query, value, sight),
        **tiles,
    )
    return results


@backward.register_fake
def _gradients(
    gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    return _by_position(query), _by_position(key), _by_position(value)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:3], *output[:2], inputs[3], *inputs[6:8])
    ctx.options = *inputs[4:6], *inputs[8:]
    ctx.mark_non_differentiable(*output[1:])


def _differentiate(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    gradient = gradient if gradient.stride(3) == 1 else gradient.contiguous()
    return *backward(gradient, *ctx.saved_tensors, *ctx.options), *[None] * 7


forward.register_autograd(_differentiate, setup_context=_keep)
