"""The user's names and lines behind ops and values."""

from __future__ import annotations

import os
import re

from tilenpu._emitter.code import identifier
from tilenpu._support.diagnostics import SourceLine, trace_of
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_LIBRARY = re.compile(r"[/\\](triton[/\\]language|tilenpu[/\\](compat|_adapters))[/\\]")
_ASSIGNMENT = re.compile(r"\s*%?(\w+)\s*[-+*/&|^]?=(?!=)")
_LOOP = re.compile(r"\s*for (\w+) in ")
_LONGEST_QUOTE = 100


class Origins:
    def __init__(self) -> None:
        self._lines: dict[ir.Attribute, SourceLine | None] = {}

    def name(self, where: ir.OpView | ir.Value) -> str:
        """The variable that it is assigned to, or nothing."""
        location = where.location
        if isinstance(location, ir.NameLoc):
            return identifier(location.name_str)
        return self._first_name(_ASSIGNMENT, location)

    def index_name(self, loop: ir.OpView) -> str:
        """The variable of the `for` statement that it comes from, or nothing."""
        return self._first_name(_LOOP, loop.location)

    def citation(self, op: ir.OpView) -> str:
        """A line of Python stands for many ops. Of MLIR, only those on tiles are worth citing."""
        line = self._line(op.location)
        if line is None:
            return ""
        place = f"{os.path.basename(line.file)}:{line.line}"
        if not line.file.endswith(".py"):
            is_tile_op = isinstance(op, hivm.StructuredOp)
            return f"{place}: {op.operation.name.removeprefix('hivm.hir.')}" * is_tile_op
        return f"{place}: {line.text.strip()[:_LONGEST_QUOTE]}".removesuffix(": ")

    def _first_name(self, statement: re.Pattern[str], location: ir.Location) -> str:
        line = self._line(location)
        found = statement.match(line.text) if line else None
        return identifier(found[1]) if found else ""

    def _line(self, location: ir.Location) -> SourceLine | None:
        if (key := location.attr) not in self._lines:
            trace = trace_of(location)
            own = (line for line in trace if not _LIBRARY.search(line.file))
            self._lines[key] = next(own, trace[-1] if trace else None)
        return self._lines[key]
