"""Runs a list of passes, and turns whatever goes wrong into a CompileError."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from tilenpu._diagnostics import Diagnostic, note
from tilenpu._driver.passes import Pass
from tilenpu._driver.remarks import report
from tilenpu._errors import CompileError, Error, InternalError

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

Step: TypeAlias = Pass | str
"""One of our passes, or pipeline text for MLIR such as "cse,func.func(canonicalize)"."""

Instrument: TypeAlias = Callable[[str, "ir.Operation"], AbstractContextManager[None]]
"""Given a step's name and the module, a context to run the step in."""


def run_pipeline(
    module: ir.Operation | ir.OpView | ir.Module,
    steps: Iterable[Step],
    *,
    verify_each: bool = False,
    instruments: Iterable[Instrument] = (),
) -> None:
    """Runs the steps on the module, in place. The caller has entered the MLIR context."""
    root = module.operation
    for step in steps:
        name = step if isinstance(step, str) else step.name
        with ExitStack() as stack:
            for instrument in instruments:
                stack.enter_context(instrument(name, root))
            if isinstance(step, str):
                _run_upstream(step, root)
            else:
                _run_ours(step, root)
        if verify_each:
            verify(root, after=f"'{name}'")


def verify(module: ir.Operation, after: str) -> None:
    """Checks IR that was valid until `after` ran, so that a failure is ours and not the user's."""
    try:
        with _mlir_diagnostics():
            module.verify()
    except CompileError as error:
        notes = (*error.notes, note(None, f"internal error: the IR is invalid after {after}"))
        raise InternalError(error.message, error.trace, notes) from None


def _run_ours(step: Pass, module: ir.Operation) -> None:
    from tilenpu_dialects import load_imported

    load_imported()
    try:
        step.run(module)
    except Error:
        raise
    except Exception as error:
        message = f"internal error in '{step.name}': {type(error).__name__}: {error}"
        raise InternalError.at(module, message) from error


def _run_upstream(pipeline: str, module: ir.Operation) -> None:
    from tilenpu_dialects.mlir import passmanager

    manager = passmanager.PassManager.parse(f"{module.name}({pipeline})")
    manager.enable_verifier(False)
    with _mlir_diagnostics():
        manager.run(module)


@contextmanager
def _mlir_diagnostics() -> Iterator[None]:
    """Turns MLIR's errors into a CompileError, and its other diagnostics into remarks."""
    from tilenpu_dialects.mlir import ir

    def handle(diagnostic: ir.Diagnostic) -> bool:
        report(Diagnostic.from_mlir(diagnostic))
        return True

    try:
        with ir.Context.current.attach_diagnostic_handler(handle):
            yield
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise CompileError(error.message) from None
        first, *others = map(Diagnostic.from_mlir, error.error_diagnostics)
        raise CompileError(first.message, first.trace, (*first.notes, *others)) from None
