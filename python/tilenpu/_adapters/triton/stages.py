"""The stages of one kernel, any of which a file of the user's may override."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import warnings
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from triton import knobs
from triton.compiler import compiler

from tilenpu._adapters import patches
from tilenpu._adapters.triton.overflow import TileOverflowError
from tilenpu._adapters.triton.reuse import compile_once
from tilenpu._adapters.triton.source_hooks import Hooks
from tilenpu._frontends.triton.num_stages import explain_stages
from tilenpu._runtime.program import Program, compile
from tilenpu._support.budget import OutOfMemoryError
from tilenpu._support.diagnostics import Diagnostic, SourceLine
from tilenpu._support.errors import UnsupportedError

_DOUBLE_BUFFERS = 2
_TEXTS = ("ttir", "tile", "hivm")
_DESCRIPTOR_ARGUMENT = re.compile(r"tt\.func public .*!tt\.tensordesc")
_KERNEL_POSITION = re.compile(r'^#loc = loc\("(.*)":(\d+):(\d+)\)', re.MULTILINE)
_overridable: ContextVar[Stages | None] = ContextVar("tilenpu.stages", default=None)


class Stages:
    """One compilation gives every stage, so that all have the lines of the user's Python."""

    def __init__(self, chip: str, options: dict[str, Any], hooks: Hooks) -> None:
        self._chip, self._options, self._hooks = chip, options, hooks
        self.context: object = None
        self._edited: str | None = None
        self._remarks: list[Diagnostic] = []

    def ttir(self, module: Any, metadata: dict[str, Any]) -> Any:
        self._ttir = module
        self._expect_overrides(module, metadata)
        return module

    def tile(self, module: Any, metadata: dict[str, Any]) -> str:
        self._expect_overrides(module, metadata)  # a .ttir file starts here
        text = str(module)
        if metadata["num_stages"] != _DOUBLE_BUFFERS:
            self._remarks.append(_remark_on_stages(text, metadata["num_stages"]))
        if "tt.dot" in text and _DESCRIPTOR_ARGUMENT.search(text):
            # Only zeros can pad what the cube loads. The launcher sees to any other descriptor.
            metadata.update(for_any_descriptor=[text, self._chip, self._options])
            text = text.replace("module {", "module attributes {tt.plain_descriptors} {", 1)
        self._program = self._unedited = self._compile(text)
        metadata.update(name=module.get_entry_func_name(), shared=0)
        metadata.update(
            has_breakpoints=self._hooks.has_breakpoints,
            has_idle_assertions=self._hooks.has_idle_assertions,
        )
        return self._program.ir("tile")

    def hivm(self, text: str, metadata: dict[str, Any]) -> str:
        return self._program.ir("hivm")

    def program(self, text: str, metadata: dict[str, Any]) -> bytes:
        remarks = [*self._remarks, *self._program.remarks]
        metadata.update(remarks=list(map(str, remarks)))
        wants_remarks = "remarks" in os.environ.get("MLIR_ENABLE_DIAGNOSTICS", "")
        for remark in remarks:
            if wants_remarks or remark.severity == "warning":
                print(remark, file=sys.stderr)
        return self._program.to_bytes()

    def overridden(self, file: str, stage: str, stock_parse: Any) -> Any:
        """What the stage holds now. A file that is as it was dumped undoes no earlier edit."""
        if stage == "ttir":
            module = stock_parse(file, stage, self.context)
            self._edited = file if str(module) != str(self._ttir) else None
            return module
        if stage not in _TEXTS:  # the binary, which a copy of a dump has too
            return self._program.to_bytes()
        if Path(file).read_text("utf-8-sig", "replace") != self._unedited.ir(stage):
            if self._edited:
                warnings.warn(f"{file} replaces what {self._edited} gave", stacklevel=1)
            self._program, self._edited = self._compile(Path(file)), file
        return self._program.ir(stage)

    def _expect_overrides(self, module: Any, metadata: dict[str, Any]) -> None:
        if knobs.compilation.override or metadata.get("ir_override"):
            _read_our_stages()
            self.context = module.context
            _overridable.set(self)

    def _compile(self, source: str | Path) -> Program:
        try:
            if isinstance(source, str):
                return compile_once(source, self._chip, self._options)
            return compile(source, self._chip, cache=False, **self._options)
        except OutOfMemoryError as overflow:
            raise TileOverflowError(overflow) from None


def _remark_on_stages(ttir: str, stages: int) -> Diagnostic:
    found = _KERNEL_POSITION.search(ttir)
    trace = (SourceLine.read(found[1], int(found[2]), int(found[3])),) if found else ()
    return Diagnostic("remark", explain_stages(stages), trace)


@cache
def _read_our_stages() -> None:
    """Triton reads only the stages of its own backends, and takes any other file for None."""
    if not patches.is_tested("triton"):
        tested = ", ".join(patches.TESTED["triton"])
        raise UnsupportedError(f"overriding a kernel's stages needs one of Triton {tested}")
    stock = compiler.parse

    def parse(full_name: str, ext: str, context: object) -> Any:
        stages = _overridable.get()
        if stages is None or stages.context is not context:
            return stock(full_name, ext, context)
        return stages.overridden(full_name, ext, stock)

    patches.patch("triton.compiler.compiler:parse", parse)


def digest_of_overrides(ir_override: str | None) -> str:
    """For the cache's key, so that an edit takes effect, and is gone once overriding is off."""
    files = [Path(ir_override)] if ir_override else []
    if knobs.compilation.override:
        folder = Path(knobs.cache.override_dir)
        files = sorted(file for stage in _TEXTS for file in folder.glob(f"*/*.{stage}"))
    contents = [(str(file), file.read_bytes()) for file in files]
    return hashlib.sha256(repr(contents).encode()).hexdigest()
