"""Printing and timing around passes, in mlir-opt's formats."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tilenpu._driver.steps import Step, as_group, name_of_step, nesting_of
from tilenpu._support.errors import CompileError

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir


def dump_text(heading: str, text: str) -> str:
    return f"// -----// IR Dump {heading} //----- //\n{text.rstrip()}\n"


@dataclass(frozen=True)
class IRPrinter:
    """Prints what the chosen passes run on to standard error."""

    print_op: Callable[..., str]
    before: Container[str] = ()
    after: Container[str] = ()
    before_all: bool = False
    after_all: bool = False
    only_changes: bool = False
    after_failure: bool = False
    module_scope: bool = False

    @contextmanager
    def __call__(self, step: Step, module: ir.Operation) -> Iterator[None]:
        name = name_of_step(step)
        if self.before_all or name in self.before:
            self._dump(f"Before {name}", self._texts(step, module))
        is_wanted = self.after_all or name in self.after
        unchanged = set(self._texts(step, module)) if is_wanted and self.only_changes else ()
        try:
            yield
        except CompileError:
            if (is_wanted or self.after_failure) and not as_group(step):
                self._dump(f"After {name} Failed", [module.get_asm(print_generic_op_form=True)])
            raise
        if is_wanted and not self.after_failure:
            changed = [text for text in self._texts(step, module) if text not in unchanged]
            self._dump(f"After {name}", changed)

    def _texts(self, step: Step, module: ir.Operation) -> list[str]:
        """The module, or each op that a nested pass runs on."""
        ops = [module]
        for name in () if self.module_scope else nesting_of(step):
            blocks = (block for op in ops for region in op.regions for block in region.blocks)
            ops = [op for block in blocks for op in block if name in (op.operation.name, "any")]
        return list(map(self.print_op, ops))

    @staticmethod
    def _dump(heading: str, texts: list[str]) -> None:
        for text in texts:
            print(dump_text(heading, text), file=sys.stderr)


class Timer:
    """Adds up the wall time of each pass, under the group that it is in."""

    def __init__(self) -> None:
        self._seconds: defaultdict[tuple[str, ...], float] = defaultdict(float)
        self._path: tuple[str, ...] = ()

    @contextmanager
    def __call__(self, step: Step, module: ir.Operation | None = None) -> Iterator[None]:
        outer, start = self._path, time.perf_counter()
        path = self._path = (*outer, name_of_step(step))
        self._seconds[path] += 0  # so that a group is listed ahead of its passes
        try:
            yield
        finally:
            self._path = outer
            self._seconds[path] += time.perf_counter() - start

    @property
    def names(self) -> set[str]:
        """Those of the passes that have run."""
        return {path[-1] for path in self._seconds}

    def report(self, as_list: bool = False) -> str:
        total = sum(seconds for path, seconds in self._seconds.items() if len(path) == 1)
        if as_list:
            rows = [(path[-1], seconds) for path, seconds in self._seconds.items()]
            rows.sort(key=lambda row: -row[1])
        else:
            rows = [("  " * (len(p) - 1) + p[-1], seconds) for p, seconds in self._seconds.items()]
        rule = f"==={'-' * 73}==="
        lines = [rule, "... Execution time report ...".center(len(rule)).rstrip(), rule]
        lines += [f"  Total Execution Time: {total:.4f} seconds", ""]
        lines += ["  ----Wall Time----  ----Name----"]
        for name, seconds in [*rows, ("Total", total)]:
            lines.append(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}")
        return "\n".join(lines)
