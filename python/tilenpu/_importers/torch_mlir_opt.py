"""Lowers the `torch` dialect to linalg, in a process of its own.

torch-mlir's conversions assert on some valid models, which must not end the user's process.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tilenpu._importers import torch_corrections
from tilenpu._importers.tm_tensor import expand_tm_tensor
from tilenpu._support.diagnostics import SourceLine
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import mlir
from tilenpu_dialects.mlir import ir

_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
_LEAST_SECONDS, _BYTES_A_SECOND, _MOST_MESSAGES = 60, 2000, 1 << 24
_ERROR = re.compile(r"^(?:(.*?):(\d+):(\d+): |.*?: )?error: (.*)", re.MULTILINE)


class LoweringError(UnsupportedError):
    """torch-mlir gave up. The caller knows which op of the user's stands at `trace`."""


def new_context() -> ir.Context:
    """A context for torch-mlir's importers, whose modules leave it as text."""
    context = ir.Context()
    context.enable_multithreading(False)
    mlir.torch.register_dialect(context)
    return context


@contextmanager
def importing() -> Iterator[None]:
    """Around an importer, which raises whatever comes to hand for what it lacks."""
    try:
        yield
    except Exception as error:
        raise LoweringError("torch-mlir: " + str(error).partition("\n")[0]) from error


def text_of(module: ir.Operation) -> str:
    # The generic form is the one that an invalid module has too, which is reported on parsing.
    return str(module.get_asm(enable_debug_info=True, print_generic_op_form=True))


def run_passes(module: str, *passes: str) -> str:
    """The text of the module after the passes, with locations."""
    flags = ["--mlir-disable-threading", "--mlir-print-op-on-diagnostic=false"]
    flags += ["--mlir-print-debuginfo", "--mlir-print-op-generic"]
    seconds = _LEAST_SECONDS + len(module) / _BYTES_A_SECOND
    # A pattern that loops may print without end, so only the start of that is read.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            done = subprocess.run(
                [_tool(), *flags, f"--pass-pipeline=builtin.module({','.join(passes)})"],
                input=module,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise LoweringError(f"torch-mlir does not finish in {seconds:.0f} s") from None
        log.seek(0)
        messages = log.read(_MOST_MESSAGES)
    if done.returncode == 0:
        return done.stdout
    if error := _ERROR.search(messages):
        file, line, column, message = error.groups()
        trace = (SourceLine.read(file, int(line), int(column)),) if file else ()
        raise LoweringError(_reworded(message), trace)
    raise LoweringError("torch-mlir crashes on it")


def _reworded(message: str) -> str:
    if message.startswith("failed to legalize operation"):
        return "torch-mlir has no lowering for it, or none for these operands"
    return f"torch-mlir: {re.split(r': [%(]', message)[0]}"  # without the whole op that follows


def to_linalg(module: str, *passes: str) -> str:
    """The module in upstream's dialects. The passes take it to torch-mlir's backend contract."""
    if torch_corrections.SUSPECT.search(module):
        module, passes = edited(run_passes(module, *passes), torch_corrections.correct), ()
    module = run_passes(
        module, *passes, _allowing_calls() if '"func.call"' in module else _TO_LINALG
    )
    if '"tm_tensor.' not in module and '"arith.cmpf"' not in module:
        return module
    return edited(module, torch_corrections.keep_nans, expand_tm_tensor)


@cache
def _allowing_calls() -> str:
    """The passes to linalg, without the last, which only refuses ops that it does not know."""
    with new_context():
        passes = str(mlir.passmanager.PassManager.parse(f"builtin.module({_TO_LINALG})"))
    return passes.removeprefix("builtin.module(").rpartition(",torch-verify-")[0]


def edited(module: str, *edits: Callable[[ir.Operation], None]) -> str:
    with new_context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        parsed = ir.Module.parse(module)
        for edit in edits:
            edit(parsed.operation)
        return text_of(parsed.operation)


@cache
def _tool() -> Path:
    return Path(mlir.bindings.__file__).with_name("torch-mlir-opt")
