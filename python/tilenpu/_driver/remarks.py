"""Remarks: what the compiler did to a kernel that its author would want to know."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tilenpu._support.diagnostics import Diagnostic, Where, trace_of

_collected: ContextVar[tuple[list[Diagnostic], ...]] = ContextVar("remarks", default=())
"""Those of each enclosing block, the innermost last."""


def remark(where: Where, message: str) -> None:
    """Tells the user about the source line of an op, a value or an MLIR location."""
    report(Diagnostic("remark", message, trace_of(where)))


def report(diagnostic: Diagnostic) -> None:
    """Records a remark or a warning, once however many ops came from its source line."""
    for collected in _collected.get()[-1:]:
        if diagnostic not in collected:
            collected.append(diagnostic)


def retract(where: Where, words: str) -> None:
    """Takes back the remarks about an op that have these words, as a later pass has mended it."""
    trace = trace_of(where)
    for collected in _collected.get():
        collected[:] = [
            each for each in collected if each.trace != trace or words not in each.message
        ]


@contextmanager
def collect_remarks() -> Iterator[list[Diagnostic]]:
    """Yields a list that gains the remarks and warnings made inside the block."""
    collected: list[Diagnostic] = []
    token = _collected.set((*_collected.get(), collected))
    try:
        yield collected
    finally:
        _collected.reset(token)
