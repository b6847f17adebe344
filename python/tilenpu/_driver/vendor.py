"""The vendor's passes: the names that ours answer to, and running theirs in bishengir-opt."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tilenpu._support.diagnostics import SourceLine, note
from tilenpu._support.errors import CompileError

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

PREFIX = "vendor-"

ALIASES = {
    "cv-pipelining": "hivm-pipeline-cores",
    "hivm-aggregated-decompose-op": "hivm-decompose-op",
    "hivm-cross-core-gss": "hivm-inject-block-sync",
    "hivm-delayed-cross-core-gss": "hivm-inject-block-sync",
    "hivm-graph-sync-solver": "hivm-inject-sync",
    "hivm-infer-mem-scope": "hivm-bufferize",
    "hivm-insert-load-store-for-mix-cv": "hivm-insert-transfers",
    "hivm-insert-load-store-for-scalar": "hivm-send-scalars",
    "hivm-plan-memory-regbase": "hivm-plan-memory",
}
"""Our pass for each of the vendor's that does its job under another name."""

_TOOLS = {"910B": "bishengir-opt", "950": "bishengir-opt-a5"}
_ONLY_OURS = {
    "tile": "put it after convert-tile-to-hivm",
    "outlined": "run hivm-lower-outlined-calls and hivm-restrict-to-vendor ahead of it",
}
_ERROR = re.compile(r'^(?:loc\(")?([^"\n]+?)"?:(\d+):(\d+)\)?: error: (.*)', re.MULTILINE)


@dataclass(frozen=True)
class VendorPass:
    """A pass, or a named pipeline, of bishengir-opt."""

    flag: str
    options: str = ""

    @property
    def name(self) -> str:
        return PREFIX + self.flag

    def run(self, module: ir.Operation) -> None:
        from tilenpu._driver.source import Source
        from tilenpu._ir import move_contents, name_of, walk
        from tilenpu._targets import target_of
        from tilenpu_dialects import syntax

        for op in walk(module):
            if advice := _ONLY_OURS.get(name_of(op).partition(".")[0]):
                message = (
                    f"'{self.name}' cannot run, as the vendor has no '{name_of(op)}': {advice}"
                )
                raise CompileError.at(op, message)
        tool = _TOOLS[target_of(module).family]
        flag = f"--{self.flag}={self.options}" if self.options else f"--{self.flag}"
        words = [flag, "--allow-unregistered-dialect", "--mlir-print-debuginfo"]
        status, output, errors = _call(tool, words, syntax.print_op(module, locations=True))
        if status != 0:
            raise self._failure(tool, errors)
        try:
            result = Source.from_text(output).parse()
        except CompileError as error:
            reason = note(None, f"this is what {tool} {flag} printed")
            raise CompileError(error.message, error.trace, (*error.notes, reason)) from None
        move_contents(result.operation, module)

    def _failure(self, tool: str, errors: str) -> CompileError:
        heading = f"{tool} failed in '{self.flag}'"
        if (found := _ERROR.search(errors)) and found[1] != "<stdin>":
            line = SourceLine.read(found[1], int(found[2]), int(found[3]))
            return CompileError(f"{heading}: {found[4]}", (line,))
        lines = errors.splitlines() or ["it printed nothing"]
        reason = next((line for line in lines if "error: " in line), lines[0])
        return CompileError(f"{heading}: {reason.rpartition('error: ')[2]}")


@cache
def vendor_passes() -> frozenset[str]:
    """Those of every family of chips. Empty if the vendor's package is not installed."""
    if tool_folder() is None:
        return frozenset()
    listings = "".join(_call(tool, ["--help"])[1] for tool in _TOOLS.values())
    return frozenset(re.findall(r"^ {6}--([\w-]+) ", listings, re.MULTILINE))


def tool_folder() -> Path | None:
    spec = find_spec("ascendnpuir")
    return Path(spec.origin).parent / "bin" if spec and spec.origin else None


def _call(tool: str, words: list[str], text: str = "") -> tuple[int, str, str]:
    import subprocess

    folder = tool_folder()
    assert folder is not None
    done = subprocess.run(
        [folder / tool, *words], input=text, capture_output=True, encoding="utf-8", errors="replace"
    )
    return done.returncode, done.stdout, done.stderr
