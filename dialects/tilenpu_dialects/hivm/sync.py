"""Synchronisation between the pipes of a core, and between cores.

MLIR's passes neither move nor remove these ops.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Operand,
    OptionalAttr,
    OptionalOperand,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hivm.attributes import (
    CORE_TYPE,
    EVENT_ID,
    PIPE,
    CoreType,
    Pipe,
    SyncBlockMode,
    SyncInstrMode,
)
from tilenpu_dialects.hivm.base import HIVMOp, optional
from tilenpu_dialects.mlir import ir

_LOCK = types.Constraint(
    "a 1-D memref of i64",
    lambda type: (
        isinstance(type, ir.MemRefType) and type.rank == 1 and str(type.element_type) == "i64"
    ),
)


class FlagOp(HIVMOp):
    """An op on the one-bit flag that two pipes and an event id name."""

    dynamic_event_id = OptionalOperand(types.I64)
    set_pipe = Attr(PIPE)
    wait_pipe = Attr(PIPE)
    static_event_id = OptionalAttr(EVENT_ID)

    format = """`` `[` $set_pipe `,` $wait_pipe `,`
        custom<StaticOrDynamic>($static_event_id, $dynamic_event_id) `]` attr-dict"""
    side_effects = (Effect.STATE,)

    def verify_op(self) -> None:
        is_static, is_dynamic = self.static_event_id is not None, self.dynamic_event_id is not None
        require(is_static != is_dynamic, "needs either a static or a dynamic event id")
        require(Pipe.ALL not in (self.set_pipe, self.wait_pipe), "cannot name PIPE_ALL")


class SetFlagOp(FlagOp, name="hir.set_flag"):
    """Sets a flag once the earlier work of the first pipe has finished.

    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    """

    @property
    def pipe(self) -> Pipe:
        return self.set_pipe


class WaitFlagOp(FlagOp, name="hir.wait_flag"):
    """Holds the second pipe until a flag is set, then clears it.

    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, %id]
    """

    @property
    def pipe(self) -> Pipe:
        return self.wait_pipe


class PipeBarrierOp(HIVMOp, name="hir.pipe_barrier"):
    """Lets the earlier work of a pipe, or of all, finish before its later work starts.

    hivm.hir.pipe_barrier[<PIPE_V>]
    """

    pipe = Attr(PIPE)

    format = "`` `[` $pipe `]` attr-dict"
    side_effects = (Effect.STATE,)

    TICKET: ClassVar[str] = "tilenpu.ticket"
    """Marks a stage of the vector cores' ticket lock, which no access may be moved across."""

    is_opaque = True

    @property
    def core_type(self) -> CoreType:
        return CoreType.VECTOR if self.TICKET in self.attributes else self.pipe.core_type

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        fence = [(Effect.FENCE, None)] if self.TICKET in self.attributes else []
        return [*super().effects(), *fence]


class CrossCoreFlagOp(HIVMOp):
    """An op on a counter shared between cores. It runs on cores of `tcore_type`; `tpipe` is the
    pipe that sets the counter, and `pipe` the one that waits."""

    dynamic_flag_id = OptionalOperand(types.I64)
    tcore_type = Attr(CORE_TYPE)
    tpipe = Attr(PIPE)
    pipe = Attr(PIPE)
    static_flag_id = OptionalAttr(attrs.INTEGER)
    tsync_instr_mode = Attr(attrs.keyword_enum(SyncInstrMode), SyncInstrMode.INTRA_BLOCK)
    side_effects = (Effect.STATE,)

    @property
    def core_type(self) -> CoreType:
        return self.tcore_type

    def verify_op(self) -> None:
        is_static, is_dynamic = self.static_flag_id is not None, self.dynamic_flag_id is not None
        require(is_static != is_dynamic, "needs either a static or a dynamic flag id")


_CROSS_CORE_FLAG = """attr-dict `` `[` $tcore_type `,` $tpipe `,` $pipe `]`
    `flag` `=` custom<StaticOrDynamic>($static_flag_id, $dynamic_flag_id) """
_MODE = optional("sync_instr_mode", "tsync_instr_mode")


class SyncBlockSetOp(CrossCoreFlagOp, name="hir.sync_block_set"):
    """Signals other cores once the earlier work of `tpipe` has finished.

    hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 0 ffts_base_addr = %ffts
    """

    ffts_base_addr = OptionalOperand(types.I64)

    format = _CROSS_CORE_FLAG + optional("ffts_base_addr") + _MODE


class SyncBlockWaitOp(CrossCoreFlagOp, name="hir.sync_block_wait"):
    """Waits until the counter is positive, then takes one from it.

    hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = 0
    """

    format = _CROSS_CORE_FLAG + _MODE


class SyncBlockOp(HIVMOp, name="hir.sync_block"):
    """A barrier between the cores that the mode names, after the work of the given pipes. The
    BARRIER modes only drain the pipes of each core of one kind.

    hivm.hir.sync_block[<ALL_VECTOR>, 1] tvector_pipe = <PIPE_MTE3>
    """

    ffts_base_addr = OptionalOperand(types.I64)
    sync_block_mode = Attr(attrs.keyword_enum(SyncBlockMode))
    flag_id = OptionalAttr(attrs.INTEGER)
    tcube_pipe = OptionalAttr(PIPE)
    tvector_pipe = OptionalAttr(PIPE)

    format = f"""attr-dict `` `[` $sync_block_mode (`,` $flag_id^)? `]` {optional("ffts_base_addr")}
        {optional("tcube_pipe")} {optional("tvector_pipe")}"""
    side_effects = (Effect.FENCE,)

    @property
    def core_type(self) -> CoreType:
        if self.sync_block_mode is SyncBlockMode.ALL:
            return CoreType.CUBE_AND_VECTOR
        return CoreType.CUBE if self.sync_block_mode.value.endswith("CUBE") else CoreType.VECTOR

    def verify_op(self) -> None:
        mode = self.sync_block_mode.value
        for field, other in (("tcube_pipe", CoreType.VECTOR), ("tvector_pipe", CoreType.CUBE)):
            needed = not mode.startswith("BARRIER") and self.core_type is not other
            given = getattr(self, field) is not None
            require(given == needed, f"{'needs' if needed else 'takes no'} '{field}' for {mode}")


class LockOp(HIVMOp):
    """An op on a word of global memory through which blocks take turns, in order of index."""

    lock_var = Operand(_LOCK)

    format = "attr-dict `lock_var` `(` $lock_var `:` type($lock_var) `)`"
    side_effects = (Effect.FENCE,)

    @property
    def core_type(self) -> CoreType:
        return CoreType.VECTOR


class SyncBlockLockOp(LockOp, name="hir.sync_block_lock"):
    """Waits until the lock holds this block's index.

    hivm.hir.sync_block_lock lock_var(%lock : memref<1xi64>)
    """


class SyncBlockUnlockOp(LockOp, name="hir.sync_block_unlock"):
    """Passes the lock to the next block.

    hivm.hir.sync_block_unlock lock_var(%lock : memref<1xi64>)
    """


class FreeLockVarOp(LockOp, name="hir.free_lock_var"):
    """Takes this block's turn if it has not had it, so that later blocks do not wait forever.

    hivm.hir.free_lock_var lock_var(%lock : memref<1xi64>)
    """
