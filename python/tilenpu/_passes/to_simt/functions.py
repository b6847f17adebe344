"""Replaces a region of tile ops by a SIMT function and its call."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

from tilenpu._analysis.hazards import Hazards
from tilenpu._analysis.rearrangement import coordinates, flatten
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._driver import run_pipeline
from tilenpu._hivm.functions import update_signature
from tilenpu._ir import blocks_of, by_name, element_type, is_memref, rewrite
from tilenpu._passes.legalize.fp8 import store_as_bytes
from tilenpu._passes.outline.builder import Outliner
from tilenpu._passes.to_hivm import program
from tilenpu._passes.to_simt import divisions, sorting
from tilenpu._passes.to_simt.combining import Reduction, Scan
from tilenpu._passes.to_simt.elements import Elements
from tilenpu._passes.to_simt.phases import Order, Phase, Plan
from tilenpu._passes.to_simt.threads import Threads, power_of_two_above, warps_for
from tilenpu._passes.units import VectorUnit
from tilenpu._targets import target_of
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import erase, outlined, tile
from tilenpu_dialects.mlir import ir

# Each position needs registers of its own, and with 1,024 threads each has only 32.
_LOADS_TOGETHER = 4
_OPS_TOGETHER = 48


def outline(kernel: ir.OpView, region: Sequence[ir.OpView], warps: int, hazards: Hazards) -> None:
    """Later regions must be outlined first: what they compute for themselves is no output."""
    plan = Plan(region, hazards)
    operands = max(plan.count_inputs(), plan.count_buffers())
    parts = min(len(region), power_of_two_above(-(-operands // outlined.MOST_OPERANDS)))
    if operands > outlined.MOST_OPERANDS and parts > 1:
        cuts = [len(region) * part // parts for part in range(parts + 1)]
        for start, end in reversed(list(itertools.pairwise(cuts))):
            outline(kernel, region[start:end], warps, hazards)
        return
    if plan.phases:
        warps = warps_for(max(phase.count for phase in plan.phases), warps)
        with region[-1].location:
            outliner = Outliner(kernel, "simt", dpx.simt_attributes(warps))
            with outliner.body:
                elements = Elements(plan, Threads(outliner, warps * dpx.WARP_SIZE, hazards))
                for phase in plan.phases:
                    _build_phase(elements, plan, phase)
        _call(elements, plan, region)
        _finish(outliner.function)
    for op in plan.absorbed:
        erase(op)


def _build_phase(elements: Elements, plan: Plan, phase: Phase) -> None:
    threads, op = elements.threads, phase.collective
    for value in (*phase.kept, *(op.results if op else ())):
        allocate = threads.outliner.output if value in plan.outputs else threads.allocate
        elements.buffers[value] = allocate(value.type)
    with (op or phase.ops[-1]).location:
        if isinstance(op, tile.CombineOp):
            (Scan if isinstance(op, tile.ScanOp) else Reduction)(elements, phase, op).build()
        elif op:
            (sorting.sort if isinstance(op, tile.SortOp) else sorting.histogram)(
                elements, phase, op
            )
        else:
            few = _positions_together(phase, threads.count)
            place = partial(_in_tile, order=phase.order)
            with elements.stage(phase), threads.each_few(phase.count, few, place) as positions:
                elements.visit_together(phase, positions)
    for value in phase.last_reads:
        threads.release(elements.buffers[value])


def _positions_together(phase: Phase, threads: int) -> int:
    """A thread waits for global memory once for all the loads that it makes before it uses one."""
    loads = sum(isinstance(op, tile.LoadOp) for op in phase.ops)
    if not loads or phase.count % threads:
        return 1
    most = min(_LOADS_TOGETHER // loads, _OPS_TOGETHER // len(phase.ops))
    return max((n for n in range(1, most + 1) if phase.count // threads % n == 0), default=1)


def _in_tile(position: Symbolic, order: Order | None) -> Symbolic:
    if order is None:
        return position
    shape, axis = order
    *indices, fastest = coordinates(position, [*shape[:axis], *shape[axis + 1 :], shape[axis]])
    return flatten([*indices[:axis], fastest, *indices[axis:]], shape)


def _call(elements: Elements, plan: Plan, region: Sequence[ir.OpView]) -> None:
    threads, last = elements.threads, region[-1]
    fence = any(isinstance(op, tile.AtomicOp) and not op.relaxed for op in region)
    anchor = ir.InsertionPoint.after(last)
    with anchor, last.location:
        tiles = threads.outliner.call({}, threads.overwrites(), fence)
    for op in plan.left:
        op.move_before(anchor.ref_operation)
    for value in plan.outputs:
        value.replace_all_uses_with(tiles[elements.buffers[value]])


def _finish(function: ir.OpView) -> None:
    """Threads hold 8-bit floats as bytes, in their arguments too: the call converts those."""
    arguments = blocks_of(function)[0].arguments
    narrow = [each for each in arguments if str(element_type(each)).startswith("f8")]
    byte = ir.IntegerType.get_signless(8)
    for buffer in filter(is_memref, narrow):
        type = buffer.type
        buffer.set_type(ir.MemRefType.get(type.shape, byte, memory_space=type.memory_space))
    store_as_bytes(function)
    for scalar in itertools.filterfalse(is_memref, narrow):
        scalar.set_type(byte)
    update_signature(function, [])
    unit = VectorUnit.of(target_of(function))
    messages = {
        name: [partial(program.RULES[name], unit)] for name in ("tile.assert", "tile.print")
    }
    rewrite(function, by_name(messages | divisions.RULES))
    run_pipeline(function, ["cse,loop-invariant-code-motion"])
