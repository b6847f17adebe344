"""Ops that compute on memrefs or on dynamic tensors, as the same ops on tiles."""

from __future__ import annotations

import math

from tilenpu import _ir
from tilenpu._frontends.linalg.atomics import Atomic
from tilenpu._frontends.linalg.generic import as_result, as_scalar
from tilenpu._frontends.linalg.locals import first_output
from tilenpu._frontends.linalg.state import KernelState, is_view, refuse_views
from tilenpu._frontends.linalg.views import (
    Global,
    Local,
    unsupported,
)
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def update(kernel: KernelState, atomic: Atomic) -> None:
    olds = {"value": atomic.value, "expected": atomic.expected, "mask": atomic.mask}
    views = {name: kernel.view(old) for name, old in olds.items() if old is not None}
    target, frame = kernel.view(atomic.target), kernel.frame(*views.values())
    if not isinstance(target, Global):
        raise unsupported("an atomic update needs a memref in global memory")
    tiles = {name: kernel.read(view, frame) for name, view in views.items()}
    if atomic.mask is not None:
        tiles["mask"] = Expr(tiles["mask"]).differs(0).value
    operands = target.operands(frame)
    if frame.is_full and math.prod(frame.shape) == 1 and atomic.mask is None:
        tiles, operands["strides"] = {k: as_scalar(v) for k, v in tiles.items()}, []
    tile.AtomicOp(**operands, **tiles, kind=atomic.kind, relaxed=atomic.relaxed)


def structured(kernel: KernelState, op: ir.OpView) -> None:
    """The same op, on tiles."""
    refuse_views(list(_ir.walk(op)))
    operands, first = list(op.operands), first_output(op)
    views = {k: kernel.view(old) for k, old in enumerate(operands) if shape_of(old) or is_view(old)}
    frames = {k: view.frame() for k, view in views.items() if not _is_dynamic(operands[k])}
    if len(frames) < len(views):
        _require_pointwise(op)
        frames = dict.fromkeys(views, kernel.frame(*reversed(views.values())))
    body = op.regions[0].blocks[0].arguments
    tiles = [kernel.values[old] if k not in views else None for k, old in enumerate(operands)]
    for k, view in views.items():
        type = ir.RankedTensorType.get(
            frames[k].shape if shape_of(operands[k]) else [], _ir.element_type(operands[k])
        )
        is_read = (k < len(body) and _ir.is_used(body[k])) or not _covers(op, k)
        unread = None if is_read else _ir.build("tensor.empty", [], type)
        tiles[k] = unread or as_result(kernel.read(view, frames[k]), type)
    for k, result in enumerate(_on_tiles(kernel, op, tiles, first), start=first):
        framed = result if shape_of(result) else _ir.splat(as_scalar(result), [1])
        frame = frames.get(k) or Local.whole(result, ()).frame()
        if op.results:
            kernel.define(op.results[k - first], framed, frame)
        else:
            kernel.write(views[k], framed, frame)


def _on_tiles(
    kernel: KernelState, op: ir.OpView, tiles: list[ir.Value], first: int
) -> list[ir.Value]:
    name, types = _ir.name_of(op), [each.type for each in tiles[first:]]
    if name == "linalg.fill" and tiles[0].type == _ir.element_type(tiles[1]):
        return [as_result(tiles[0], types[0])]
    new = ir.Operation.create(name, types, tiles, dict(op.attributes.items()), regions=1)
    (old,) = _ir.blocks_of(op)
    block = _ir.append_block(new.regions[0], old.arguments.types)
    kernel.values.update(zip(old.arguments, block.arguments, strict=True))
    with ir.InsertionPoint(block):
        for nested in old.operations:
            _ir.clone(nested, kernel.values)
    return list(new.results)


def elementwise(kernel: KernelState, op: ir.OpView) -> None:
    views = {old: kernel.view(old) for old in op.operands if _ir.is_tile(old)}
    frame = kernel.frame(*views.values())
    tiles = [kernel.read(views[x], frame) if x in views else kernel.values[x] for x in op.operands]
    types = [_ir.shaped(frame.shape, _ir.element_type(old)) for old in op.results]
    for old, new in zip(op.results, _ir.recreate(op, tiles, types), strict=True):
        kernel.define(old, new, frame)


def _is_dynamic(value: ir.Value) -> bool:
    return min(shape_of(value), default=1) < 1


def _covers(op: ir.OpView, operand: int) -> bool:
    """Whether a linalg op reaches every element of an operand."""
    maps = op.attributes.get("indexing_maps")
    return maps is None or bool(maps[operand].value.is_projected_permutation)


def _require_pointwise(op: ir.OpView) -> None:
    """Only then do the elements beside a dynamic view have no effect on those in it."""
    name = _ir.name_of(op)
    maps = [each.value for each in op.attributes.get("indexing_maps", ())]
    is_aligned = all(m == ir.AffineMap.get_identity(m.n_dims) or not len(m.results) for m in maps)
    is_parallel = "reduction" not in str(op.attributes.get("iterator_types"))
    is_blind = all(_ir.name_of(nested) != "linalg.index" for nested in _ir.walk(op))
    is_plain = bool(maps) or name in ("linalg.fill", "linalg.copy", "linalg.map")
    if not (is_plain and is_aligned and is_parallel and is_blind):
        raise unsupported(f"'{name}' on dynamic shapes must be element-wise in a kernel")
