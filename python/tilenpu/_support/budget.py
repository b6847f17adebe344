"""What a kernel keeps in each memory, as plain data that outlives the IR."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tilenpu._support.diagnostics import Diagnostic, SourceLine
from tilenpu._support.errors import CompileError

_COLUMNS = ("address", "bytes", "padding", "copies", "live", "last use", "holds", "source")
_NUMERIC_COLUMNS = 4
_ROWS_IN_AN_ERROR = 16


@dataclass(frozen=True)
class Buffer:
    """Bytes that hold one tile, or several in turn where ops work in place."""

    address: int
    size: int
    """Of one copy, without padding."""
    padding: int
    copies: int
    start: int
    end: int
    """It is live from step `start` to step `end`; steps count up through the kernel's text."""
    type: str
    source: SourceLine | None
    last_use: SourceLine | None

    @property
    def total(self) -> int:
        return (self.size + self.padding) * self.copies

    def cells(self) -> tuple[str, ...]:
        numbers = map(str, (self.address, self.size, self.padding, self.copies))
        line = self.source
        source = f"{os.path.basename(line.file)}:{line.line}: {line.text.strip()}" if line else ""
        last_use = f"line {self.last_use.line}" if self.last_use else ""
        return *numbers, f"{self.start}-{self.end}", last_use, self.type, source[:80]


@dataclass(frozen=True)
class Budget:
    """The buffers of one kernel in one memory. It prints as a table."""

    kernel: str
    space: str
    """One of "UB", "L1", "L0C" and "workspace"."""
    capacity: int | None
    """None for the workspace, which is as large as it needs to be."""
    buffers: tuple[Buffer, ...]
    cache: int = 0
    """Bytes beyond the capacity, which SIMT functions need as their data cache."""

    @property
    def peak(self) -> int:
        """The bytes up to the end of the highest buffer."""
        return max(buffer.address + buffer.total for buffer in self.buffers)

    def __str__(self) -> str:
        limit = "for each block" if self.capacity is None else f"of {self.capacity}"
        heading = f"{self.space} of '{self.kernel}': peak {self.peak} bytes {limit}"
        return f"{heading}{self.reservation}\n{_table(self.buffers)}"

    @property
    def reservation(self) -> str:
        """Why the capacity is less than the memory's size, if it is."""
        return f", as SIMT functions keep {self.cache} more for their D-cache" if self.cache else ""

    def fullest_moment(self) -> list[Buffer]:
        """The buffers that are live when most bytes are, largest first."""
        changes = [(buffer.start, buffer.total) for buffer in self.buffers]
        changes += [(buffer.end + 1, -buffer.total) for buffer in self.buffers]
        live = 0
        _, moment = max((live := live + change, time) for time, change in sorted(changes))
        buffers = [buffer for buffer in self.buffers if buffer.start <= moment <= buffer.end]
        return sorted(buffers, key=lambda buffer: -buffer.total)


class OutOfMemoryError(CompileError):
    """A kernel's buffers do not fit a memory, even with one copy of each."""

    def __init__(self, budget: Budget, available: int) -> None:
        self.budget = budget
        self.space = budget.space
        self.needed = budget.peak
        self.available = available
        live = budget.fullest_moment()
        shown = live[:_ROWS_IN_AN_ERROR]
        which = "these" if shown == live else f"these and {len(live) - len(shown)} smaller"
        super().__init__(
            f"{self.space} overflow: '{budget.kernel}' needs {self.needed} bytes, "
            f"but there are {available}{budget.reservation}",
            (live[0].source,) if live[0].source else (),
            (Diagnostic("note", f"{which} buffers are live at once:\n{_table(shown)}"),),
        )


def format_budgets(budgets: Iterable[Budget]) -> str:
    return "\n\n".join(map(str, budgets)) or "no buffer was planned"


def _table(buffers: Sequence[Buffer]) -> str:
    rows = [_COLUMNS, *(buffer.cells() for buffer in buffers)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'>' if i < _NUMERIC_COLUMNS else '<'}{n}" for i, n in enumerate(widths)]
    return "\n".join("  ".join(["", *map(format, row, formats)]).rstrip() for row in rows)


_collected: ContextVar[dict[str, list[Budget]]] = ContextVar("budgets")


def record_budgets(kernel: str, budgets: list[Budget]) -> None:
    """Planning a kernel again replaces its budgets."""
    _collected.get({})[kernel] = budgets


@contextmanager
def collect_budgets() -> Iterator[dict[str, list[Budget]]]:
    """Yields the budgets of the kernels that are planned inside the block, by name."""
    collected: dict[str, list[Budget]] = {}
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
