"""Tells a whole program from a kernel, without importing what compiles it."""

from tilenpu._hivm.levels import recorded_level
from tilenpu._ir import blocks_of, is_tile, name_of, walk
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_KERNEL_MARKS = (tile.KERNEL, "global_kernel", "noinline")
_TENSORS = (ir.RankedTensorType, ir.UnrankedTensorType)


def host_function(module: ir.Operation) -> ir.OpView | None:
    return next((op for op in blocks_of(module)[0].operations if tile.HOST in op.attributes), None)


def is_whole_program(module: ir.Operation) -> bool:
    """Whether it has a host function, a function on tensors, or linalg on memrefs alone."""
    if host_function(module) is not None:
        return True
    if recorded_level(module) is not None:
        return False
    functions = [op for op in blocks_of(module)[0].operations if name_of(op) == "func.func"]
    if not functions or any(mark in op.attributes for op in functions for mark in _KERNEL_MARKS):
        return False
    ops = list(walk(module))
    dialects = {name_of(op).partition(".")[0] for op in ops}
    if dialects & {"tt", "tile", "hivm"}:
        return False
    signatures = (function.attributes["function_type"].value for function in functions)
    if any(isinstance(t, _TENSORS) for type in signatures for t in (*type.inputs, *type.results)):
        return True
    has_tensors = any(is_tile(result) for op in ops for result in op.results)
    return bool(dialects & {"linalg", "hfusion"}) and not has_tensors
