"""Remarks: what the compiler did to a kernel that its author would want to know."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tilenpu._support.diagnostics import Diagnostic, Where, trace_of

_collected: ContextVar[list[Diagnostic]] = ContextVar("remarks")


def remark(where: Where, message: str) -> None:
    """Tells the user about the source line of an op, a value or an MLIR location."""
    report(Diagnostic("remark", message, trace_of(where)))


def report(diagnostic: Diagnostic) -> None:
    """Records a remark or a warning, once however many ops came from its source line."""
    collected = _collected.get([])
    if diagnostic not in collected:
        collected.append(diagnostic)


@contextmanager
def collect_remarks() -> Iterator[list[Diagnostic]]:
    """Yields a list that gains the remarks and warnings made inside the block."""
    collected: list[Diagnostic] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
