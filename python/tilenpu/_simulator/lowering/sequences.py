"""Rules for ops that are a short sequence of the library's instructions, or a variant of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilenpu._hivm.meetings import meeting_of
from tilenpu._native import Role
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.sync import set_cross_core, wait_cross_core
from tilenpu._simulator.lowering.tiles import elementwise_inputs
from tilenpu._simulator.lowering.views import View, as_unsigned
from tilenpu._simulator.lowering.words import Word, add, dot
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir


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
    for step in meeting_of(op, lowering.is_cube, lowering.is_mixed):
        if step.pipe is None:
            wait_cross_core(lowering, op, step.flag)
        elif step.mode is None:
            lowering.issue(op, "pipe_barrier", pipe=step.pipe)
        else:
            set_cross_core(lowering, op, step.pipe, step.flag, step.mode)
