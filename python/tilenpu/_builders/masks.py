"""On a chip with mask registers, a mask in UB is a byte for each element, either 0 or 1."""

from __future__ import annotations

from tilenpu._analysis.control_flow import slots_of
from tilenpu._builders.carried import carry_as
from tilenpu._ir import (
    element_type,
    erase_dead_ops,
    is_tile,
    producer,
    reshape,
    walk,
    with_element,
)
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_FROM_BYTES = "outlined.from_bytes"


def is_mask(value: ir.Value) -> bool:
    return is_tile(value) and str(element_type(value)) == "i1"


def bytes_to_mask(stored: ir.Value) -> ir.Value:
    mask = Expr(stored).differs(0).value
    mask.owner.attributes[_FROM_BYTES] = ir.UnitAttr.get()
    return mask


def is_from_bytes(op: ir.OpView) -> bool:
    return _FROM_BYTES in op.attributes


def stored_bytes(mask: ir.Value) -> ir.Value | None:
    """The bytes that the mask was made from, in any shape, if it was."""
    while isinstance(op := producer(mask), tile.ReshapeOp):
        mask = op.source
    return op.operands[0] if op is not None and is_from_bytes(op) else None


def mask_to_bytes(mask: ir.Value) -> ir.Value:
    stored = stored_bytes(mask)
    return (
        Expr(mask).cast("extui", "i8").value if stored is None else reshape(stored, shape_of(mask))
    )


def carry_as_bytes(kernel: ir.OpView) -> None:
    """Makes loops and branches pass on bytes instead of masks."""
    slots = [slot for op in walk(kernel) for slot in slots_of(op) if is_mask(slot.targets[0])]
    if slots:
        carry_as(slots, lambda mask: with_element(mask, "i8"), mask_to_bytes, bytes_to_mask)
        erase_dead_ops(kernel)
