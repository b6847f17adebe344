"""The one op of Triton's GPU dialect that its frontend emits."""

import enum

from tilenpu_dialects.base import Attr, Dialect, Op, attrs


class TritonGPU(Dialect, name="ttg"):
    """Read as input only."""


class Memories(enum.Enum):
    NONE = 0
    LOCAL = 1
    ALL = 31


class BarrierOp(Op, dialect=TritonGPU, name="barrier"):
    """Waits for all threads of the program, and makes their accesses visible to each other.

    ttg.barrier all
    """

    memories = Attr(attrs.integer_enum(Memories), key="addrSpace")
    format = "$memories attr-dict"
