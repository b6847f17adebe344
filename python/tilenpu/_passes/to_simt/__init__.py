"""Lowers `tile` ops to thread-level programs."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.control_flow import slots_of
from tilenpu._analysis.hazards import Hazards
from tilenpu._driver import AliasAware, option, remark
from tilenpu._hivm.entry import place_in_global_memory
from tilenpu._ir import before, clone, erase_dead_ops, is_splat, kernels, walk
from tilenpu._passes.to_simt import masks
from tilenpu._passes.to_simt.functions import outline
from tilenpu._passes.to_simt.regions import find_regions
from tilenpu._passes.to_simt.selection import irregular_work, vector_work
from tilenpu._support.errors import CompileError
from tilenpu._targets import DEFAULT_WARPS, target_of
from tilenpu_dialects.ascend_dpx import WARP_SIZE
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class ConvertTileToSimt(AliasAware, name="convert-tile-to-simt"):
    """Turns all vector work, or what SIMD code cannot do, into SIMT functions.

    Expects: `tile` kernels for a chip with SIMT, whose dots for the cube are lowered. Unless
    it takes everything, they are legalised too.
    Guarantees: each run of such ops is an `outlined.call` of a function of scalar code for one
    thread. Its size does not depend on the sizes of the tiles. Tiles that threads exchange, or
    that the kernel needs, are in UB, and there is a barrier only where a thread needs the work of
    another. Control flow stays in the kernel. Remarks say which lines became SIMT code.
    """

    everything: bool = option(
        False, "take all vector work, and not only what would be a scalar loop"
    )
    num_warps: int = option(DEFAULT_WARPS, "the most warps that run a function")

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            self._require_warps(kernel)
            if self.everything:
                masks.pass_as_bytes(kernel)
                _fill_each_carried_tile(kernel)
                if chosen := set(vector_work(kernel)):
                    threads = f"up to {self.num_warps * WARP_SIZE} threads"
                    remark(
                        kernel, f"all vector work of this kernel runs as SIMT code, on {threads}"
                    )
            else:
                chosen = irregular_work(kernel)
            if chosen:
                self._convert(kernel, chosen)
            erase_dead_ops(kernel)

    def _require_warps(self, kernel: ir.OpView) -> None:
        mode = "simt_only" if self.everything else "unstructured_in_simt"
        try:
            target_of(kernel).require_warps(self.num_warps, mode)
        except CompileError as error:
            raise CompileError.at(kernel, error.message) from None

    def _convert(self, kernel: ir.OpView, chosen: set[ir.OpView]) -> None:
        hazards = Hazards(kernel)
        regions = list(find_regions(kernel, chosen, hazards))
        place_in_global_memory(kernel)
        for region in reversed(regions):
            outline(kernel, region, self.num_warps, hazards)
        masks.skip_round_trips(kernel)


def _fill_each_carried_tile(kernel: ir.OpView) -> None:
    """One uniform tile that several loops start from would be copied for each."""
    for use in [use for op in walk(kernel) for slot in slots_of(op) for use in slot.sources]:
        if is_splat(use.value):
            with before(use.op):
                use.op.operands[use.position] = clone(use.value.owner, {}).result
