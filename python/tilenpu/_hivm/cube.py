"""What the cube core does for one `mmadL1`, for all that run or translate finished HIVM."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

NO_EVENT = -1
"""The value of an event operand that names no flag."""


class Staging(NamedTuple):
    """MTE1 moves an operand from L1 into one of the cube's own buffers."""

    buffer: Literal["l0a", "l0b", "bias"]
    operand: ir.Value
    filled: ir.Value | None = None
    """The event from MTE2 to MTE1 that it waits for first."""
    freed: ir.Value | None = None
    """The event from MTE1 to MTE2 that it sets afterwards."""


def stagings_of(op: hivm.MmadL1Op) -> list[Staging]:
    """In order. Then M waits for MTE1, by a flag that the program cannot see, and multiplies."""
    a_filled, b_filled, a_freed, b_freed, *_ = op.sync_related_args or [None] * 4
    factors = [Staging("l0a", op.a, a_filled, a_freed), Staging("l0b", op.b, b_filled, b_freed)]
    bias = op.per_channel_bias
    return factors if bias is None else [*factors, Staging("bias", bias)]
