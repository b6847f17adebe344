"""Lowers the ops on addresses, ordering and messages, which map one to one."""

from __future__ import annotations

from tilenpu._builders.masks import is_mask
from tilenpu._hivm.entry import kernel_around, placed_cores
from tilenpu._ir import blocks_of, build, constant
from tilenpu._ir.arith import Expr, index_value
from tilenpu._ir.tickets import ticket_of
from tilenpu._passes.to_hivm.scalar_loops import Lowering
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import hivm, memref_ext, tile
from tilenpu_dialects.mlir import ir

# Stands for "as far as device memory goes": the simulator bounds such a base by that alone.
_UNBOUNDED = 2**47
_GRID_BARRIER_FLAG = 14


def _address_of(unit: VectorUnit, op: tile.AddressOfOp) -> ir.Value:
    address = build("memref.extract_aligned_pointer_as_index", [op.base], ir.IndexType.get())
    return Expr(address).cast("index_cast", "i64").value


def _from_address(unit: VectorUnit, op: tile.FromAddressOp) -> ir.Value:
    type = op.result.type
    sizes = [] if type.has_static_shape else [index_value(_UNBOUNDED)]
    return hivm.PointerCastOp(addrs=[op.address], dynamic_sizes=sizes, result=type).result


def _barrier(unit: VectorUnit, op: tile.BarrierOp) -> list[ir.Value]:
    barrier = hivm.PipeBarrierOp(pipe=hivm.Pipe.ALL)
    if (ticket := ticket_of(op)) is not None:
        ticket.mark(barrier)
    return []


def _grid_barrier(unit: VectorUnit, op: tile.GridBarrierOp) -> list[ir.Value]:
    kernel = kernel_around(op)
    cores = placed_cores(kernel)
    modes = {"AIV": "ALL_VECTOR", "AIC": "ALL_CUBE", "MIX": "ALL"}
    hivm.SyncBlockOp(
        ffts_base_addr=blocks_of(kernel)[0].arguments[0],
        sync_block_mode=hivm.SyncBlockMode[modes[cores.name]],
        flag_id=_GRID_BARRIER_FLAG,
        tcube_pipe=None if cores is hivm.FuncCoreType.AIV else hivm.Pipe.FIX,
        tvector_pipe=None if cores is hivm.FuncCoreType.AIC else hivm.Pipe.MTE3,
    )
    return []


def _unpacked(unit: VectorUnit, value: ir.Value) -> ir.Value:
    return unit.unpacked(value, "i16") if is_mask(value) else value


def _print(unit: VectorUnit, op: tile.PrintOp) -> list[ir.Value]:
    def show(value: ir.Value, prefix: str, *marks: str) -> None:
        attributes = dict.fromkeys(marks, ir.UnitAttr.get())
        hivm.DebugOp(value, debugtype="print", prefix=prefix, hex=op.hex, attributes=attributes)

    if not op.values:
        show(constant(0, "i32"), op.prefix, "tilenpu.no_value")
    for position, value in enumerate(op.values):
        prefix = f"{op.prefix}(operand {position}) " if len(op.values) > 1 else op.prefix
        show(
            _unpacked(unit, value),
            prefix,
            *(["tilenpu.unsigned"] if position in op.unsigned else []),
        )
    return []


def _assert(unit: VectorUnit, op: tile.AssertOp) -> list[ir.Value]:
    hivm.DebugOp(_unpacked(unit, op.condition), debugtype="assert", prefix=op.message, hex=False)
    return []


RULES: dict[str, Lowering] = {
    "tile.address_of": _address_of,
    "tile.assert": _assert,
    "tile.barrier": _barrier,
    "tile.from_address": _from_address,
    "tile.grid_barrier": _grid_barrier,
    "tile.print": _print,
    "tile.reinterpret": lambda unit, op: hivm.BitcastOp(op.base, result=op.result.type).result,
    "tile.sub_block_id": lambda unit, op: (
        Expr(hivm.GetSubBlockIdxOp().result).cast("trunci", "i32").value
    ),
    "tile.workspace": lambda unit, op: memref_ext.AllocWorkspaceOp(result=op.result.type).result,
}
