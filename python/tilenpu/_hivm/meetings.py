"""What a core does for one `sync_block`, for all that run or translate finished HIVM."""

from __future__ import annotations

from typing import NamedTuple

from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import CoreType, Pipe, Shmem, SyncBlockMode, SyncInstrMode
from tilenpu_dialects.mlir import ir

# What the vendor's compiler gives a `sync_block` that names no flag.
_BARRIER_FLAGS = {CoreType.CUBE_AND_VECTOR: 13, CoreType.VECTOR: 14, CoreType.CUBE: 15}


class Step(NamedTuple):
    """A wait for the flag if it has no pipe, a barrier if it has no mode, and else a signal."""

    flag: int
    pipe: Pipe | None = None
    mode: SyncInstrMode | None = None


def is_barrier_of_ranks(op: ir.OpView) -> bool:
    """The library's routine meets the other blocks on the way, as a `sync_block` does."""
    return isinstance(op, hivm.CustomOp) and op.routine in (Shmem.BARRIER, Shmem.VECTOR_BARRIER)


def meeting_of(op: hivm.SyncBlockOp, is_cube: bool, is_mixed: bool) -> list[Step]:
    if op.core_type is (CoreType.VECTOR if is_cube else CoreType.CUBE):
        return []
    if (pipe := op.tcube_pipe if is_cube else op.tvector_pipe) is None:
        return [Step(0, Pipe.ALL)]
    flag = _BARRIER_FLAGS[op.core_type] if op.flag_id is None else op.flag_id
    wait = Step(flag)
    in_block, in_grid = (
        Step(flag, pipe, mode) for mode in (SyncInstrMode.INTRA_BLOCK, SyncInstrMode.INTER_BLOCK)
    )
    if op.sync_block_mode is SyncBlockMode.ALL_SUB_VECTOR:
        return [Step(flag, pipe, SyncInstrMode.INTER_SUBBLOCK), wait]
    if op.sync_block_mode is not SyncBlockMode.ALL or not is_mixed:
        return [in_grid, wait]
    # The cube core gathers its vector cores, meets the other cube cores, and releases them.
    return [wait, in_grid, wait, in_block] if is_cube else [in_block, wait]
