"""Ops that need a whole tile at once do their work in the workspace."""

from __future__ import annotations

import math

from tilenpu._analysis.axes import Axis
from tilenpu._ir import build, name_of, reshape
from tilenpu._ir.arith import Expr, Index, dot, index_value, mul
from tilenpu._ir.control import loop
from tilenpu._ir.shapes import dense_strides, elements, power_of_two_below
from tilenpu._passes.fit.chunks import Tiles, for_each_chunk
from tilenpu._passes.fit.narrowing import Window
from tilenpu._passes.fit.spilling import Spill
from tilenpu._passes.fit.tile_limits import Limits
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def through_workspace(op: ir.OpView, limits: Limits) -> ir.Value | None:
    """Builds the op's result from a spilled copy of its operand, if the op is of such a kind."""
    if isinstance(op, tile.SortOp):
        return _sort(op, limits)
    rule = _RULES.get(name_of(op))
    return rule(op) if rule else None


def _spilled(value: ir.Value, reason: str) -> Spill:
    room = Spill(value, reason)
    room.store(value)
    return room


def _reshape(op: tile.ReshapeOp) -> ir.Value:
    shape = shape_of(op.result)
    return _spilled(op.source, "its chunks do not survive a reshape").load(
        shape, 0, dense_strides(shape)
    )


def _gather(op: tile.GatherOp) -> ir.Value:
    room = _spilled(op.source, "any of its elements may be gathered")
    indices = Expr(op.indices)
    indices = indices.cast("extsi", "i32") if indices.width < 32 else indices
    # An index out of range gives an undefined element, and must not become a fault.
    inside = indices.maximum(0).minimum(room.shape[op.axis] - 1)
    strides = [0 if k == op.axis else stride for k, stride in enumerate(room.strides)]
    return room.load(shape_of(op.result), 0, strides, (inside * room.strides[op.axis]).value)


def _extract(op: ir.OpView) -> ir.Value:
    source, *indices = op.operands
    room = _spilled(source, "one element is read from it")
    offset = index_value(dot(indices, room.strides))
    return room.decoded(build("memref.load", [room.base, offset], room.stored))


def _slice_of(op: ir.OpView, room: Spill, tiles: int) -> tuple[list[int], Index, list[Index]]:
    """The shape, offset and strides in `room` of a slice op whose first operands are `tiles`."""
    dynamic = iter(list(op.operands)[tiles:])

    def read(name: str) -> list[Index]:
        static = op.attributes[f"static_{name}"]
        return [next(dynamic) if ir.ShapedType.is_dynamic_size(n) else n for n in static]

    offset = dot(read("offsets"), room.strides)
    strides = [mul(a, b) for a, b in zip(read("strides"), room.strides, strict=True)]
    return list(op.attributes["static_sizes"]), offset, strides


def _extract_slice(op: ir.OpView) -> ir.Value:
    room = _spilled(op.operands[0], "a slice is read from it")
    return reshape(room.load(*_slice_of(op, room, 1)), shape_of(op.result))


def _insert_slice(op: ir.OpView) -> ir.Value:
    room = _spilled(op.operands[1], "a slice is written into it")
    shape, offset, strides = _slice_of(op, room, 2)
    room.store(reshape(op.operands[0], shape), offset, strides)
    return room.load()


def _sort(op: tile.SortOp, limits: Limits) -> ir.Value:
    """Odd-even transposition sort, of blocks: sorting each pair of neighbours merges them."""
    axis = Axis(op.source, op.axis)
    block = power_of_two_below(limits.ub * axis.size // elements(op.source) // 2)
    rounds = math.ceil(axis.size / block / 2)
    room = _spilled(op.source, f"it is sorted in {2 * rounds} passes")

    def sort_pair(window: Window, carried: Tiles) -> Tiles:
        offset = room.offset_of(axis, window)
        room.store(op.rebuild(source=room.load(window.shape_of(axis), offset)).result, offset)
        return carried

    with loop(0, rounds):
        for start in (0, block):
            for_each_chunk(axis.size, 2 * block, sort_pair, start=start)
    return room.load()


_RULES = {
    "tile.reshape": _reshape,
    "tile.gather": _gather,
    "tensor.extract": _extract,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
}
