"""Finds the loads whose `other` cannot reach memory, which saves filling their buffers."""

from __future__ import annotations

from tilenpu._ir import before, is_elementwise, replace, walk
from tilenpu._passes import vector_unit
from tilenpu._passes.outline.masks import is_mask
from tilenpu._passes.to_ave import instructions as register_instructions
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


def drop_unread_padding(kernel: ir.OpView, has_registers: bool) -> None:
    for op in [op for op in walk(kernel) if isinstance(op, tile.LoadOp)]:
        if op.other is not None and _is_only_stored_within_bounds(op, has_registers):
            with before(op):
                replace(op, op.rebuild(other=None, result=op.result.type).result)


def _is_only_stored_within_bounds(load: tile.LoadOp, has_registers: bool) -> bool:
    reached, pending = {load.result}, [load.result]
    while pending:
        value = pending.pop()
        for user in (use.owner.opview for use in value.uses):
            if isinstance(user, tile.StoreOp) and _skips_the_same(user, load, value):
                continue
            if not _keeps_elements_apart(user, has_registers):
                return False
            pending += set(user.results) - reached
            reached.update(user.results)
    return True


def _skips_the_same(store: tile.StoreOp, load: tile.LoadOp, value: ir.Value) -> bool:
    chooses = [each for each in (store.indirect, store.mask) if each is not None]
    has_bounds = load.lower in ([], store.lower) and load.upper in ([], store.upper)
    return has_bounds and value not in chooses and (load.mask is None or load.mask in chooses)


def _keeps_elements_apart(op: ir.OpView, has_registers: bool) -> bool:
    """A scalar loop may branch on an element, and in UB eight elements of a mask share a byte."""
    if not is_elementwise(op):
        return False
    if has_registers:
        return register_instructions.executes(op)
    return vector_unit.executes(op) and not is_mask(op.result)
