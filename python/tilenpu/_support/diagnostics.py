"""Located messages as plain data: they outlive the IR, and can be pickled and cached."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

Severity: TypeAlias = Literal["error", "warning", "remark", "note"]


@dataclass(frozen=True)
class SourceLine:
    """A position in the user's source. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str = ""

    @classmethod
    def read(cls, file: str, line: int, column: int) -> SourceLine:
        """The position, with the text of its line if the source can still be found."""
        linecache.checkcache(file)
        readable = file in linecache.cache or os.path.isfile(file)
        return cls(file, line, column, linecache.getline(file, line).rstrip() if readable else "")

    @classmethod
    def of_statement(cls, file: str, line: int) -> SourceLine:
        """The position at which the line's text starts."""
        text = cls.read(file, line, 0).text
        return cls(file, line, len(text) - len(text.lstrip()) + 1, text)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> list[str]:
        """The line, and a caret under the column."""
        if not self.text:
            return []
        indent = len(self.text[: max(self.column - 1, 0)].expandtabs())
        return [self.text.expandtabs(), " " * indent + "^"]


Trace: TypeAlias = tuple[SourceLine, ...]
"""A source position, followed by the call sites through which it was inlined."""

Where: TypeAlias = "ir.Operation | ir.OpView | ir.Value | ir.Location | Trace | None"


def remember_source(name: str, text: str) -> None:
    """Lets messages quote `text`, which is in no file, under the file name `name`."""
    linecache.cache[name] = (len(text), None, text.split("\n"), name)


def trace_of(where: Where) -> Trace:
    """The source position of an op, a value or an MLIR location; empty if it has none."""
    if where is None or isinstance(where, tuple):
        return where or ()
    return tuple(_positions(getattr(where, "location", where)))


def _positions(location: ir.Location) -> Iterator[SourceLine]:
    from tilenpu_dialects.mlir import ir

    if isinstance(location, ir.FileLineColLoc):
        yield SourceLine.read(location.filename, location.start_line, location.start_col)
    elif isinstance(location, ir.NameLoc):
        yield from _positions(location.child_loc)
    elif isinstance(location, ir.CallSiteLoc):
        yield from _positions(location.callee)
        yield from _positions(location.caller)
    elif isinstance(location, ir.FusedLoc):
        yield from next(filter(None, map(trace_of, location.locations)), ())


@dataclass(frozen=True)
class Diagnostic:
    """A message about the user's program. It prints as MLIR and Clang print theirs."""

    severity: Severity
    message: str
    trace: Trace = ()
    notes: tuple[Diagnostic, ...] = ()

    @classmethod
    def from_mlir(cls, diagnostic: ir.Diagnostic | ir.DiagnosticInfo) -> Diagnostic:
        from tilenpu_dialects import syntax
        from tilenpu_dialects.mlir import ir

        return cls(
            diagnostic.severity.name.lower(),
            syntax.show(diagnostic.message),
            trace_of(ir.Location.from_attr(diagnostic.location.attr)),  # which downcasts it
            # MLIR attaches the whole op in generic form, which buries the message.
            tuple(
                cls.from_mlir(attached)
                for attached in diagnostic.notes
                if not attached.message.startswith("see current operation")
            ),
        )

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if self.trace:
            first, *callers = self.trace
            lines = [f"{first}: {lines[0]}", *first.excerpt()]
            for caller in callers:
                lines += [f"{caller}: note: called from", *caller.excerpt()]
        return "\n".join([*lines, *map(str, self.notes)])


def note(where: Where, message: str) -> Diagnostic:
    """A second location, or advice, to attach to an error."""
    return Diagnostic("note", message, trace_of(where))


def printable(line: str) -> str:
    """Names and source lines are the user's, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in line)
