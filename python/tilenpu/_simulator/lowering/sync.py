"""Rules for flags, barriers and locks."""

from __future__ import annotations

from tilenpu import _native
from tilenpu._native import Role
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.words import Word
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import Pipe, SyncInstrMode
from tilenpu_dialects.mlir import ir

# The chip's numbers for them.
_MODES = (SyncInstrMode.INTER_BLOCK, SyncInstrMode.INTER_SUBBLOCK, SyncInstrMode.INTRA_BLOCK)


def set_flag(
    lowering: FunctionLowering, op: ir.OpView, source: Pipe, target: Pipe, event: Word | None
) -> None:
    """An `event` of None is the flag that is internal to a matrix multiplication."""
    lowering.issue(op, "set_flag", parameters=_flag(target, event), pipe=source)


def wait_flag(
    lowering: FunctionLowering, op: ir.OpView, source: Pipe, target: Pipe, event: Word | None
) -> None:
    lowering.issue(op, "wait_flag", parameters=_flag(source, event), pipe=target)


def _flag(other: Pipe, event: Word | None) -> list[Word]:
    return [int(_native.Pipe[other.name]), 0 if event is None else event, int(event is None)]


def set_cross_core(
    lowering: FunctionLowering, op: ir.OpView, pipe: Pipe, flag: Word, mode: SyncInstrMode
) -> None:
    if pipe is Pipe.ALL:
        lowering.issue(op, "pipe_barrier", pipe=Pipe.ALL)
        pipe = Pipe.S
    lowering.issue(op, "sync_block_set", parameters=[flag, _MODES.index(mode)], pipe=pipe)


def wait_cross_core(lowering: FunctionLowering, op: ir.OpView, flag: Word) -> None:
    """On the 910B it holds all further issue, whichever pipe the op names."""
    lowering.issue(op, "sync_block_wait", parameters=[flag], pipe=Pipe.S)


@rule(hivm.SetFlagOp, hivm.WaitFlagOp)
def _flag_op(lowering: FunctionLowering, op: hivm.SetFlagOp | hivm.WaitFlagOp) -> None:
    if Pipe.ALL in (op.set_pipe, op.wait_pipe):
        raise refuse(op, "on PIPE_ALL")
    event = lowering.parameter(op, op.dynamic_event_id, op.static_event_id or 0)
    issue = set_flag if isinstance(op, hivm.SetFlagOp) else wait_flag
    issue(lowering, op, op.set_pipe, op.wait_pipe, event)


@rule(hivm.PipeBarrierOp)
def _barrier(lowering: FunctionLowering, op: hivm.PipeBarrierOp) -> None:
    lowering.issue(op, "pipe_barrier")


@rule(hivm.SyncBlockSetOp)
def _sync_block_set(lowering: FunctionLowering, op: hivm.SyncBlockSetOp) -> None:
    flag = lowering.parameter(op, op.dynamic_flag_id, op.static_flag_id or 0)
    set_cross_core(lowering, op, op.tpipe, flag, op.tsync_instr_mode)


@rule(hivm.SyncBlockWaitOp)
def _sync_block_wait(lowering: FunctionLowering, op: hivm.SyncBlockWaitOp) -> None:
    flag = lowering.parameter(op, op.dynamic_flag_id, op.static_flag_id or 0)
    wait_cross_core(lowering, op, flag)


@rule(hivm.SyncBlockLockOp)
def _lock(lowering: FunctionLowering, op: hivm.SyncBlockLockOp) -> None:
    """Blocks pass in the order of their indices."""
    word = [(Role.POLL, lowering.operand(op.lock_var))]
    lowering.issue(op, "sync_block_lock", word, pipe=Pipe.S)


@rule(hivm.SyncBlockUnlockOp)
def _unlock(lowering: FunctionLowering, op: hivm.SyncBlockUnlockOp) -> None:
    lowering.issue(op, "pipe_barrier", pipe=Pipe.ALL)
    word = [(Role.WRITE, lowering.operand(op.lock_var))]
    lowering.issue(op, "sync_block_unlock", word, pipe=Pipe.S)
