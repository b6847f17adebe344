"""Rules for what threads know of their place and do together, and for prints and assertions."""

from __future__ import annotations

import math

from tilenpu._ir import name_of
from tilenpu._native import Role, Type
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.lowering.views import Immediate, as_unsigned, scalar_type
from tilenpu._simulator.simt.floats import bits_of, narrowed, widened
from tilenpu._simulator.simt.program import Opcode, Query, Register
from tilenpu._simulator.simt.translation import Translation, rule, scalar_of
from tilenpu_dialects import ascend_dpx, hivm
from tilenpu_dialects.mlir import ir

_SHUFFLES = ("up", "down", "bfly", "idx")
# The Arithmetic of each reduction, and its identity.
_ON_INTEGERS = {
    "add": ("addi", 0),
    "max": ("maxsi", -(2**31)),
    "min": ("minsi", 2**31 - 1),
    "umax": ("maxui", 0),
    "umin": ("minui", -1),
}
_ON_FLOATS = {"add": ("addf", -0.0), "max": ("maximumf", -math.inf), "min": ("minimumf", math.inf)}


def _ask(translation: Translation, query: int) -> Register:
    program = translation.program
    return program.emit(Opcode.QUERY, output=program.new(False), option=query).output


@rule(ascend_dpx.ThreadIdOp)
def _thread_id(translation: Translation, op: ascend_dpx.ThreadIdOp) -> Register:
    program, shape = translation.program, translation.block_shape
    thread = _ask(translation, Query.THREAD)
    if (faster := math.prod(shape[: op.axis])) > 1:
        thread = program.with_number("divui", thread, faster)
    is_slowest = math.prod(shape[op.axis + 1 :]) == 1
    return thread if is_slowest else program.with_number("remui", thread, shape[op.axis])


@rule(ascend_dpx.BlockDimOp)
def _block_dim(translation: Translation, op: ascend_dpx.BlockDimOp) -> Register:
    return translation.program.constant(translation.block_shape[op.axis], False)


@rule(ascend_dpx.BlockIdOp, ascend_dpx.GridDimOp)
def _grid(translation: Translation, op: ascend_dpx.BlockIdOp | ascend_dpx.GridDimOp) -> Register:
    along_x = Query.GRID_X if isinstance(op, ascend_dpx.GridDimOp) else Query.PROGRAM_X
    return _ask(translation, along_x + op.axis)


@rule(ascend_dpx.BlockIdxOp, "hivm.hir.get_block_idx")
def _block(translation: Translation, op: ir.OpView) -> Register:
    block = _ask(translation, Query.BLOCK)
    return translation.program.resize(block, scalar_of(op.results[0]).is_wide)


@rule(ascend_dpx.SyncThreadsOp)
def _barrier(translation: Translation, op: ir.OpView) -> None:
    translation.program.emit(Opcode.BARRIER, site=translation.site(op))


@rule(ascend_dpx.YieldOp, "annotation.mark")
def _no_effect(translation: Translation, op: ir.OpView) -> None:
    """Hints. A warp that waits in a loop gives way to the others in any case."""


@rule(ascend_dpx.ShuffleOp)
def _shuffle(translation: Translation, op: ascend_dpx.ShuffleOp) -> Register:
    program, inputs = translation.program, [translation[value] for value in op.operands]
    result = program.new(program.is_wide[inputs[0]])
    kind = _SHUFFLES.index(name_of(op).rpartition(".")[2])
    program.emit(Opcode.SHUFFLE, *inputs, output=result, option=kind, site=translation.site(op))
    return result


@rule(ascend_dpx.WarpReduceOp)
def _reduce(translation: Translation, op: ascend_dpx.WarpReduceOp) -> Register:
    program, type, kind = translation.program, scalar_of(op.src), name_of(op).rpartition(".")[2]
    if type.is_float:
        name, identity = _ON_FLOATS[kind][0], bits_of(_ON_FLOATS[kind][1], "f32")
    else:
        name, identity = _ON_INTEGERS[kind]
    source, result = widened(translation, op.src), program.new(False)
    program.emit(Opcode.REDUCE, source, output=result, option=identity, arithmetic=f"{name}.32")
    return narrowed(program, result, type) if type.is_float else result


def _assert(translation: Translation, op: ir.OpView, message: str) -> None:
    program, value = translation.program, translation[op.operands[0]]
    holds = program.compute("ne", value, program.constant(0, program.is_wide[value]), is_wide=False)
    program.emit(Opcode.ASSERT, holds, site=translation.site(op, message))


@rule("cf.assert")
def _check(translation: Translation, op: ir.OpView) -> None:
    _assert(translation, op, op.attributes["msg"].value)


@rule("hivm.hir.debug")
def _debug(translation: Translation, op: hivm.DebugOp) -> None:
    if isinstance(op.arg.type, ir.ShapedType):
        raise refuse(op, "on more than a scalar in a SIMT function")
    if op.debugtype == "assert":
        return _assert(translation, op, op.prefix)
    program, value = translation.program, translation[op.arg]
    shown = Immediate(scalar_type(op.arg.type, op.arg), 0)
    if shown.type is Type.I1:
        shown, value = Immediate(Type.U8, 0), program.with_number("andi", value, 1)
    operands = [(Role.READ, as_unsigned(shown) if "tilenpu.unsigned" in op.attributes else shown)]
    operands = [] if "tilenpu.no_value" in op.attributes else operands
    site = translation.caller.sites.add(op, operands=operands, text=op.prefix)
    program.emit(Opcode.PRINT, value, option=op.hex, site=site)
    return None
