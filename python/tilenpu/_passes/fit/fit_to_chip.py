"""Cuts tiles that are too large for the chip's buffers into chunks."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.hazards import Hazards
from tilenpu._driver import AliasAware, option, run_pipeline
from tilenpu._ir import kernels, rewrite
from tilenpu._passes.cube.place_dots import normalize_dots
from tilenpu._passes.fit.crossings import separate_cores
from tilenpu._passes.fit.parallel import split_parallel_axes
from tilenpu._passes.fit.spilling import spill_carried_tiles
from tilenpu._passes.fit.streaming import stream_consumers
from tilenpu._passes.fit.tile_limits import Limits
from tilenpu._support.errors import CompileError
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class FitToChip(AliasAware, name="tile-fit-to-chip"):
    """Splits, streams or spills every tile that exceeds the limit of its buffer.

    Expects: `tile` kernels whose dots are not yet placed.
    Guarantees: no tile exceeds a limit, and memory ends as before, up to the order in which a
    reduction, scan or dot rounds. The number of ops does not depend on the number of chunks.
    Remarks say what was done.
    """

    ub_elements: int = option(0, "the most elements of a vector tile; 0 is no limit")
    l0c_elements: int = option(0, "the most elements of a dot's result; 0 is no limit")
    l1_bytes: int = option(0, "the most bytes of a dot's operand; 0 is no limit")

    def run(self, module: ir.Operation) -> None:
        limits = Limits(self.ub_elements, self.l0c_elements, self.l1_bytes)
        if limits == Limits():
            return
        if any(limit and limit < 4 for limit in (limits.ub, limits.l0c, limits.l1)):
            raise CompileError("a limit of tile-fit-to-chip must be 0, or at least 4")
        for kernel in kernels(module):
            rewrite(kernel, normalize_dots)
            run_pipeline(kernel, ["canonicalize,cse"])
            while _apply_cheapest_remedy(kernel, limits, Hazards(kernel)):
                run_pipeline(kernel, ["canonicalize,cse"])


def _apply_cheapest_remedy(kernel: ir.OpView, limits: Limits, hazards: Hazards) -> bool:
    """Each remedy expects that those before it have nothing left to do."""
    return (
        split_parallel_axes(kernel, limits, hazards)
        or separate_cores(kernel, limits)
        or spill_carried_tiles(kernel, limits)
        or stream_consumers(kernel, limits, hazards)
    )
