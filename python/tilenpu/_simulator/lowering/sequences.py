"""Rules for ops that are a short sequence of the library's instructions, or a variant of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilenpu._native import Role
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.sync import set_cross_core, wait_cross_core
from tilenpu._simulator.lowering.tiles import elementwise_inputs
from tilenpu._simulator.lowering.views import View, as_unsigned
from tilenpu._simulator.lowering.words import Word, add, dot
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import CoreType, Pipe, SyncBlockMode, SyncInstrMode
from tilenpu_dialects.mlir import ir

# What the vendor's compiler gives a `sync_block` that names no flag.
_BARRIER_FLAGS = {CoreType.CUBE_AND_VECTOR: 13, CoreType.VECTOR: 14, CoreType.CUBE: 15}


@rule(hivm.VMulExtOp, hivm.VMulExtUIOp)
def _upper_product(lowering: FunctionLowering, op: hivm.ElementwiseOp) -> None:
    inputs = elementwise_inputs(lowering, op)
    if isinstance(op, hivm.VMulExtUIOp):
        inputs = list(map(as_unsigned, inputs))
    lowering.compute(op, "vmulext", inputs, op.dst[::-1])


@rule(hivm.VMulExtendedOp)
def _whole_product(lowering: FunctionLowering, op: hivm.VMulExtendedOp) -> None:
    lowering.compute(op, "vmulext", op.src, op.dst)


@rule(hivm.VGatherMaskOp)
def _compress(lowering: FunctionLowering, op: hivm.VGatherMaskOp) -> None:
    lowering.compute(op, "vgathermask", [op.src, op.mask], op.dst)


def _copy_into(
    lowering: FunctionLowering, op: ir.OpView, source: View, target: View, corner: Sequence[Word]
) -> None:
    part = replace(target, offset=add(target.offset, dot(corner, target.strides)))
    lowering.issue(op, "copy", [(Role.READ, source), (Role.WRITE, part)])


@rule(hivm.VConcatOp)
def _concatenate(lowering: FunctionLowering, op: hivm.VConcatOp) -> None:
    corner: list[Word] = [0] * op.dst.type.rank
    for source in (lowering.views[value] for value in op.src):
        _copy_into(lowering, op, source, lowering.views[op.dst], corner)
        corner[op.dim] = add(corner[op.dim], source.sizes[op.dim])


@rule(hivm.VPadOp)
def _pad(lowering: FunctionLowering, op: hivm.VPadOp) -> None:
    dynamic = (lowering.parameter(op, amount) for amount in op.low)
    low = [next(dynamic) if ir.ShapedType.is_dynamic_size(n) else n for n in op.static_low]
    lowering.compute(op, "vbrc", [op.pad_value], [op.dst])
    lowering.issue(op, "pipe_barrier")
    _copy_into(lowering, op, lowering.views[op.src], lowering.views[op.dst], low)


@rule(hivm.NZ2NDOp)
def _nz2nd(lowering: FunctionLowering, op: hivm.NZ2NDOp) -> None:
    """It moves what `fixpipe` does without a ReLU, but from L1 and on its own pipe."""
    if op.src.type.rank != 4:
        raise refuse(op, "unless it is from 4-D to 2-D")
    lowering.compute(op, "fixpipe", [op.src], [op.dst], [0, 0])


@rule(hivm.SyncBlockOp)
def _sync_block(lowering: FunctionLowering, op: hivm.SyncBlockOp) -> None:
    if op.core_type is (CoreType.VECTOR if lowering.is_cube else CoreType.CUBE):
        return
    pipe = op.tcube_pipe if lowering.is_cube else op.tvector_pipe
    if pipe is None:
        lowering.issue(op, "pipe_barrier", pipe=Pipe.ALL)
        return
    flag = _BARRIER_FLAGS[op.core_type] if op.flag_id is None else op.flag_id

    def meet(mode: SyncInstrMode) -> None:
        set_cross_core(lowering, op, pipe, flag, mode)
        wait_cross_core(lowering, op, flag)

    if op.sync_block_mode is SyncBlockMode.ALL_SUB_VECTOR:
        meet(SyncInstrMode.INTER_SUBBLOCK)
    elif op.sync_block_mode is not SyncBlockMode.ALL or not lowering.is_mixed:
        meet(SyncInstrMode.INTER_BLOCK)
    elif not lowering.is_cube:
        meet(SyncInstrMode.INTRA_BLOCK)
    else:
        # The cube core gathers its vector cores, meets the other cube cores, and releases them.
        wait_cross_core(lowering, op, flag)
        meet(SyncInstrMode.INTER_BLOCK)
        set_cross_core(lowering, op, pipe, flag, SyncInstrMode.INTRA_BLOCK)
