"""A thread's place in a node: a rank's own thread, or one of its streams."""

from __future__ import annotations

import functools
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tilenpu import _native
from tilenpu._simulator.node.segment import Segment
from tilenpu._support.diagnostics import Diagnostic, SourceLine, Trace
from tilenpu._support.errors import DeviceError

if TYPE_CHECKING:
    from tilenpu._simulator.node.members import Member

_T = TypeVar("_T")
_LIBRARIES = ("tilenpu", "tilenpu_tools", "torch", "triton", "contextlib", "threading")
Line = tuple[str, int]
"""A file and a line in it, which is cheaper to find and to send than a Trace."""


class Past(NamedTuple):
    """All that an actor had done and heard of at some moment."""

    cycles: float
    knowledge: bytes


class Actor:
    def __init__(self, member: Member, segment: Segment, rank: int, stream: int) -> None:
        self.member = member
        self.port = _native.Port(segment.address, segment.file, segment.ranks, rank, stream)
        self.name = self.port.name()
        self._segment = segment  # which the port points into
        self._kernels: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._lines: dict[Line, int] = {}

    @property
    def past(self) -> Past:
        return Past(self.port.now, self.port.knowledge())

    def follow(self, past: Past) -> None:
        """Its next launch comes after that, for the checker and for the timing model."""
        self.port.now = max(self.port.now, past.cycles)
        self.port.learn(past.knowledge)

    def introduce(self, kernel: object, traces: Callable[[], Sequence[Trace]]) -> None:
        """Lets other ranks name the lines of the kernel that is about to be launched."""
        if kernel not in self._kernels:
            self._kernels[kernel] = self._publish(traces())
        self.port.source = self._kernels[kernel]

    def trace_at(self, source: int, site: int) -> Trace:
        traces = json.loads(self.port.published(source))
        return tuple(SourceLine(*each) for each in traces[site]) if site < len(traces) else ()

    def wait_for(self, poll: Callable[[], _T | None], waiting: Callable[[], str]) -> _T:
        """Polls until that gives something. Raises DeviceError if nothing ever can."""
        self.port.advance()
        while True:
            seen = self.port.version
            if (result := poll()) is not None:
                return result
            outcome = self.port.nap(seen)
            if outcome is True:
                if (line := users_line()) not in self._lines:
                    self._lines[line] = self._publish([trace_of_line(line)])
                outcome = self.port.stall(seen, self._lines[line], waiting())
            if isinstance(outcome, tuple):
                raise self._error(outcome)

    def _error(self, fault: Any) -> DeviceError:
        kind, message, _, _, _, notes = fault
        attached = (
            Diagnostic("note", text, self.trace_at(*at) if at else ()) for at, text in notes
        )
        return DeviceError(kind, message, trace_of_line(users_line()), tuple(attached))

    def _publish(self, traces: Sequence[Trace]) -> int:
        lines = [[(at.file, at.line, at.column, at.text) for at in trace] for trace in traces]
        return self.port.publish(json.dumps(lines))


_of_thread: ContextVar[Actor | None] = ContextVar("tilenpu.actor", default=None)
_of_process: list[Actor] = []
os.register_at_fork(after_in_child=_of_process.clear)


def current_actor() -> Actor | None:
    return _of_thread.get() or (_of_process[0] if _of_process else None)


@contextmanager
def acting_as(actor: Actor) -> Iterator[None]:
    token = _of_thread.set(actor)
    try:
        yield
    finally:
        _of_thread.reset(token)


def set_actor_of_process(actor: Actor | None) -> None:
    _of_process[:] = [actor] if actor else []


def users_line() -> Line:
    """The innermost call that is not made by this package, torch or Triton."""
    frame: Any = sys._getframe(1)
    while frame.f_back and _is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


@functools.cache
def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def trace_of_line(line: Sequence[Any]) -> Trace:
    return (SourceLine.of_statement(*line),)
