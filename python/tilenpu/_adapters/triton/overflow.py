"""Overflow of an on-chip buffer, as the error on which Triton's autotuner skips a config."""

from triton.runtime.errors import OutOfResources

from tilenpu._support.budget import OutOfMemoryError
from tilenpu._support.errors import CompileError


class TileOverflowError(CompileError, OutOfResources):
    """It reads as the compiler's own error does, with the table of buffers and the advice."""

    def __init__(self, overflow: OutOfMemoryError) -> None:
        OutOfResources.__init__(self, overflow.needed, overflow.available, overflow.space)
        self.message, self.trace, self.notes = overflow.message, overflow.trace, overflow.notes
