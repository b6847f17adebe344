"""The rule for calls of vector functions and SIMT functions, each one instruction of pipe V."""

from __future__ import annotations

from tilenpu._ir import blocks_of
from tilenpu._native import Function, Space
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.views import View
from tilenpu._simulator.vendor.conversion import ORIGIN
from tilenpu._support.errors import CompileError
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir


@rule("func.call")
def _call(lowering: FunctionLowering, op: ir.OpView) -> None:
    if lowering.sites.calls_library and ORIGIN in op.attributes:
        from tilenpu._simulator.lowering.library_calls import call_library

        call_library(lowering, op)
        return
    name, built = op.attributes["callee"].value, lowering.sites.functions
    if lowering.is_cube:
        raise CompileError.at(op, "a cube core has no pipe V to run a function on")
    # The checker watches only the arguments that are written, so a function is built for those.
    regions = [_known_region(lowering.views.get(value)) for value in op.operands]
    if (key := f"{name}{regions}") not in built:
        built[key] = _build(lowering, op, lowering.symbols[name], regions)
    lowering.call(op, built[key])


def _known_region(view: View | None) -> int | None:
    return view.region if view and view.space is Space.GM and isinstance(view.region, int) else None


def _build(
    lowering: FunctionLowering, call: ir.OpView, callee: ir.OpView, regions: list[int | None]
) -> Function:
    """The imports are here because only kernels with such calls should pay for them."""
    if len(blocks_of(callee)) != 1 or call.results:
        raise refuse(call, "unless the function is one block and returns nothing")
    if hivm.is_simt_function(callee):
        from tilenpu._simulator import simt

        return simt.build_function(lowering, callee, regions)
    if not hivm.is_vector_function(callee):
        raise refuse(call, "unless it calls a vector function or a SIMT function")
    from tilenpu._simulator import registers

    return registers.build_function(lowering, callee)
