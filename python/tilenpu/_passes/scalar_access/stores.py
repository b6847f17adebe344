"""The pass that keeps scalar stores out of the data cache."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass
from tilenpu._hivm.functions import core_type_of, device_functions
from tilenpu._ir import before, find
from tilenpu._passes.scalar_access.elements import element_view, has_dma, send_element
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class StoreScalarsByDma(Pass, name="hivm-store-scalars-by-dma"):
    """Sends each scalar that is stored to global memory through UB.

    The scalar unit's cache writes back whole lines, over what other cores have put in them.

    Expects no tensors, and buffers that are not planned yet.
    Guarantees that a kernel with a vector core has no `memref.store` of a number to global memory.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            stores = find(function, "memref.store")
            stores = [op for op in stores if has_dma(op.operands[1])]
            if not stores or core_type_of(function) is hivm.FuncCoreType.AIC:
                continue
            for op in stores:
                value, memref, *indices = op.operands
                with before(op):
                    send_element(value, element_view(memref, indices))
                erase(op)
