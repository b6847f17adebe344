"""Rules for DMA and the vector unit. Each op is one operation of lib/ops."""

from __future__ import annotations

from tilenpu._ir import name_of
from tilenpu._native import Role, Space, Type
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.views import Immediate, View, as_unsigned, owned_by
from tilenpu._simulator.lowering.words import is_
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import AtomicKind, ReduceKind, RoundMode
from tilenpu_dialects.mlir import ir

# In the order of lib/data/rounding.h.
ROUND_MODES = (
    *(RoundMode.RINT, RoundMode.ROUND, RoundMode.FLOOR, RoundMode.CEIL, RoundMode.TRUNC),
    *(RoundMode.ODD, RoundMode.TRUNC_WITH_OVERFLOW),
)
_REDUCTIONS = {ReduceKind.ANY: "or", ReduceKind.ALL: "and"}


def _mnemonic(op: ir.OpView) -> str:
    return name_of(op).removeprefix("hivm.hir.")


@rule(hivm.LoadOp)
def _load(lowering: FunctionLowering, op: hivm.LoadOp) -> None:
    if op.init_out_buffer:
        raise refuse(op, "with init_out_buffer; fill the buffer with hivm.hir.vbrc")
    if op.pad_mode is hivm.PadMode.FIRST_ELEMENT:
        raise refuse(op, "with the pad mode PadFirstElem")
    if not is_(lowering.parameter(op, op.right_padding_num), 0):
        raise refuse(op, "with right_padding_num")
    pads = op.pad_mode is hivm.PadMode.VALUE and op.pad_value is not None
    padding = op.pad_value if pads else Immediate(Type.I64, 0)
    left = lowering.parameter(op, op.left_padding_num)
    lowering.compute(op, "load", [op.src, padding], [op.dst], [left])


@rule(hivm.StoreOp)
def _store(lowering: FunctionLowering, op: hivm.StoreOp) -> None:
    kind = op.atomic_kind
    if kind in (None, AtomicKind.NONE):
        lowering.compute(op, "store", [op.src], [op.dst])
        return
    source, target = lowering.operand(op.src), lowering.operand(op.dst)
    if kind in (AtomicKind.UMAX, AtomicKind.UMIN):
        source, target = as_unsigned(source), as_unsigned(target)
    operation = f"store_{kind.value.removeprefix('u')}"
    lowering.issue(op, operation, [(Role.READ, source), (Role.ATOMIC, target)])


@rule(hivm.CopyOp)
def _copy(lowering: FunctionLowering, op: hivm.CopyOp) -> None:
    if op.pad_mode not in (None, hivm.PadMode.NULL):
        raise refuse(op, "with padding")
    target = lowering.views[op.dst]
    if target.space is Space.L1:
        target = owned_by(target, 0)
    lowering.compute(op, "copy", [op.src], [target])


def elementwise_inputs(
    lowering: FunctionLowering, op: hivm.ElementwiseOp
) -> list[View | Immediate]:
    """The library broadcasts axes of size one by itself, so only a transpose is left to do."""
    inputs = map(lowering.operand, op.src)
    return [
        operand.permuted(op.transpose) if op.transpose and isinstance(operand, View) else operand
        for operand in inputs
    ]


@rule(
    *(hivm.VAddOp, hivm.VSubOp, hivm.VMulOp, hivm.VDivOp, hivm.VModOp, hivm.VMaxOp, hivm.VMinOp),
    *(hivm.VAbsOp, hivm.VReluOp, hivm.VRecOp, hivm.VSqrtOp, hivm.VRsqrtOp, hivm.VPowOp),
    *(hivm.VExpOp, hivm.VLnOp, hivm.VSinOp, hivm.VCosOp, hivm.VTanhOp, hivm.VErfOp),
    *(hivm.VAndOp, hivm.VOrOp, hivm.VXorOp, hivm.VNotOp, hivm.VShLOp, hivm.VShROp, hivm.VSelOp),
)
def _elementwise(lowering: FunctionLowering, op: hivm.ElementwiseOp) -> None:
    lowering.compute(op, _mnemonic(op), elementwise_inputs(lowering, op), op.dst)


@rule(hivm.VCmpOp)
def _compare(lowering: FunctionLowering, op: hivm.VCmpOp) -> None:
    lowering.compute(op, f"vcmp_{op.compare_mode.value}", elementwise_inputs(lowering, op), op.dst)


@rule(hivm.VCastOp)
def _cast(lowering: FunctionLowering, op: hivm.VCastOp) -> None:
    (source,), target = elementwise_inputs(lowering, op), lowering.operand(op.dst[0])
    if op.cast is hivm.CastKind.BITCAST:
        raise refuse(op, "as a bitcast; use hivm.hir.bitcast")
    if op.cast is hivm.CastKind.UNSIGNED:
        source, target = as_unsigned(source), as_unsigned(target)
    lowering.compute(op, "vcast", [source], [target], [ROUND_MODES.index(op.round_mode)])


@rule(hivm.VBrcOp)
def _broadcast(lowering: FunctionLowering, op: hivm.VBrcOp) -> None:
    lowering.compute(op, "vbrc", [op.src], [op.dst])


@rule(hivm.VArangeOp)
def _arange(lowering: FunctionLowering, op: hivm.VArangeOp) -> None:
    steps = [lowering.parameter(op, value) for value in (op.offset, *op.strides)]
    lowering.compute(op, "varange", [], [op.dst], steps)


@rule(hivm.VTransposeOp)
def _transpose(lowering: FunctionLowering, op: hivm.VTransposeOp) -> None:
    order = op.permutation or range(op.src.type.rank)
    lowering.compute(op, "vtranspose", [op.src], [op.dst], list(order))


@rule(hivm.VFlipOp)
def _flip(lowering: FunctionLowering, op: hivm.VFlipOp) -> None:
    lowering.compute(op, "vflip", [op.src], [op.dst], [op.flip_axis % op.src.type.rank])


@rule(hivm.VInterleaveOp)
def _interleave(lowering: FunctionLowering, op: hivm.VInterleaveOp) -> None:
    lowering.compute(op, "vinterleave", op.src, [op.dst])


@rule(hivm.VDeinterleaveOp)
def _deinterleave(lowering: FunctionLowering, op: hivm.VDeinterleaveOp) -> None:
    first = int(op.index_mode is hivm.DeinterleaveMode.CHANNEL_1)
    lowering.compute(op, "vdeinterleave", [op.src], op.dst, [op.channels_in_view, first])


@rule(hivm.VGatherOp)
def _gather(lowering: FunctionLowering, op: hivm.VGatherOp) -> None:
    axis = op.gather_axis % op.src.type.rank
    lowering.compute(op, "vgather", [op.src, op.indices], [op.dst], [axis])


@rule(hivm.VReduceOp)
def _reduce(lowering: FunctionLowering, op: hivm.VReduceOp) -> None:
    kind, _, side = op.arith.name.lower().partition("_with_index_")
    operation = f"vreduce_{_REDUCTIONS.get(op.arith, kind)}{'_with_index' if side else ''}"
    axes = sum(1 << axis for axis in op.reduce_dims)
    inputs = [op.src] if op.indices is None else [op.src, op.indices]
    lowering.compute(op, operation, inputs, op.dst, [axes, int(side == "left")])


@rule(hivm.VCumsumOp, hivm.VCumprodOp)
def _scan(lowering: FunctionLowering, op: hivm.VCumsumOp | hivm.VCumprodOp) -> None:
    if len(op.cum_dims) != 1:
        raise refuse(op, "along more than one axis")
    lowering.compute(op, _mnemonic(op), [op.src], [op.dst], [op.cum_dims[0], int(op.reverse)])


@rule(hivm.VSortOp)
def _sort(lowering: FunctionLowering, op: hivm.VSortOp) -> None:
    axis = op.sort_axis % op.src.type.rank
    lowering.compute(op, "vsort", [op.src], op.dst, [axis, int(op.descending)])


@rule(hivm.DebugOp)
def _debug(lowering: FunctionLowering, op: hivm.DebugOp) -> None:
    if op.debugtype not in ("print", "assert"):
        raise refuse(op, f"of the type '{op.debugtype}'")
    operand = lowering.operand(op.arg)
    if "tilenpu.unsigned" in op.attributes:
        operand = as_unsigned(operand)
    shows_value = op.debugtype == "assert" or "tilenpu.no_value" not in op.attributes
    operands = [(Role.READ, operand)] if shows_value else []
    lowering.issue(op, op.debugtype, operands, [int(op.hex)], text=op.prefix)
