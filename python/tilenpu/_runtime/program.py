"""Programs, which can be run, printed and saved; and the two ways to get one."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tilenpu_dialects
from tilenpu._compile.lowering import choose_target, lower
from tilenpu._compile.options import Options
from tilenpu._compile.recognition import is_whole_program
from tilenpu._driver import cache, collect_remarks
from tilenpu._driver.runner import Instrument
from tilenpu._driver.source import Source
from tilenpu._hivm.levels import Level, require_finished
from tilenpu._importers import formats
from tilenpu._importers.model import Model
from tilenpu._runtime import saved
from tilenpu._runtime.interception import Interceptor
from tilenpu._support.budget import Budget, collect_budgets, format_budgets
from tilenpu._support.diagnostics import Diagnostic
from tilenpu._support.errors import ArgumentError, CompileError, UnsupportedError
from tilenpu._support.files import read_whole, write_whole
from tilenpu._targets import Target, TargetLike, environment_target
from tilenpu_dialects import syntax
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from torch.export import ExportedProgram

    from tilenpu._simulator import Executable, Launch

NEEDS_GRID = "a kernel needs a grid, and returns nothing: program.launch(grid, *args)"


class Program(ABC):
    """A kernel or a whole program for one chip. `tilenpu.compile` and `tilenpu.load` make one."""

    target: str
    """The name of the chip; for a chip from a file, its settings. Either serves as a target."""
    remarks: tuple[Diagnostic, ...]
    """What the compiler had to do that may cost time. Each prints with its source line."""
    budgets: tuple[Budget, ...]
    """The buffers in each memory that the compiler planned: none for finished HIVM."""

    def report(self) -> str:
        """A table for each memory: its peak, and each buffer's bytes, lifetime and source line."""
        return format_budgets(self.budgets)

    @abstractmethod
    def ir(self, stage: str) -> str:
        """The text of a stage: "tile", "hivm", "llvm" (LLVM IR) or "ascendc" (Ascend C)."""

    @abstractmethod
    def launch(self, grid: int | Sequence[int], *args: Any) -> Launch:
        """Runs a kernel on the current device. It writes into the arrays that it is given."""

    @abstractmethod
    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs a whole program on the current device. Returns one array, or else a tuple.

        Inputs that have names in the model may be given by those.
        """

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file that `tilenpu.load` reopens. A failure leaves an old file as it was."""
        write_whole(path, self.to_bytes())

    def save_board_kit(
        self, folder: str | os.PathLike[str], grid: int | Sequence[int], *args: Any
    ) -> None:
        """Writes what it takes to try this launch of a kernel on a real 910B. No array changes."""
        raise UnsupportedError("a board kit is of one kernel that was compiled to HIVM")

    @abstractmethod
    def to_bytes(self) -> bytes:
        """What `save` writes."""

    @staticmethod
    def from_bytes(data: bytes, file: str = "<bytes>") -> Program:
        """The program that `to_bytes` gave. Errors call it `file`."""
        return _program_of(saved.decode(data, file))

    @staticmethod
    def _known_stage(stage: str) -> str:
        if stage not in ("tile", "hivm", "llvm", "ascendc"):
            stages = "'tile', 'hivm', 'llvm' and 'ascendc'"
            raise ValueError(f"unknown stage {stage!r}; the stages are {stages}")
        return stage


class KernelProgram(Program):
    """One kernel, in finished HIVM."""

    def __init__(self, contents: saved.Contents) -> None:
        self._contents = contents
        self.target, self.remarks, self.budgets = (
            contents.target,
            contents.remarks,
            contents.budgets,
        )

    def to_bytes(self) -> bytes:
        return saved.encode(self._contents)

    def ir(self, stage: str) -> str:
        if self._known_stage(stage) in self._contents.stages:
            return self._contents.stages[stage]
        if stage == "tile":
            raise ValueError("the program was made from HIVM, so it has no 'tile' stage")
        with tilenpu_dialects.context():
            if stage == "hivm":
                return syntax.print_op(self._contents.hivm.parse().operation)
            if stage == "ascendc":
                from tilenpu._emitter import ascend_c

                return ascend_c(self._contents.hivm.parse().operation)
            from tilenpu._simulator import llvm_ir

            return llvm_ir(self._contents.hivm.parse())

    def launch(self, grid: int | Sequence[int], *args: Any) -> Launch:
        if Interceptor.active:
            Interceptor.active.before_run(self, args, partial(_launch_for_effect, grid, args))
        if self._contents.recipe is None:
            return self._executable.launch(grid, args, program=self)
        return self._executable.launch(grid, args, lambda: self._for_overlaps._executable, self)

    def save_board_kit(
        self, folder: str | os.PathLike[str], grid: int | Sequence[int], *args: Any
    ) -> None:
        from tilenpu._runtime.board_kit import write_kit

        write_kit(folder, self, grid, args)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        raise ArgumentError(NEEDS_GRID)

    @cached_property
    def _for_overlaps(self) -> KernelProgram:
        """The same kernel, with accesses through different arguments ordered too."""
        recipe = self._contents.recipe
        assert recipe is not None
        options = Options.restore(recipe.options | {"arguments_alias": True})
        program = compile_cached(recipe.source, Target.of(self.target), options)
        assert isinstance(program, KernelProgram)
        return program

    @cached_property
    def _executable(self) -> Executable:
        from tilenpu._simulator import Executable

        with tilenpu_dialects.context():
            return Executable(
                self._contents.hivm.parse, self._contents.stages.get("tile"), self.remarks
            )


def _launch_for_effect(
    grid: int | Sequence[int], args: Sequence[Any], program: Program
) -> tuple[()]:
    program.launch(grid, *args)
    return ()


def compile(
    source: str | bytes | os.PathLike[str] | ExportedProgram,
    target: TargetLike | None = None,
    cache: bool = True,
    **options: Any,
) -> Program:
    """Compiles MLIR of any level, StableHLO, TOSA, an ONNX model or a program of torch.export.

    MLIR is text, bytecode or a path, and an ONNX model is a path, as Ascend C is.

    `target` is a chip's name, a chip file or a Target. It defaults to the chip that the module
    names, then to TILENPU_TARGET, then to Ascend910B1. Raises CompileError.
    """
    if isinstance(source, os.PathLike) and is_cpp(source):
        from tilenpu._ascendc import unit
        from tilenpu._runtime.cpp_program import CppProgram

        return CppProgram(
            unit.Unit(source, target, unit.Options.parse(options | {"cache": bool(cache)}))
        )
    host_fallback = take_host_fallback(options)
    chip = None if target is None else Target.of(target)
    build = partial(
        compile_cached if cache or Interceptor.active else compile_source,
        target=chip,
        options=Options.parse(options),
    )
    if host_fallback:
        if not (isinstance(source, os.PathLike) and formats.is_onnx(Path(source))):
            raise CompileError("option 'host_fallback' is for ONNX models and torch.compile")
        from tilenpu._runtime.onnx_fallback import compile_with_fallback

        return compile_with_fallback(Path(source), build)
    text = _read(source)
    if isinstance(text, Program):
        raise CompileError(f"{_name_of(source)} is a saved program, which tilenpu.load opens")
    return build(text)


def take_host_fallback(keywords: dict[str, Any]) -> bool:
    """Removes the option that lets the host run ops that cannot be compiled, and returns it."""
    value = keywords.pop("host_fallback", None)
    if value not in (None, False, True):
        raise CompileError(f"option 'host_fallback' must be bool, not {value!r}")
    return bool(value)


def load(source: str | os.PathLike[str]) -> Program:
    """Opens finished HIVM, given as MLIR text or as a path, or a saved program.

    Ops are verified, but no address or flag is added or moved: those are judged at launch.
    """
    text = _read(source)
    if isinstance(text, Program):
        return text
    if isinstance(text, Model):
        kind = "an ONNX model" if formats.is_onnx(_name_of(source)) else "a model"
        raise CompileError(f"{_name_of(source)} is {kind}; use tilenpu.compile")
    with tilenpu_dialects.context():
        module = text.parse().operation
        require_finished(module, advice="; use tilenpu.compile")
        return KernelProgram(saved.Contents(text, choose_target(module, None).spelling, {}))


def compile_source(
    source: Source | Model,
    target: Target | None,
    options: Options,
    instruments: Iterable[Instrument] = (),
) -> Program:
    if isinstance(source, Model):
        return _with_weights(compile_source(source.source, target, options, instruments), source)
    with tilenpu_dialects.context():
        module = source.parse().operation
        target = choose_target(module, target)
        if not is_whole_program(module):
            return _compile_kernel(source, module, target, options, instruments)
        from tilenpu._runtime.host.build import build

        return _program_of(build(module, target, options, instruments))


def _compile_kernel(
    source: Source,
    module: ir.Operation,
    target: Target,
    options: Options,
    instruments: Iterable[Instrument],
) -> Program:
    with collect_remarks() as remarks, collect_budgets() as budgets:
        stages = {
            level.name.lower(): syntax.print_op(module)
            for level in lower(module, target, options, instruments)
            if level is Level.TILE
        }
        hivm = Source.from_module(module)
    stages["hivm"] = syntax.without_locations(hivm.text)
    recipe = (
        saved.Recipe(source, vars(options)) if budgets and not options.arguments_alias else None
    )
    planned = tuple(chain(*budgets.values()))
    return KernelProgram(
        saved.Contents(hivm, target.spelling, stages, tuple(remarks), planned, recipe)
    )


def compile_cached(source: Source | Model, target: Target | None, options: Options) -> Program:
    if isinstance(source, Model):
        return _with_weights(compile_cached(source.source, target, options), source)
    if Interceptor.active:
        return Interceptor.active.compile(source, target, options)
    key = cache.key_for(source, target, target or environment_target(), options)
    if entry := cache.read(key):
        source.remember()
        with suppress(CompileError):  # a damaged entry is compiled again
            return Program.from_bytes(entry)
    program = compile_source(source, target, options)
    cache.write(key, program.to_bytes())
    return program


def _with_weights(program: Program, model: Model) -> Program:
    from tilenpu._runtime.host.program import GraphProgram

    assert isinstance(program, GraphProgram)
    return program._with_weights_of(model)


def _program_of(contents: saved.Contents | saved.GraphContents) -> Program:
    if isinstance(contents, saved.Contents):
        return KernelProgram(contents)
    from tilenpu._runtime.host.program import GraphProgram

    return GraphProgram(contents)


def decode_input(data: bytes, file: str) -> Source | Model | Program:
    """The contents of a file: MLIR, a model or a saved program."""
    if saved.is_saved(data):
        return Program.from_bytes(data, file)
    if is_cpp(file):
        raise CompileError(f"{file} is Ascend C, which tilenpu.compile and tilenpu-run take")
    return formats.from_file(data, file)


def is_cpp(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".asc", ".cpp", ".cc")


def _name_of(source: object) -> str:
    return str(source) if isinstance(source, os.PathLike) else "the source"


def _read(source: object) -> Source | Model | Program:
    if isinstance(source, os.PathLike):
        return decode_input(read_whole(source), os.fspath(source))
    if isinstance(source, bytes | bytearray):
        return decode_input(bytes(source), "<bytes>")
    if not isinstance(source, str):
        return formats.from_object(source)
    if "\n" not in source and os.path.isfile(source):
        raise CompileError(f"a str is MLIR text; to read the file, pass Path({source!r})")
    return formats.from_text(Source.from_text(source))
