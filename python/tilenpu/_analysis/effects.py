"""What any op of a HIVM function does to memory, and where it runs."""

from __future__ import annotations

from typing import NamedTuple

from tilenpu._analysis.dependences import READ, WRITE
from tilenpu._ir import name_of
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import hivm, outlined
from tilenpu_dialects.hivm import CoreType, Pipe
from tilenpu_dialects.mlir import ir

CORES = (CoreType.CUBE, CoreType.VECTOR)

# Each with the position of its memref.
_SCALAR_ATOMICS = {"memref.atomic_rmw": 1, "memref.generic_atomic_rmw": 0}
_SCALAR_WRITES = {"memref.store": 1, **_SCALAR_ATOMICS}

_CORE_OF_PIPE = {Pipe.V: CoreType.VECTOR} | dict.fromkeys(
    (Pipe.M, Pipe.MTE1, Pipe.FIX), CoreType.CUBE
)


class Effect(NamedTuple):
    memref: ir.Value
    mode: str
    pipe: Pipe


def effects_of(op: ir.OpView) -> list[Effect]:
    if isinstance(op, hivm.HIVMOp):
        is_atomic = isinstance(op, hivm.StoreOp) and op.reads_outputs
        write = op.atomic_kind.value if is_atomic else WRITE
        return [Effect(a.operand, write if a.writes else READ, a.pipe) for a in op.accesses()]
    name = name_of(op)
    if name == "memref.copy":
        raise UnsupportedError.at(op, "use hivm.hir.load, store or copy instead of 'memref.copy'")
    if name in _SCALAR_WRITES:
        return [Effect(op.operands[_SCALAR_WRITES[name]], WRITE, Pipe.S)]
    return [Effect(op.operands[0], READ, Pipe.S)] if name == "memref.load" else []


def is_fence(op: ir.OpView) -> bool:
    """Whether other blocks may take the op as a sign that earlier accesses to GM are done."""
    if isinstance(op, outlined.CallOp):
        return op.fence
    return name_of(op) in _SCALAR_ATOMICS or isinstance(op, hivm.SyncBlockOp | hivm.LockOp)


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
        cores = {_CORE_OF_PIPE.get(pipe) for pipe in (op.set_pipe, op.wait_pipe)}
        return (CoreType.CUBE,) if CoreType.CUBE in cores else (CoreType.VECTOR,)
    if isinstance(op, hivm.HIVMOp):
        core = _CORE_OF_PIPE.get(op.pipe) if isinstance(op, hivm.PipeBarrierOp) else op.core_type
        return tuple(each for each in CORES if core in (each, CoreType.CUBE_AND_VECTOR))
    name = name_of(op)
    reads_ub = name == "memref.load" and hivm.space_of(op.operands[0].type) is hivm.AddressSpace.UB
    return (CoreType.VECTOR,) if reads_ub or name in (*_SCALAR_WRITES, "cf.assert") else ()
