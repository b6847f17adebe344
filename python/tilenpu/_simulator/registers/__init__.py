"""Turns a vector function into steps over whole registers, which lib/registers interprets."""

from __future__ import annotations

from tilenpu._native import Function
from tilenpu._simulator.lowering.function import FunctionLowering
from tilenpu._simulator.registers import arithmetic, conversion, lanes, memory, scalars
from tilenpu._simulator.registers.translation import Translation
from tilenpu_dialects.mlir import ir

__all__ = ["arithmetic", "build_function", "conversion", "lanes", "memory", "scalars"]


def build_function(caller: FunctionLowering, function: ir.OpView) -> Function:
    """Consumes `function`. Raises UnsupportedError for an op that cannot be executed."""
    return Translation(caller, function).run()
