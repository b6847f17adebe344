"""Passes tiles through the workspace, from which any part can be loaded."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._analysis.axes import Axis
from tilenpu._analysis.control_flow import Slot, Use, slots_of, uses_of
from tilenpu._builders.pruning import prune
from tilenpu._driver import remark
from tilenpu._ir import (
    after_definition,
    ancestors,
    before,
    blocks_of,
    element_type,
    producer,
    shaped,
    walk,
)
from tilenpu._ir.arith import Expr, Index, index_value, mul
from tilenpu._ir.shapes import dense_strides, elements, unpacked_bytes
from tilenpu._passes.fit.chunks import describe
from tilenpu._passes.fit.narrowing import Window
from tilenpu._passes.fit.tile_limits import Limits
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


class Spill:
    """Room in the workspace for a tile like `value`, in row-major order. Masks are bytes there."""

    def __init__(self, value: ir.Value, reason: str) -> None:
        self.shape, self.element = shape_of(value), element_type(value)
        self.strides = dense_strides(self.shape)
        self.is_mask = str(self.element) == "i1"
        self.stored = ir.Type.parse("i8") if self.is_mask else self.element
        owner = producer(value) or value.owner.owner
        kernel = next(op for op in ancestors(owner) if tile.KERNEL in op.attributes)
        with ir.InsertionPoint.at_block_begin(blocks_of(kernel)[0]), owner.location:
            type = ir.MemRefType.get([elements(value)], self.stored)
            self.base = tile.WorkspaceOp(result=type).result
        cost = f"{unpacked_bytes(value)} bytes of workspace a block"
        remark(owner, f"{describe(value)} is spilled, as {reason}: {cost}")

    def store(
        self, value: ir.Value, offset: Index = 0, strides: Sequence[Index] | None = None
    ) -> None:
        stored = Expr(value).cast("extui", self.stored).value
        steps = [*map(index_value, strides or self.strides)]
        tile.StoreOp(value=stored, base=self.base, offset=index_value(offset), strides=steps)

    def load(
        self,
        shape: Sequence[int] | None = None,
        offset: Index = 0,
        strides: Sequence[Index] | None = None,
        indirect: ir.Value | None = None,
    ) -> ir.Value:
        load = tile.LoadOp(
            base=self.base,
            offset=index_value(offset),
            strides=[*map(index_value, strides or self.strides)],
            indirect=indirect,
            result=shaped(shape or self.shape, self.stored),
        )
        return self.decoded(load.result)

    def decoded(self, stored: ir.Value) -> ir.Value:
        return Expr(stored).differs(0).value if self.is_mask else stored

    def offset_of(self, axis: Axis, window: Window) -> Index:
        return mul(window.start_on(axis), self.strides[axis.number])


def is_spill(op: ir.OpView) -> bool:
    return isinstance(op, tile.AccessOp) and isinstance(producer(op.base), tile.WorkspaceOp)


def spill(value: ir.Value, reason: str, uses: Sequence[Use] | None = None) -> None:
    """Has these uses of a tile, or all, read it back from the workspace."""
    uses = uses_of(value) if uses is None else uses
    room = Spill(value, reason)
    with after_definition(value), value.location:
        room.store(value)
        reloaded = room.load()
    for op, position in uses:
        op.operands[position] = reloaded


def spill_carried_tiles(kernel: ir.OpView, limits: Limits) -> bool:
    """Keeps in the workspace each large tile that a loop or branch carries. True if any was."""
    slots = [slot for op in walk(kernel) if op.regions for slot in slots_of(op)]
    large = [slot for slot in slots if limits.exceeds_as_result(slot.targets[0])]
    for slot in large:
        _spill_slot(slot)
    if large:
        prune(kernel, [], {slot.targets[0] for slot in large}.__contains__)
    return bool(large)


def _spill_slot(slot: Slot) -> None:
    room = Spill(slot.targets[-1], "a loop or branch carries it")
    for source in slot.sources:
        with before(source.op):
            room.store(source.value)
    for target in slot.targets:
        with after_definition(target), target.location:
            target.replace_all_uses_with(room.load())
