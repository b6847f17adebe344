"""Rules for flags, barriers, locks and the core's state."""

from __future__ import annotations

from tilenpu._emitter.events import ids_of, pair_of
from tilenpu._emitter.function import Function, rule
from tilenpu._emitter.numbers import Index, choose, truth
from tilenpu._emitter.scalars import block_index
from tilenpu._hivm.launch_comment import LOCK_NOTE
from tilenpu._hivm.meetings import meeting_of
from tilenpu._ir import name_of, producer
from tilenpu._ir.tickets import ticket_of
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import Pipe, SyncInstrMode
from tilenpu_dialects.hivm.attributes import DataCacheKind
from tilenpu_dialects.hivm.sync import LockOp
from tilenpu_dialects.mlir import ir

_MODES = (SyncInstrMode.INTER_BLOCK, SyncInstrMode.INTER_SUBBLOCK, SyncInstrMode.INTRA_BLOCK)


@rule(hivm.SetFlagOp, hivm.WaitFlagOp)
def _flag(f: Function, op: hivm.SetFlagOp | hivm.WaitFlagOp) -> None:
    pair, sets = pair_of(op), isinstance(op, hivm.SetFlagOp)
    ids = {old: new for old in ids_of(op) if (new := f.events.renumbered(pair, old)) is not None}
    if ids:
        id = _renumbered(f, op.dynamic_event_id, ids)
        f.code.call(f"{'Set' if sets else 'Wait'}Flag<HardEvent::{pair}>", id)
    elif sets:
        f.barrier("ALL")


def _renumbered(f: Function, value: ir.Value | None, ids: dict[int, int]) -> Index:
    if value is None or len(ids) == 1:
        return min(ids.values())
    if isinstance(id := f.integer(value), int):
        return ids[id]
    if (op := producer(value)) is not None and name_of(op) == "arith.select":
        condition, *choices = op.operands
        return choose(f.integer(condition), *(_renumbered(f, each, ids) for each in choices))
    renumbered: Index = id
    for old, new in sorted(ids.items()):
        renumbered = renumbered if new == old else choose(truth(id, "==", old), new, renumbered)
    return renumbered


@rule(hivm.PipeBarrierOp)
def _barrier(f: Function, op: hivm.PipeBarrierOp) -> None:
    if op.pipe is not Pipe.S:  # which is in order, and has no barrier
        f.barrier(op.pipe.name)
    if (stage := ticket_of(op)) is not None:
        f.code.add(f"{LOCK_NOTE}({stage.value}); // {stage.name.lower()}")


def _signal(f: Function, pipe: Pipe, flag: Index, mode: SyncInstrMode) -> None:
    if pipe in (Pipe.S, Pipe.ALL):  # Neither can set such a flag.
        f.barrier("ALL")
        pipe = Pipe.FIX if f.is_cube else Pipe.MTE3
    f.code.call(f"CrossCoreSetFlag<{_MODES.index(mode)}, PIPE_{pipe.name}>", flag)


@rule(hivm.SyncBlockSetOp)
def _sync_block_set(f: Function, op: hivm.SyncBlockSetOp) -> None:
    flag = f.integer(op.dynamic_flag_id, op.static_flag_id or 0)
    _signal(f, op.tpipe, flag, op.tsync_instr_mode)


@rule(hivm.SyncBlockWaitOp)
def _sync_block_wait(f: Function, op: hivm.SyncBlockWaitOp) -> None:
    f.code.call("CrossCoreWaitFlag", f.integer(op.dynamic_flag_id, op.static_flag_id or 0))


@rule(hivm.SyncBlockOp)
def _sync_block(f: Function, op: hivm.SyncBlockOp) -> None:
    for step in meeting_of(op, f.is_cube, f.is_mixed):
        if step.pipe is None:
            f.code.call("CrossCoreWaitFlag", step.flag)
        elif step.mode is None:
            f.barrier(step.pipe.name)
        else:
            _signal(f, step.pipe, step.flag, step.mode)


@rule(hivm.SyncBlockLockOp, hivm.SyncBlockUnlockOp)
def _lock(f: Function, op: LockOp) -> None:
    """Blocks pass in the order of their indices."""
    word = f.tensor(f.views[op.lock_var].typed("i64"))
    helper = "awaitTurn" if isinstance(op, hivm.SyncBlockLockOp) else "passTurn"
    f.code.call(helper, word, block_index(f))


@rule(hivm.DCCIOp)
def _invalidate(f: Function, op: hivm.DCCIOp) -> None:
    """The whole cache does for a line too."""
    if op.cache not in (DataCacheKind.OUT, DataCacheKind.ALL):
        raise f.refusal("except for global memory")
    f.code.call("flushDataCache")


@rule(hivm.SetFFTSBaseAddrOp, hivm.SetMaskNormOp, hivm.InitDebugOp, hivm.FinishDebugOp)
@rule("annotation.mark", "func.return")
def _nothing(f: Function, op: ir.OpView) -> None:
    """Hints, and what the runtime or `InitSocState` has done."""
