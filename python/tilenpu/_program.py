"""Programs: finished HIVM that can be launched, printed and saved."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tilenpu_dialects
from tilenpu import _cache, _saved
from tilenpu._budget import Budget, collect_budgets, format_budgets
from tilenpu._diagnostics import Diagnostic
from tilenpu._driver import collect_remarks
from tilenpu._driver.runner import Instrument
from tilenpu._driver.source import Source
from tilenpu._errors import CompileError
from tilenpu._lowering import Level, choose_target, level_of, lower
from tilenpu._options import Options
from tilenpu._targets import Target, environment_target, target_named
from tilenpu_dialects import syntax

if TYPE_CHECKING:
    from tilenpu._simulator import Executable, Launch


class Program:
    """A kernel, compiled for one chip. `tilenpu.compile` and `tilenpu.load` make one."""

    def __init__(self, contents: _saved.Contents) -> None:
        self._contents = contents

    @property
    def target(self) -> str:
        """The name of the chip."""
        return self._contents.target

    @property
    def remarks(self) -> tuple[Diagnostic, ...]:
        """What the compiler had to do that may cost time. Each prints with its source line."""
        return self._contents.remarks

    @property
    def budgets(self) -> tuple[Budget, ...]:
        """The buffers in each memory that the compiler planned: none for finished HIVM."""
        return self._contents.budgets

    def report(self) -> str:
        """A table for each memory: its peak, and each buffer's bytes, lifetime and source line."""
        return format_budgets(self.budgets)

    def ir(self, stage: str) -> str:
        """The text of a stage: "tile", "hivm" or "llvm" (LLVM IR)."""
        if stage in self._contents.stages:
            return self._contents.stages[stage]
        with tilenpu_dialects.context():
            if stage == "hivm":
                return syntax.print_op(self._contents.hivm.parse().operation)
            if stage == "llvm":
                from tilenpu._simulator import llvm_ir

                return llvm_ir(self._contents.hivm.parse())
        if stage == "tile":
            raise ValueError("the program was made from HIVM, so it has no 'tile' stage")
        raise ValueError(f"unknown stage {stage!r}; the stages are 'tile', 'hivm' and 'llvm'")

    def launch(self, grid: int | Sequence[int], *args: Any) -> Launch:
        """Runs the kernel on the current device. It writes into the arrays that it is given."""
        if self._contents.recipe is None:
            return self._executable.launch(grid, args)
        return self._executable.launch(grid, args, lambda: self._for_overlaps._executable)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file that `tilenpu.load` reopens."""
        Path(path).write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return _saved.encode(self._contents)

    @classmethod
    def from_bytes(cls, data: bytes, file: str = "<bytes>") -> Program:
        """The program that `to_bytes` gave. Errors call it `file`."""
        return cls(_saved.decode(data, file))

    @cached_property
    def _for_overlaps(self) -> Program:
        """The same kernel, with accesses through different arguments ordered too."""
        recipe = self._contents.recipe
        assert recipe is not None
        options = Options.parse(recipe.options | {"arguments_alias": True})
        return compile_cached(recipe.source, target_named(self.target), options)

    @cached_property
    def _executable(self) -> Executable:
        from tilenpu._simulator import Executable

        with tilenpu_dialects.context():
            return Executable(self._contents.hivm.parse())


def compile(
    source: str | os.PathLike[str], target: str | None = None, cache: bool = True, **options: Any
) -> Program:
    """Compiles Triton, tile or unfinished HIVM IR, given as MLIR text or as a path.

    `target` defaults to the chip that the module names, then to TILENPU_TARGET, then to
    Ascend910B1. Raises CompileError.
    """
    text = _read(source)
    if isinstance(text, Program):
        raise CompileError(f"{source} is a saved program, which tilenpu.load opens")
    chip = None if target is None else target_named(target)
    build = compile_cached if cache else compile_source
    return build(text, chip, Options.parse(options))


def load(source: str | os.PathLike[str]) -> Program:
    """Opens finished HIVM, given as MLIR text or as a path, or a saved program.

    Ops are verified, but no address or flag is added or moved: those are judged at launch.
    """
    text = _read(source)
    if isinstance(text, Program):
        return text
    with tilenpu_dialects.context():
        module = text.parse().operation
        level, op = level_of(module)
        if level is not Level.HIVM:
            message = f"'{op.name}' does not belong in finished HIVM; use tilenpu.compile"
            raise CompileError.at(op, message)
        return Program(_saved.Contents(text, choose_target(module, None).name, {}))


def compile_source(
    source: Source, target: Target | None, options: Options, instruments: Iterable[Instrument] = ()
) -> Program:
    with tilenpu_dialects.context(), collect_remarks() as remarks, collect_budgets() as budgets:
        module = source.parse().operation
        target = choose_target(module, target)
        stages = {
            level.name.lower(): syntax.print_op(module)
            for level in lower(module, target, options, instruments)
            if level in (Level.TILE, Level.HIVM)
        }
        hivm = Source.from_text(syntax.print_op(module, locations=True))
    recipe = (
        _saved.Recipe(source, vars(options)) if budgets and not options.arguments_alias else None
    )
    planned = tuple(chain(*budgets.values()))
    return Program(_saved.Contents(hivm, target.name, stages, tuple(remarks), planned, recipe))


def compile_cached(source: Source, target: Target | None, options: Options) -> Program:
    key = _cache.key_for(source, target, target or environment_target(), options)
    if entry := _cache.read(key):
        source.remember()
        with suppress(CompileError):  # a damaged entry is compiled again
            return Program.from_bytes(entry)
    program = compile_source(source, target, options)
    _cache.write(key, program.to_bytes())
    return program


def decode_input(data: bytes, file: str) -> Source | Program:
    """The contents of a file: MLIR text, or a saved program."""
    return Program.from_bytes(data, file) if _saved.is_saved(data) else Source.decode(data, file)


def _read(source: str | os.PathLike[str]) -> Source | Program:
    if not isinstance(source, str):
        return decode_input(Path(source).read_bytes(), os.fspath(source))
    if "\n" not in source and os.path.isfile(source):
        raise CompileError(f"a str is MLIR text; to read the file, pass Path({source!r})")
    return Source.from_text(source)
