"""The pass that says which cores a function runs on."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass
from tilenpu._hivm.functions import core_type_of, device_functions, set_core_type
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class InferCoreType(Pass, name="hivm-infer-func-core-type"):
    """Marks each device function AIC, AIV or MIX by the ops in it, unless it is marked already.

    Expects address spaces. Guarantees `hivm.func_core_type` on each device function.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            set_core_type(function, core_type_of(function))
