"""Printing and timing around passes, in mlir-opt's formats."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class IRPrinter:
    """Prints the module to standard error around the chosen passes."""

    print_op: Callable[[ir.Operation], str]
    before: Container[str] = ()
    after: Container[str] = ()
    before_all: bool = False
    after_all: bool = False
    only_changes: bool = False

    @contextmanager
    def __call__(self, name: str, module: ir.Operation) -> Iterator[None]:
        if self.before_all or name in self.before:
            _dump(f"Before {name}", self.print_op(module))
        unchanged = self.print_op(module) if self.only_changes else None
        yield
        if (self.after_all or name in self.after) and (text := self.print_op(module)) != unchanged:
            _dump(f"After {name}", text)


def _dump(heading: str, text: str) -> None:
    print(f"// -----// IR Dump {heading} //----- //\n{text.rstrip()}\n", file=sys.stderr)


@dataclass(frozen=True)
class Timer:
    """Adds up the wall time of each pass."""

    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def __call__(self, name: str, module: ir.Operation | None = None) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def report(self) -> str:
        total = sum(self.seconds.values())
        rule = f"==={'-' * 73}==="
        lines = [rule, "... Execution time report ...".center(len(rule)).rstrip(), rule]
        lines += [f"  Total Execution Time: {total:.4f} seconds", ""]
        lines += ["  ----Wall Time----  ----Name----"]
        for name, seconds in [*self.seconds.items(), ("Total", total)]:
            lines.append(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}")
        return "\n".join(lines)
