"""Compiles one source in several ways, and runs the results, each time in a subprocess."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tilenpu._bisect.results import Arguments, Results
from tilenpu._compile.options import Options
from tilenpu._driver import Step
from tilenpu._driver.child import Died, in_child
from tilenpu._driver.pipeline_text import spell_step
from tilenpu._driver.source import Source
from tilenpu._driver.steps import name_of_step
from tilenpu._ir import blocks_of
from tilenpu._runtime.interception import Interceptor
from tilenpu._runtime.program import Program, compile_source
from tilenpu._simulator import current_device, device
from tilenpu._support.errors import Error
from tilenpu._targets import Target
from tilenpu_dialects import syntax
from tilenpu_dialects.mlir import ir

_T = TypeVar("_T")

# What has taken this many times longer than all before it, and at least so many seconds, hangs.
_PATIENCE, _LEAST_TIMEOUT = 20, 10.0


class Change(NamedTuple):
    """What a pass did to one module, as text with locations."""

    passes: str
    before: str
    after: str | None = None
    """None if the pass failed."""


@dataclass
class Build:
    program: Program | None = None
    error: Error | None = None
    last_pass: str = ""
    changes: dict[str, Change] = field(default_factory=dict)
    """By the kernel, those of the pass that was watched."""


class Trials:
    def __init__(
        self, source: Source, target: Target | None, is_whole: bool, timeout: float | None
    ) -> None:
        self._source, self._target, self._is_whole = source, target, is_whole
        self._timeout = timeout
        self._longest = 0.0
        self._builds: dict[tuple[Options, str], Build] = {}

    def build(self, options: Options, watched: str) -> Build:
        """`watched` is the name of the pass, or the names of the passes, whose IR to keep."""
        if (options, watched) not in self._builds:
            build = self._builds[options, watched] = Build()

            def compile(tell: Callable[[Any], None]) -> bytes:
                watcher = _Watcher(watched.split(","), self._is_whole, tell)
                return compile_source(self._source, self._target, options, [watcher]).to_bytes()

            def listen(news: str | dict[str, Change]) -> None:
                if isinstance(news, str):
                    build.last_pass = news
                else:
                    build.changes |= news

            try:
                build.program = Program.from_bytes(self._isolated(compile, not watched, listen))
            except Error as error:
                build.error = error
        return self._builds[options, watched]

    def run(
        self, arguments: Arguments, run: Callable[[], Sequence[Any]], is_first: bool
    ) -> Results:
        """With the checker on. Raises what went wrong."""
        chip = current_device().chosen

        def checked(_: object) -> Results:
            with device(chip.name if chip else None, check=True):
                return arguments.results(run())

        try:
            return self._isolated(checked, is_first)
        finally:
            arguments.restore()

    def _isolated(
        self, work: Callable[[Callable[[Any], None]], _T], is_trusted: bool, *listen: Any
    ) -> _T:
        """Trusted work takes as long as it needs, and so tells how long the rest may take."""
        patience = None if is_trusted else max(_LEAST_TIMEOUT, _PATIENCE * self._longest)

        def unwatched(tell: Callable[[Any], None]) -> _T:
            Interceptor.active = None
            return work(tell)

        start = time.monotonic()
        try:
            advice = " (see --bisect-timeout)"
            return in_child(unwatched, self._timeout or patience, *listen, advice=advice)
        except Died:
            start = time.monotonic()
            raise
        finally:
            self._longest = max(self._longest, time.monotonic() - start)


@dataclass
class _Watcher:
    """The instrument that tells of each pass as it starts, and of the last run of some."""

    names: list[str]
    has_many_kernels: bool
    tell: Callable[[Any], None]
    _change: Change | None = None

    @contextmanager
    def __call__(self, step: Step, module: ir.Operation) -> Iterator[None]:
        self.tell(name := name_of_step(step))
        if name not in self.names:
            self._change = None
            yield
            return
        symbols = (str(op.attributes.get("sym_name")) for op in blocks_of(module)[0].operations)
        kernel = " ".join(symbols) if self.has_many_kernels else ""
        if self._change is None or name == self.names[0]:
            change = Change(spell_step(step), syntax.print_op(module, locations=True))
        else:
            change = Change(f"{self._change.passes},{spell_step(step)}", self._change.before)
        self.tell({kernel: change})
        yield
        self._change = change._replace(after=syntax.print_op(module, locations=True))
        self.tell({kernel: self._change})
