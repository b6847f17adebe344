"""Which on-chip buffer will hold a tile, once `tile-place-dots` has run."""

from __future__ import annotations

from enum import Enum

from tilenpu._analysis.control_flow import Slot, Use, slots_of, uses_of
from tilenpu._ir import name_of, producer, users
from tilenpu._passes.cube import capabilities as cube
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ACCUMULATOR = 2
"""Its position among a dot's operands."""


class Space(Enum):
    UB = "UB"
    L1 = "L1"
    L0C = "L0C"


def space_of_use(use: Use) -> Space:
    """Where the op needs its operand."""
    op = use.op
    if cube.is_cube_dot(op):
        return Space.L0C if use.position == _ACCUMULATOR else Space.L1
    if isinstance(op, tile.TransposeOp):
        for_dots = all(space_of_use(each) is Space.L1 for each in uses_of(op.result))
        return Space.L1 if for_dots and is_loadable(op.result) else Space.UB
    if isinstance(op, tile.StoreOp):
        return space_of_result(use.value) if _is_only_stored(use.value) else Space.UB
    if name_of(op) == "arith.truncf":
        return space_of_result(op.result)
    slot = _slot_fed_by(use)
    return Space.L0C if slot and _is_accumulator(slot) else Space.UB


def space_of_result(value: ir.Value) -> Space:
    """Where a tile is computed. One that `is_loadable` may also go straight to L1."""
    op = producer(value)
    if op is not None and name_of(op) == "arith.truncf":
        is_fused = cube.epilogue_of(op.operands[0]) == [op] and _is_only_stored(value)
        return space_of_result(op.operands[0]) if is_fused else Space.UB
    slot = _slot_named(value)
    on_cube = _is_accumulator(slot) if slot else cube.is_cube_dot(op)
    return Space.L0C if on_cube else Space.UB


def is_loadable(value: ir.Value) -> bool:
    """Whether the cube can read the tile from global memory by itself."""
    op = producer(value)
    if op is not None and cube.swaps_rows_and_columns(op):
        return is_loadable(op.source)
    return cube.reaches_l1(op)


def is_bias(value: ir.Value) -> bool:
    """Whether it is one of the steps from a loaded row to an accumulator that starts from it."""
    op = producer(value)
    is_row = isinstance(op, tile.ReshapeOp) and shape_of(op.result) == [1, *shape_of(op.source)]
    return cube.bias_of(value) is not None or (is_row and is_loadable(value.owner.operands[0]))


def starts_on_cube(accumulator: ir.Value) -> bool:
    """Whether the cube can add products to the tile without the vector unit."""
    if cube.is_zero(accumulator) or cube.bias_of(accumulator) is not None:
        return True
    return cube.only_use(accumulator) is not None and space_of_result(accumulator) is Space.L0C


def _is_only_stored(value: ir.Value) -> bool:
    return all(map(cube.stores_directly, users(value)))


def _for_slots(op: ir.OpView) -> list[Slot]:
    return slots_of(op) if name_of(op) == "scf.for" else []


def _slot_fed_by(use: Use) -> Slot | None:
    owner = use.op.operation.parent.opview if name_of(use.op) == "scf.yield" else use.op
    return next((slot for slot in _for_slots(owner) if use in slot.sources), None)


def _slot_named(value: ir.Value) -> Slot | None:
    owner = producer(value) or value.owner.owner
    return next((slot for slot in _for_slots(owner) if value in slot.targets), None)


def _is_accumulator(slot: Slot) -> bool:
    loop, position = initial = slot.sources[0]
    adds_products = cube.accumulates_into(loop.op_operands[position]) is not None
    return adds_products and starts_on_cube(initial.value)
