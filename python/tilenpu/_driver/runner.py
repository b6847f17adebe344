"""Runs a list of passes, and turns whatever goes wrong into a CompileError."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from tilenpu._driver import plugins
from tilenpu._driver.passes import Pass
from tilenpu._driver.remarks import report
from tilenpu._driver.steps import Inserted, Step, as_group, name_of_step
from tilenpu._driver.vendor import VendorPass
from tilenpu._support.diagnostics import Diagnostic, note
from tilenpu._support.errors import CompileError, Error, InternalError

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

Instrument: TypeAlias = Callable[[Step, "ir.Operation"], AbstractContextManager[None]]
"""Given a step and the module, a context to run the step in."""


def run_pipeline(
    module: ir.Operation | ir.OpView | ir.Module,
    steps: Iterable[Step],
    *,
    verify_each: bool = False,
    instruments: Iterable[Instrument] = (),
) -> None:
    """Runs the steps on the module, in place. The caller has entered the MLIR context."""
    root = module.operation
    if verify_each and verified not in instruments:
        instruments = [*instruments, verified]
    for step in steps:
        if isinstance(step, Inserted):
            run_pipeline(root, [step.step], verify_each=True, instruments=instruments)
            continue
        with ExitStack() as stack:
            for instrument in instruments:
                stack.enter_context(instrument(step, root))
            if group := as_group(step):
                run_pipeline(root, group.steps, instruments=instruments)
            else:
                _run(step, root)


@contextmanager
def verified(step: Step, module: ir.Operation) -> Iterator[None]:
    """The instrument that verifies what each pass leaves."""
    yield
    if not as_group(step):
        verify(module, after=f"'{name_of_step(step)}'", is_ours=not _is_foreign(step))


def _is_foreign(step: Step) -> bool:
    return isinstance(step, Pass) and not plugins.is_built_in(type(step))


def verify(module: ir.Operation, after: str, is_ours: bool = True) -> None:
    """Checks IR that was valid until `after` ran, so that a failure is not the program's fault."""
    try:
        with _mlir_diagnostics():
            module.verify()
    except CompileError as error:
        blame = note(None, f"{'internal error: ' * is_ours}the IR is invalid after {after}")
        raise InternalError(error.message, error.trace, (*error.notes, blame)) from None


def _run(step: Step, module: ir.Operation) -> None:
    from tilenpu_dialects import load_imported

    if isinstance(step, str):
        _run_upstream(step, module)
        return
    assert isinstance(step, Pass | VendorPass)
    load_imported()
    if hasattr(step, "arguments_alias"):
        step = _agreeing_on_aliasing(step, module)
    (_run_foreign if _is_foreign(step) else _run_ours)(step, module)


def _agreeing_on_aliasing(step: Any, module: ir.Operation) -> Any:
    """If either a pass's option or its module says that arguments may overlap, both do."""
    from tilenpu._ir.aliasing import arguments_may_alias, record_aliasing

    if step.arguments_alias:
        record_aliasing(module)
    return dataclasses.replace(step, arguments_alias=True) if arguments_may_alias(module) else step


def _run_foreign(step: Pass | VendorPass, module: ir.Operation) -> None:
    from tilenpu_dialects.mlir import ir

    # An op that is built with no insertion point is freed with its last Python reference, and
    # verifying its users would crash. This catches such ops.
    strays = ir.Module.create()
    try:
        with ir.InsertionPoint(strays.body):
            step.run(module)
    except Error as error:
        error.trace = error.trace or plugins.located(error).trace
        raise
    except Exception as error:
        found = plugins.located(error, f"pass '{step.name}' raised ")
        raise InternalError(found.message, found.trace) from error
    finally:
        for op in (built := list(strays.body.operations)):  # the module may use their results
            module.regions[0].blocks[0].append(op)
    if built:
        raise InternalError(
            f"pass '{step.name}' built '{built[0].operation.name}' with no place for it: "
            "use `with before(op):`"
        )


def _run_ours(step: Pass | VendorPass, module: ir.Operation) -> None:
    try:
        step.run(module)
    except Error:
        raise
    except Exception as error:
        message = f"internal error in '{step.name}': {type(error).__name__}: {error}"
        raise InternalError.at(module, message) from error


def _run_upstream(pipeline: str, module: ir.Operation) -> None:
    from tilenpu_dialects.base.op import rough_effects

    is_reusable = set(pipeline.split(",")) <= _STATELESS
    new_manager = _kept_pass_manager if is_reusable else _pass_manager
    manager = new_manager(f"{module.name}({pipeline})", module.context)
    with _mlir_diagnostics(), rough_effects() if is_reusable else nullcontext():
        manager.run(module)


def _pass_manager(pipeline: str, context: ir.Context) -> Any:
    from tilenpu_dialects.mlir import passmanager

    manager = passmanager.PassManager.parse(pipeline, context)
    manager.enable_verifier(False)
    return manager


# A new canonicalizer spends milliseconds on collecting its patterns. Other passes may keep ops
# of the last module that they saw, as `convert-math-to-funcs` does.
_STATELESS = {"canonicalize", "cse"}
_kept_pass_manager = lru_cache(32)(_pass_manager)


@contextmanager
def _mlir_diagnostics() -> Iterator[None]:
    """Turns MLIR's errors into a CompileError, and its other diagnostics into remarks."""
    from tilenpu_dialects.mlir import ir

    def handle(diagnostic: ir.Diagnostic) -> bool:
        report(Diagnostic.from_mlir(diagnostic))
        return True

    try:
        with ir.Context.current.attach_diagnostic_handler(handle), plugins.errors_of_dialects():
            yield
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise CompileError(error.message) from None
        first, *others = map(Diagnostic.from_mlir, error.error_diagnostics)
        raise CompileError(first.message, first.trace, (*first.notes, *others)) from None
