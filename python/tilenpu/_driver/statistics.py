"""What each pass does to the number of ops of each kind."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tilenpu._driver.instruments import banner
from tilenpu._driver.steps import Step, as_group, name_of_step
from tilenpu._ir import name_of, walk

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir


class Statistics:
    """The instrument that adds up the net change over the runs of each pass."""

    def __init__(self) -> None:
        self._runs: Counter[str] = Counter()
        self._changes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    @contextmanager
    def __call__(self, step: Step, module: ir.Operation) -> Iterator[None]:
        if as_group(step):
            yield
            return
        before = Counter(map(name_of, walk(module)))
        yield
        self._runs[name := name_of_step(step)] += 1
        self._changes[name].update(map(name_of, walk(module)))
        self._changes[name].subtract(before)

    def report(self) -> str:
        lines = banner("Pass statistics report")
        for name, runs in self._runs.items():
            lines += [name, f"  (S) {runs:5} runs"]
            changes = sorted(self._changes[name].items())
            lines += (f"  (S) {change:+5} {op}" for op, change in changes if change)
        return "\n".join(lines)
