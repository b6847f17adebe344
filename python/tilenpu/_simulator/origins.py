"""Which part of a model the launches of the moment are for."""

from contextvars import ContextVar
from typing import NamedTuple

from tilenpu._support.diagnostics import SourceLine, Trace


class Origin(NamedTuple):
    op: str
    module: str
    """Its path within the model, such as `layers.0.mlp`."""
    lines: tuple[tuple[str, int], ...]
    """The file and the number of the user's line, and then those of its callers."""

    @property
    def trace(self) -> Trace:
        return tuple(SourceLine.of_statement(file, line) for file, line in self.lines)


_origin: ContextVar[Origin | None] = ContextVar("tilenpu.origin", default=None)
_launches: ContextVar[int] = ContextVar("tilenpu.launches", default=0)

current_origin = _origin.get
set_origin = _origin.set
launches_so_far = _launches.get


def count_launch() -> None:
    _launches.set(_launches.get() + 1)
