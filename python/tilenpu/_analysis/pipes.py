"""On which pipe and core each op of a HIVM function has its effects."""

from __future__ import annotations

from typing import NamedTuple

from tilenpu._analysis.dependences import READ, WRITE
from tilenpu._analysis.effects import effects_of, own_accesses
from tilenpu._ir import name_of
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import hivm, outlined
from tilenpu_dialects.base import Effect
from tilenpu_dialects.hivm import CoreType, Pipe
from tilenpu_dialects.mlir import ir

CORES = (CoreType.CUBE, CoreType.VECTOR)


class PipeAccess(NamedTuple):
    memref: ir.Value
    mode: str
    pipe: Pipe


def pipe_accesses(op: ir.OpView) -> list[PipeAccess]:
    """The op's accesses to particular buffers. Only `hivm` ops have other pipes than the scalar."""
    if isinstance(op, hivm.HIVMOp) and (uses := op.accesses()):
        is_atomic = isinstance(op, hivm.StoreOp) and op.reads_outputs
        write = op.atomic_kind.value if is_atomic else WRITE
        return [PipeAccess(use.operand, write if use.writes else READ, use.pipe) for use in uses]
    if (name := name_of(op)).startswith("arith."):  # as most ops are
        return []
    if name == "memref.copy":
        raise UnsupportedError.at(op, "use hivm.hir.load, store or copy instead of 'memref.copy'")
    return [
        PipeAccess(access.memref, WRITE if access.writes else READ, Pipe.S)
        for access in own_accesses(op)
        if access.memref is not None
    ]


def reusable_sources(op: ir.OpView, output: int) -> list[ir.Value]:
    """The inputs whose addresses that output of the op may take."""
    if isinstance(op, outlined.CallOp):
        return op.overwritable(output)
    if not isinstance(op, hivm.StructuredOp):
        return []
    return [v for v in op.inputs if isinstance(v.type, ir.ShapedType) and op.may_overwrite(v)]


def home_cores(op: ir.OpView) -> tuple[CoreType, ...]:
    """The cores that must run the op; none if it runs wherever it is needed."""
    if isinstance(op, hivm.FlagOp):
        cores = (op.set_pipe.core_type, op.wait_pipe.core_type)
        return (CoreType.CUBE,) if CoreType.CUBE in cores else (CoreType.VECTOR,)
    if isinstance(op, hivm.CustomOp) and not effects_of(op):
        return ()
    if isinstance(op, hivm.HIVMOp):
        core = op.core_type
        return tuple(each for each in CORES if core in (each, CoreType.CUBE_AND_VECTOR))
    return () if all(_suits_any_core(*each) for each in effects_of(op)) else (CoreType.VECTOR,)


def _suits_any_core(effect: Effect, memref: ir.Value | None) -> bool:
    """Scalar code may be repeated on both cores, if it changes nothing and reads no UB."""
    if effect is Effect.READ:
        return memref is not None and hivm.space_of(memref.type) is not hivm.AddressSpace.UB
    return effect is Effect.ALLOCATE
