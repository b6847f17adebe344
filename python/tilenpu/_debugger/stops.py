"""Places in a kernel's source at which its variables are shown: to pdb, or to `capture`."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilenpu._support.errors import Error

if TYPE_CHECKING:
    from tilenpu._debugger.recording import Call, Recorder
    from tilenpu._runtime.snapshots import Array


@dataclass(frozen=True)
class Place:
    name: str
    line: int
    file: str | None
    """The end of its path. None is any file of the user's."""


@dataclass
class Capture:
    place: Place
    program: tuple[int, ...]
    tiles: list[Array] = field(default_factory=list)
    names: set[str] | None = None
    """The variables that the line has, once a kernel with that line has been launched."""


@dataclass(frozen=True)
class Stop:
    """A probe of variables. It is a `breakpoint()` unless it has a `place`."""

    file: str
    line: int
    function: str
    kinds: dict[str, str]
    """For each value of the probe, by its name: "plain", "unsigned", or "pointer" and its bytes."""
    constants: dict[str, Any]
    place: Place | None = None
    names: frozenset[str] = frozenset()
    """All that could be captured there."""


_captures: ContextVar[tuple[Capture, ...]] = ContextVar("tilenpu.captures", default=())
active_captures = _captures.get


@contextmanager
def capture(name: str, line: int | str, program: int | Sequence[int] = 0) -> Iterator[list[Array]]:
    """Yields a list that gains the value of a kernel's variable each time `line` has run.

    `line` is a number, or "FILE:NUMBER". `program` is a program id, of up to three numbers.
    """
    file, _, number = str(line).rpartition(":")
    if not number.isdecimal():
        raise ValueError(f"line must be a number or 'FILE:NUMBER', not {line!r}")
    ids = [operator.index(i) for i in (program if isinstance(program, Sequence) else [program])]
    if not 1 <= len(ids) <= 3 or min(ids) < 0:
        raise ValueError(f"program must be one to three ids, none negative, not {program!r}")
    request = Capture(Place(name, int(number), file or None), (*ids, 0, 0)[:3])
    token = _captures.set((*_captures.get(), request))
    try:
        yield request.tiles
    finally:
        _captures.reset(token)
    if request.names is None:
        raise Error(f"no kernel that was launched has a statement at line {line}")
    if name not in request.names:
        raise Error(f"line {line} has no tile '{name}'; it has {', '.join(sorted(request.names))}")


def visit(recorder: Recorder, stops: Sequence[Stop], call: Call) -> None:
    """Serves the active captures and the breakpoints, program by program."""
    captures = active_captures()
    for stop in stops:
        for request in (each for each in captures if each.place == stop.place):
            request.names = (request.names or set()) | stop.names
    in_grid = [each.program for each in captures if all(map(operator.lt, each.program, call.grid))]
    has_breakpoints = any(stop.place is None for stop in stops)
    for program, events in recorder.record(call, None if has_breakpoints else in_grid):
        for number, arrays in events:
            stop = stops[number]
            variables = {
                name: _shown(array, kind, call)
                for (name, kind), array in zip(stop.kinds.items(), arrays, strict=True)
            }
            if stop.place is None:
                scalars = {name: array[()] for name, array in variables.items()}
                _enter_debugger(stop, {"program_id": program} | stop.constants | scalars)
            for request in captures:
                if (request.place, request.program) == (stop.place, program):
                    request.tiles += variables.values()


def _shown(array: Array, kind: str, call: Call) -> Array:
    """A pointer is shown as offsets, in elements, from the argument that it is nearest to."""
    if kind == "unsigned":
        return array.view(f"u{array.itemsize}").copy()
    if not kind.startswith("pointer"):
        return array.copy()
    first = int(array.flat[0])

    def distance(region: Any) -> tuple[int, int]:
        offset = first - region.pointer
        return max(region.begin - offset, offset + 1 - region.end, 0), abs(offset)

    nearest = min(call.regions, key=distance)
    offsets: Array = array.copy()
    offsets -= nearest.pointer
    offsets //= int(kind.removeprefix("pointer"))
    return offsets


def _enter_debugger(stop: Stop, variables: dict[str, Any]) -> None:
    """In a frame that claims to be the kernel's, as at a `breakpoint()` in any Python function."""
    import numpy as np

    tree = ast.increment_lineno(ast.parse("__hook__()\npass"), stop.line - 1)
    code = compile(tree, stop.file, "exec").replace(co_name=stop.function)
    exec(code, {"np": np, "__hook__": sys.breakpointhook}, variables)
