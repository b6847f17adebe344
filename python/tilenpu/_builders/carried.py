"""Changes the type in which loops and branches pass values on."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilenpu._analysis.control_flow import Slot, uses_of
from tilenpu._ir import after_definition, before
from tilenpu_dialects.mlir import ir


def carry_as(
    slots: Sequence[Slot],
    type_for: Callable[[ir.Value], ir.Type],
    encode: Callable[[ir.Value], ir.Value],
    decode: Callable[[ir.Value], ir.Value],
) -> None:
    """`encode` builds a value of the new type from one of the old, and `decode` the reverse."""
    for target in (target for slot in slots for target in slot.targets):
        uses = uses_of(target)
        target.set_type(type_for(target))
        with after_definition(target), target.location:
            decoded = decode(target)
        for user, position in uses:
            user.operands[position] = decoded
    for source in (source for slot in slots for source in slot.sources):
        with before(source.op):
            source.op.operands[source.position] = encode(source.value)
