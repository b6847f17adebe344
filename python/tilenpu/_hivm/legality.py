"""Which ops of finished HIVM a chip has the units and the data paths for."""

from __future__ import annotations

from collections.abc import Iterator

from tilenpu._hivm.abi import Entries, runs_on_cube
from tilenpu._hivm.functions import function_name, functions_of
from tilenpu._hivm.launches import LAUNCH
from tilenpu._ir import element_type, find, name_of, walk
from tilenpu._support.diagnostics import Diagnostic, trace_of
from tilenpu._support.errors import CompileError
from tilenpu._targets import Target, target_of
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm.base import FP8
from tilenpu_dialects.mlir import ir


def require_legal(module: ir.Operation, entries: Entries) -> None:
    """Raises CompileError at the first op that the module's chip cannot run."""
    target, functions = target_of(module), {function_name(f): f for f in functions_of(module)}
    for entry in entries.functions:
        for op in find(entry, hivm.StructuredOp, LAUNCH, "func.call"):
            if lack := next(_lacks(op, target, functions), None):
                raise CompileError.at(op, f"'{name_of(op)}' cannot run: {target.name} {lack}")
            if path := _direct_path(op):
                half = "cube" if isinstance(op, hivm.FixpipeOp) else "vector"
                if not entries.is_mixed or runs_on_cube(entry) != (half == "cube"):
                    message = f"only the {half} half of a mixed kernel can copy {path}"
                    raise CompileError.at(op, message)


def unlowerable_forms(module: ir.Operation) -> Iterator[Diagnostic]:
    """A warning for each op that the simulator runs, but the vendor's back end cannot lower."""
    functions = functions_of(module) if target_of(module).registers else []
    threads = {function_name(f) for f in functions if hivm.is_simt_function(f)}
    for function in functions:
        is_scalar = not (hivm.is_simt_function(function) or "nvvm.reqntid" in function.attributes)
        for op in walk(function):
            substitute = getattr(op, "substitute", "")
            if (
                is_scalar
                and name_of(op) == "func.call"
                and op.attributes["callee"].value in threads
            ):
                substitute = "the launch that hivm-lower-simt-launches makes of it"
            if substitute:
                message = f"the vendor's back end cannot lower this '{name_of(op)}'"
                yield Diagnostic("warning", f"{message}; use {substitute}", trace_of(op))


def _lacks(op: ir.OpView, target: Target, functions: dict[str, ir.OpView]) -> Iterator[str]:
    if (path := _direct_path(op)) and not target.has_direct_paths:
        yield f"has no path from {path}; go through global memory"
    elif isinstance(op, hivm.NZ2NDOp) and not target.stores_from_l1:
        yield "has no path from L1 to global memory"
    elif isinstance(op, hivm.MmadL1Op):
        if str(element_type(op.a)) in FP8 and not target.cube_takes_fp8:
            yield "has no cube instruction for 8-bit floats"
    elif name_of(op) == LAUNCH and target.simt is None:
        yield "has no SIMT threads"
    elif name_of(op) == "func.call" and (callee := functions.get(op.attributes["callee"].value)):
        if hivm.is_simt_function(callee) and target.simt is None:
            yield "has no SIMT threads"
        elif hivm.is_vector_function(callee) and target.registers is None:
            yield "has no vector registers"


def _direct_path(op: ir.OpView) -> str | None:
    """The path between the two kinds of core that the op takes, if any."""
    if isinstance(op, hivm.FixpipeOp) and hivm.space_of(op.dst.type) is hivm.AddressSpace.UB:
        return "L0C to UB"
    if isinstance(op, hivm.CopyOp) and hivm.space_of(op.dst.type) is hivm.AddressSpace.L1:
        return "UB to L1"
    return None
