"""The pass that keeps scalar loads from stale lines of the data cache."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.control_flow import may_poll
from tilenpu._analysis.effects import accesses
from tilenpu._driver import AliasAware
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import before, find
from tilenpu._passes.scalar_access.arrays import Array, Arrays, may_meet
from tilenpu._passes.scalar_access.elements import in_global_memory, scalar_nests_around
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm.attributes import DataCacheKind
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class InvalidateScalarCache(AliasAware, name="hivm-invalidate-scalar-cache"):
    """Puts a `dcci` before scalar loads of what a DMA or another core may have written.

    Expects synchronised kernels, with workspace buffers as views of their argument.
    Guarantees one before each load from an array that either half of the kernel writes, or that a
    `while` loop may be polling, and each load of a kernel that synchronises with other ranks.
    A scalar loop has one for all its loads.
    """

    def run(self, module: ir.Operation) -> None:
        kernels = device_functions(module)
        loads = {k: list(filter(_is_global_load, find(k, "memref.load"))) for k in kernels}
        if not any(loads.values()):
            return
        arrays = {kernel: Arrays(kernel) for kernel in kernels}
        written: set[Array] = set()
        for kernel in kernels:
            if any(op.routine and op.routine.synchronises for op in find(kernel, hivm.CustomOp)):
                written.add(None)
            for access in accesses(kernel):
                if access.writes and access.memref is not None and in_global_memory(access.memref):
                    written |= arrays[kernel].of(access.memref)
        for kernel in kernels:
            stale = [
                load
                for load in loads[kernel]
                if may_poll(load) or may_meet(arrays[kernel].of(load.operands[0]), written)
            ]
            for nest in dict.fromkeys(scalar_nests_around(load)[-1] for load in stale):
                with before(nest):
                    hivm.DCCIOp(mode=hivm.DCCIMode.ALL_CACHE_LINES, cache=DataCacheKind.OUT)


def _is_global_load(op: ir.OpView) -> bool:
    return in_global_memory(op.operands[0])
