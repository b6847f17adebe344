"""Where the tiles of one vector function are, and which of their buffers can be one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilenpu._analysis.layout import byte_size
from tilenpu._ir import constant
from tilenpu._passes.outline.builder import Outliner
from tilenpu._passes.to_ave.groups import Node
from tilenpu_dialects import ave
from tilenpu_dialects.mlir import ir

_EVERY_ACCESS = 0
"""The vendor's code for a barrier between all of a function's loads and stores."""


class _Read(NamedTuple):
    barriers: int
    """How many came before."""
    phase: int
    in_order: bool
    """Whether each point of the nest touches its own element."""


class Storage:
    """`current` gives the tile that an earlier call has made in place of one of the kernel's."""

    def __init__(
        self, function: Outliner, outputs: Sequence[Node], current: Mapping[ir.Value, ir.Value]
    ) -> None:
        self._function, self._outputs, self._current = function, outputs, current
        self.registers: dict[Node, ir.Value] = {}
        """Reductions to one element, which stay in the first lane of a register."""
        self.written: dict[Node, ir.Value] = {}
        self.overwrites: list[tuple[ir.Value, ir.Value]] = []
        self._reads: dict[ir.Value, set[_Read]] = {}
        self._in_flight: set[Node] = set()
        self._barriers = self._phase = 0

    def is_output(self, node: Node) -> bool:
        return node in self._outputs

    def scalar(self, value: ir.Value) -> ir.Value:
        return self._function.read(value)

    def begin_phase(self, phase: int, reads: Sequence[Node]) -> None:
        """The chip orders a load after a store only across a barrier."""
        self._phase = phase
        if self._in_flight.intersection(reads).difference(self.registers):
            ave.MemBarOp(constant(_EVERY_ACCESS, "i32"))
            self._barriers += 1
            self._in_flight.clear()

    def read(self, node: Node, in_order: bool) -> ir.Value:
        if node in self.written:
            return self.written[node]
        buffer = self._function.read(self._current.get(node.value, node.value))
        self._reads.setdefault(buffer, set()).add(_Read(self._barriers, self._phase, in_order))
        self.overwrites = [pair for pair in self.overwrites if pair[1] != buffer]
        return buffer

    def write(self, node: Node, in_order: bool) -> ir.Value:
        if node not in self.written:
            self.written[node] = self._function.output(node.value.type)
        buffer = self.written[node]
        self.overwrites = [pair for pair in self.overwrites if pair[0] != buffer]
        self._in_flight.add(node)
        alongside = _Read(self._barriers, self._phase, in_order=True) if in_order else None
        self.overwrites += [
            (buffer, source)
            for source, reads in self._reads.items()
            if source.type.shape == buffer.type.shape
            and byte_size(source.type) == byte_size(buffer.type)
            and all(read.barriers < self._barriers or read == alongside for read in reads)
        ]
        return buffer
