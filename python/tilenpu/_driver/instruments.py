"""Printing and timing around passes, in mlir-opt's formats."""

from __future__ import annotations

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tilenpu._driver.diff import diff_text
from tilenpu._driver.steps import Step, as_group, name_of_step, nesting_of
from tilenpu._support.errors import CompileError

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir


def dump_text(heading: str, text: str) -> str:
    return f"// -----// IR Dump {heading} //----- //\n{text.rstrip()}\n"


def banner(title: str) -> list[str]:
    rule = f"==={'-' * 73}==="
    return [rule, f"... {title} ...".center(len(rule)).rstrip(), rule]


@dataclass
class IRPrinter:
    """Prints what the chosen passes run on to standard error. `name#2` is a second run."""

    print_op: Callable[..., str]
    before: Set[str] = frozenset()
    after: Set[str] = frozenset()
    before_all: bool = False
    after_all: bool = False
    only_changes: bool = False
    after_failure: bool = False
    module_scope: bool = False
    diff: Set[str] = frozenset()
    diff_all: bool = False
    seen: set[str] = field(default_factory=set, init=False)
    """Every name that a pass has run under."""
    _runs: Counter[str] = field(default_factory=Counter, init=False)
    _module: ir.Operation | None = field(default=None, init=False)

    @contextmanager
    def __call__(self, step: Step, module: ir.Operation) -> Iterator[None]:
        name = name_of_step(step)
        names = {name, f"{name}#{self._count_run(name, module)}"}
        self.seen |= names
        wants_diff = names & self.diff or (self.diff_all and not as_group(step))
        original = self.print_op(module) if wants_diff else None
        if self.before_all or names & self.before:
            self._dump(f"Before {name}", self._texts(step, module))
        is_wanted = self.after_all or bool(names & self.after)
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
        if original and (change := diff_text(name, original, self.print_op(module))):
            print(change, file=sys.stderr)

    def _count_run(self, name: str, module: ir.Operation) -> int:
        """Each kernel, and each attempt to fit one, has a module of its own and counts from 1."""
        if self._module is None or self._module != module:
            self._module, self._runs = module, Counter()
        self._runs[name] += 1
        return self._runs[name]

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

    def report(self, as_list: bool = False) -> str:
        total = sum(seconds for path, seconds in self._seconds.items() if len(path) == 1)
        if as_list:
            rows = [(path[-1], seconds) for path, seconds in self._seconds.items()]
            rows.sort(key=lambda row: -row[1])
        else:
            rows = [("  " * (len(p) - 1) + p[-1], seconds) for p, seconds in self._seconds.items()]
        lines = banner("Execution time report")
        lines += [f"  Total Execution Time: {total:.4f} seconds", ""]
        lines += ["  ----Wall Time----  ----Name----"]
        for name, seconds in [*rows, ("Total", total)]:
            lines.append(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}")
        return "\n".join(lines)
