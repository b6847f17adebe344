"""How `tilenpu-run` takes part in the compilations and launches of a script."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from tilenpu._compile.options import Options
    from tilenpu._driver.runner import Instrument
    from tilenpu._driver.source import Source
    from tilenpu._runtime.program import Program
    from tilenpu._targets import Target


class Interceptor:
    """While one is active, in any thread, it makes every program and nothing is cached."""

    active: ClassVar[Interceptor | None] = None

    def __init__(self, instruments: Sequence[Instrument] = ()) -> None:
        self.instruments = instruments

    def compile(self, source: Source, target: Target | None, options: Options) -> Program:
        from tilenpu._runtime.program import compile_source

        return compile_source(source, target, options, self.instruments)

    def before_run(
        self, program: Program, args: Sequence[Any], run: Callable[[Any], Sequence[Any]]
    ) -> None:
        """`run` does with a program of its kind what is about to be done, and gives the outputs."""

    @contextmanager
    def activated(self) -> Iterator[None]:
        Interceptor.active = self
        try:
            yield
        finally:
            Interceptor.active = None
