"""The lock buffer: global memory that a launch clears, and that all its blocks share."""

from __future__ import annotations

from tilenpu._analysis.control_flow import terminator
from tilenpu._hivm.functions import add_host_function, host_constant_function
from tilenpu._ir import blocks_of, build, constant_of
from tilenpu._ir.arith import index_value
from tilenpu._passes.memory.workspace import supplied_argument
from tilenpu_dialects import erase, hacc
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.mlir import ir

_LINE_BYTES = 64
_WORD_BYTES = 8


def reserve_lock(function: ir.OpView, count: int, element: str) -> ir.Value:
    """A view of so many integers, in cache lines of their own."""
    start = 0
    if old := host_constant_function(function, hacc.HostFuncType.SYNC_BLOCK_LOCK_NUM):
        start = int(constant_of(terminator(blocks_of(old)[0]).operands[0]) or 0) * _WORD_BYTES
        erase(old)
    type = ir.Type.parse(element)
    end = start + round_up(count * type.width // 8, _LINE_BYTES)
    add_host_function(function, hacc.HostFuncType.SYNC_BLOCK_LOCK_NUM, end // _WORD_BYTES, "i64")
    if not host_constant_function(function, hacc.HostFuncType.SYNC_BLOCK_LOCK_INIT):
        add_host_function(function, hacc.HostFuncType.SYNC_BLOCK_LOCK_INIT, 0, "i64")
    memory = supplied_argument(function, hacc.ArgType.SYNC_BLOCK_LOCK)
    view = ir.MemRefType.get([count], type, None, memory.type.memory_space)
    return build("memref.view", [memory, index_value(start)], view)
