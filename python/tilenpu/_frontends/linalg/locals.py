"""Finds the buffers of a kernel that can be tiles, and the loops and branches that change them."""

from __future__ import annotations

from collections import defaultdict

from tilenpu import _ir
from tilenpu_dialects.mlir import ir

_BUFFERS = ("memref.alloc", "memref.alloca", "bufferization.to_buffer")
_ALIASES = ("memref.subview", "memref.cast")
_READERS = ("memref.load", "memref.dim", "memref.dealloc", "bufferization.to_tensor", "annotation.")
# The position of the operand that each writes.
_WRITERS = {"memref.copy": 1, "memref.store": 1, "bufferization.materialize_in_destination": 1}


def first_output(op: ir.OpView) -> int:
    """Where the outputs of a linalg op start."""
    if "operandSegmentSizes" in op.attributes:
        return int(op.attributes["operandSegmentSizes"][0])
    return len(op.operands) // 2 if _ir.name_of(op) == "linalg.reduce" else len(op.operands) - 1


class Locals:
    """A buffer is a tile if it is only sliced, read and written. Any other needs an address."""

    def __init__(self, ops: list[ir.OpView]) -> None:
        self.tiles: set[ir.Value] = set()
        self.changed_by: dict[ir.Operation, dict[ir.Value, None]] = defaultdict(dict)
        for op in ops:
            if _ir.name_of(op) in _BUFFERS and (writers := _writers_of(op.result)) is not None:
                self.tiles.add(op.result)
                for writer in writers:
                    self._record(op, writer.operation)

    def _record(self, buffer: ir.OpView, writer: ir.Operation) -> None:
        while writer.block != buffer.operation.block:
            writer = writer.parent
            self.changed_by[writer][buffer.result] = None


def _writers_of(buffer: ir.Value) -> list[ir.OpView] | None:
    """None if some use is not known."""
    writers, pending = [], [buffer]
    while pending:
        for use in pending.pop().uses:
            op, position = use.owner.opview, use.operand_number
            name = _ir.name_of(op)
            if name in _ALIASES:
                pending.append(op.result)
            elif name in _WRITERS:
                writers += [op] if position == _WRITERS[name] else []
            elif name.startswith("linalg."):
                writers += [op] if position >= first_output(op) else []
            elif not name.startswith((*_READERS, "hfusion.")):
                return None
    return writers
