"""The marks on barriers that say how far a core has come with the ticket lock of its atomics."""

from __future__ import annotations

from enum import IntEnum

from tilenpu._support.errors import CompileError
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

TICKET = hivm.PipeBarrierOp.TICKET


class Ticket(IntEnum):
    """What follows the barrier. The simulator's `Ticket` has the same order."""

    NONE = 0
    DRAWING = 1
    WAITING = 2
    INSIDE = 3
    LEAVING = 4

    def mark(self, barrier: ir.OpView) -> None:
        barrier.attributes[TICKET] = ir.StringAttr.get(self.name.lower())


def ticket_of(op: ir.OpView) -> Ticket | None:
    if (mark := op.attributes.get(TICKET)) is None:
        return None
    if not isinstance(mark, ir.StringAttr) or mark.value.upper() not in Ticket.__members__:
        names = ", ".join(stage.name.lower() for stage in Ticket)
        raise CompileError.at(op, f"'{TICKET}' must be one of {names}")
    return Ticket[mark.value.upper()]
