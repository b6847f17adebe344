"""Lowers the ops between ranks to calls of the vendor's SHMEM library."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._builders.memrefs import sliced
from tilenpu._hivm.entry import kernel_around, placed_cores
from tilenpu._passes.to_hivm.scalar_loops import Lowering
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.hivm import CoreType, FuncCoreType, Shmem, shmem
from tilenpu_dialects.mlir import ir


def _call(
    op: ir.OpView,
    routine: Shmem,
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
    **attributes: ir.Attribute,
) -> list[ir.Value]:
    symbol = routine.symbol(list(operands))
    attributes |= {
        "hivm.is_distributed": ir.UnitAttr.get(),
        "hivm.tcore_type": _core_for(routine, placed_cores(kernel_around(op))).attribute,
        "hivm.vf_mode": ir.Attribute.parse('#hivm.vf_mode<"SIMD">'),
        "symbol": ir.StringAttr.get(symbol),
    }
    call = hivm.CustomOp(
        ins=operands,
        values=results,
        callee=f"dist.{symbol}",
        no_side_effect=not routine.synchronises,
        pipe=hivm.Pipe.S,
        attributes=attributes,
    )
    return list(call.results)


def _core_for(routine: Shmem, cores: FuncCoreType) -> CoreType:
    """A mixed kernel signals and waits on its vector core, and flags order the cube with that."""
    if cores is not FuncCoreType.MIX:
        return CoreType.CUBE if cores is FuncCoreType.AIC else CoreType.VECTOR
    return CoreType.VECTOR if routine in (Shmem.NOTIFY, Shmem.WAIT) else CoreType.CUBE_AND_VECTOR


def _word(op: tile.SignalOp) -> ir.Value:
    whole = op.base.type
    layout = ir.StridedLayoutAttr.get(ir.ShapedType.get_dynamic_stride_or_offset(), [1])
    type = ir.MemRefType.get([1], whole.element_type, layout, whole.memory_space)
    return sliced("memref.reinterpret_cast", op.base, type, [op.offset], [1], [1])


def _notify(unit: VectorUnit, op: tile.NotifyOp) -> list[ir.Value]:
    kind = ir.IntegerAttr.get(op.rank.type, shmem.ADD if op.add else shmem.SET)
    return _call(op, Shmem.NOTIFY, [_word(op), op.value, op.rank], (), **{shmem.SIGNAL_OP: kind})


def _wait(unit: VectorUnit, op: tile.WaitOp) -> list[ir.Value]:
    _call(op, Shmem.WAIT, [_word(op), op.count, op.value], [op.count.type])
    return []


def _barrier(unit: VectorUnit, op: tile.BarrierAllOp) -> list[ir.Value]:
    has_cube = placed_cores(kernel_around(op)) is not FuncCoreType.AIV
    return _call(op, Shmem.BARRIER if has_cube else Shmem.VECTOR_BARRIER)


RULES: dict[str, Lowering] = {
    "tile.barrier_all": _barrier,
    "tile.notify": _notify,
    "tile.num_ranks": lambda unit, op: _call(op, Shmem.RANKS, [], [op.result.type]),
    "tile.rank": lambda unit, op: _call(op, Shmem.RANK, [], [op.result.type]),
    "tile.symm_at": lambda unit, op: _call(op, Shmem.POINTER, op.operands, [op.result.type]),
    "tile.wait": _wait,
}
