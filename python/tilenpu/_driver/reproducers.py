"""Reproducers, in mlir-opt's format: the IR before a pass, and the pipeline that runs that pass."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tilenpu._driver.cache import cache_folder
from tilenpu._driver.pipeline_text import spell_step
from tilenpu._driver.plugins import plugin_files
from tilenpu._driver.steps import Step, as_group, name_of_step
from tilenpu._support.diagnostics import note
from tilenpu._support.errors import CompileError, InternalError
from tilenpu._support.files import write_whole

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

_RESOURCE = re.compile(
    r'\{-#\s*external_resources:\s*\{\s*mlir_reproducer:\s*\{[^"}]*'
    r'pipeline:\s*"(?P<pipeline>(?:[^"\\]|\\.)*)"[^}]*\}\s*\}\s*#-\}'
)
_ADVICE = "to reproduce it: "
_ESCAPE = re.compile(r"\\(\\|[0-9A-Fa-f]{2})")


def reproducer_text(module_text: str, passes: str) -> str:
    pipeline = re.sub(r'["\\\n]', lambda c: f"\\{ord(c[0]):02X}", f"builtin.module({passes})")
    return f"""{module_text.rstrip()}

{{-#
  external_resources: {{
    mlir_reproducer: {{
      pipeline: "{pipeline}",
      disable_threading: true,
      verify_each: true
    }}
  }}
#-}}
"""


def take_pipeline(text: str) -> tuple[str, str | None]:
    """The IR of a reproducer, and its pipeline: None if the text is not one."""
    found = _RESOURCE.search(text)
    if found is None:
        return text, None
    pipeline = _ESCAPE.sub(
        lambda c: c[1] if c[1] == "\\" else chr(int(c[1], 16)), found["pipeline"]
    )
    return text[: found.start()] + "\n" * found[0].count("\n") + text[found.end() :], pipeline


def replay_command(path: str | os.PathLike[str]) -> str:
    """Plugins are named here and not in the file, so that opening a file never runs code."""
    plugins = (f"--load-pass-plugin={file}" for file in plugin_files())
    return shlex.join(["tilenpu-opt", os.fspath(path), "--run-reproducer", *plugins])


def keep_reproducer(name: str, text: str) -> Path:
    """Writes it to the cache's folder, under a name of its own."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    path = cache_folder() / "reproducers" / f"{name}-{digest}.mlir"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, text.encode())
    return path


class ReproduceBugs:
    """The instrument that leaves a reproducer if a pass raises, or leaves invalid IR.

    Copying the module for each pass would add 4% to a compilation. So unless it `is_local`, the
    reproducer starts at the first pass that this sees.
    """

    def __init__(self, is_local: bool) -> None:
        self._is_local = is_local
        self._steps: list[Step] = []

    @contextmanager
    def __call__(self, step: Step, module: ir.Operation) -> Iterator[None]:
        if as_group(step):
            yield
            return
        if self._is_local or not self._steps:
            self._start, self._steps = module.clone(ip=False).operation, []
        self._steps.append(step)
        try:
            yield
        except InternalError as error:
            if not any(each.message.startswith(_ADVICE) for each in error.notes):
                with suppress(OSError):  # the error matters more
                    text = _text(self._steps, self._start)
                    _point_to(keep_reproducer(name_of_step(step), text), error)
            raise


@dataclass(frozen=True)
class ReproduceFailures:
    """The instrument that leaves one at `path` however a pass fails, even by a crash."""

    path: str

    @contextmanager
    def __call__(self, step: Step, module: ir.Operation) -> Iterator[None]:
        if as_group(step):
            yield
            return
        write_whole(self.path, _text([step], module).encode())
        try:
            yield
        except CompileError as error:
            _point_to(self.path, error)
            raise
        if os.path.isfile(self.path):
            os.remove(self.path)


def _text(steps: list[Step], module: ir.Operation) -> str:
    from tilenpu_dialects import syntax

    return reproducer_text(
        syntax.print_op(module, locations=True), ",".join(map(spell_step, steps))
    )


def _point_to(path: str | os.PathLike[str], error: CompileError) -> None:
    error.notes += (note(None, _ADVICE + replay_command(path)),)
