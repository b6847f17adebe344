"""A chip with registers has no instruction that fills UB: a vector function does."""

from __future__ import annotations

from tilenpu._analysis.layout import element_bits, is_aligned
from tilenpu._builders.memrefs import sizes_of
from tilenpu._ir import blocks_of, is_tile
from tilenpu._ir.control import loop, loop_nest
from tilenpu._passes.outline.builder import Outliner
from tilenpu._passes.to_ave.lanes import WIDEST_LANE, Lanes
from tilenpu._passes.to_ave.pressure import hoist_invariants
from tilenpu._targets import Registers
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm.granules import BLOCK_BYTES
from tilenpu_dialects.mlir import ir


def is_fill(op: ir.OpView) -> bool:
    if not isinstance(op, hivm.VBrcOp) or is_tile(op.dst):
        return False
    is_in_ub = hivm.space_of(op.dst.type) is hivm.AddressSpace.UB
    return is_in_ub and not isinstance(op.src.type, ir.ShapedType)


def build_fill(op: hivm.VBrcOp, outliner: Outliner, registers: Registers) -> None:
    with outliner.body:
        lanes = Lanes(registers.width, min(element_bits(op.dst.type), WIDEST_LANE))
        target, value = outliner.update(op.dst), lanes.vector(outliner.read(op.src))
        *rows, length = sizes_of(target)
        with loop_nest((0, size) for size in rows) as row, loop(0, length, lanes.count) as start:
            aligned = is_aligned(op.dst, BLOCK_BYTES)
            mask = lanes.within(start, length, counted=not aligned)
            lanes.store(value, target, [*row, start], mask, aligned)
    hoist_invariants(blocks_of(outliner.function)[0], registers)
