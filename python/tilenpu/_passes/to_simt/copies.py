"""The pass that gives the threads the copies that bufferization adds."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilenpu._analysis.rearrangement import coordinates
from tilenpu._builders.elements import load, store
from tilenpu._driver import Pass, option
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import before, walk
from tilenpu._passes.outline.builder import Outliner
from tilenpu._passes.to_simt.threads import each_position, thread_id, warps_for
from tilenpu._targets import DEFAULT_WARPS
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class CopyWithThreads(Pass, name="hivm-copy-with-threads"):
    """Turns copies within UB into SIMT functions, for kernels that must have no SIMD code.

    Expects no tensors. Guarantees that no `hivm.hir.copy` of a static shape goes from UB to UB.
    """

    num_warps: int = option(DEFAULT_WARPS, "the most warps that run a function")

    def run(self, module: ir.Operation) -> None:
        for kernel in device_functions(module):
            for op in [op for op in walk(kernel) if _is_within_ub(op)]:
                with before(op):
                    self._copy(kernel, op.src, op.dst)
                erase(op)

    def _copy(self, kernel: ir.OpView, source: ir.Value, target: ir.Value) -> None:
        shape, count = source.type.shape, math.prod(source.type.shape)
        warps = warps_for(count, self.num_warps)
        outliner = Outliner(kernel, "simt", dpx.simt_attributes(warps))
        with outliner.body, each_position(thread_id(warps * dpx.WARP_SIZE), count) as position:
            indices = [index.build() for index in coordinates(position, shape)]
            store(load(outliner.read(source), indices), outliner.update(target), indices)
        outliner.call({})


def _is_within_ub(op: ir.OpView) -> bool:
    return isinstance(op, hivm.CopyOp) and all(
        hivm.space_of(each.type) is hivm.AddressSpace.UB and each.type.has_static_shape
        for each in (op.src, op.dst)
    )
