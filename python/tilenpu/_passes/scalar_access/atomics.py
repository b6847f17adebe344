"""The pass that gives atomics the vendor's form: a load, arithmetic and a store, under a lock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from tilenpu._analysis.effects import accesses
from tilenpu._driver import AliasAware
from tilenpu._hivm.functions import core_type_of, device_functions, function_name, functions_of
from tilenpu._hivm.meetings import is_barrier_of_ranks
from tilenpu._ir import (
    after,
    ancestors,
    before,
    blocks_of,
    find,
    inline,
    is_used,
    name_of,
    ops_after,
    replace,
    walk,
)
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import when
from tilenpu._ir.tickets import Ticket, ticket_of
from tilenpu._passes.memory.locks import reserve_lock
from tilenpu._passes.scalar_access.arrays import Array, Arrays, may_meet
from tilenpu._passes.scalar_access.elements import (
    element_view,
    fetch_element,
    has_dma,
    in_global_memory,
    scalar_nests_around,
    send_element,
)
from tilenpu._passes.scalar_access.ticket_lock import TicketLock, announce
from tilenpu._support.errors import UnsupportedError
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hivm, mlir, outlined
from tilenpu_dialects.mlir import ir

SCALAR_ATOMICS = {"memref.atomic_rmw": 1, "memref.generic_atomic_rmw": 0}
"""With the position of the memref among the operands."""
_RENAMED = {"maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui"}
"""The other kinds of `memref.atomic_rmw` are named as their `arith` ops are."""


@dataclass(frozen=True)
class LockAtomics(AliasAware, name="hivm-lock-atomics"):
    """Emulates the atomics that DMA lacks, under one lock for the kernel.

    Expects no tensors, and buffers that are not planned yet.
    Guarantees that the scalar unit does no atomic on global memory. The lock is held between the
    barriers that `tile-expand-atomics` marked, and around DMA and SIMT atomics that may reach the
    same arrays. It is a ticket lock if all blocks run at once. Otherwise it is `sync_block_lock`,
    from the first such atomic to the last.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            atomics = list(filter(_is_scalar_atomic, find(function, *SCALAR_ATOMICS)))
            for nest in dict.fromkeys(scalar_nests_around(op)[-1] for op in atomics):
                _enclose(nest)
            for op in atomics:
                with before(op):
                    replace(op, _emulate(op))
            if _barriers(function, Ticket.INSIDE):
                for op in list(_rivals(function)):
                    _enclose(op)
                (_take_tickets if _is_resident(function) else _take_turns)(function)


def _is_scalar_atomic(op: ir.OpView) -> bool:
    return name_of(op) in SCALAR_ATOMICS and has_dma(op.operands[SCALAR_ATOMICS[name_of(op)]])


def _enclose(op: ir.OpView) -> None:
    with before(op):
        announce(Ticket.INSIDE)
    with after(op):
        announce(Ticket.LEAVING)


def _barriers(function: ir.OpView, stage: Ticket) -> list[ir.OpView]:
    barriers = find(function, hivm.PipeBarrierOp)
    return [op for op in barriers if ticket_of(op) is stage]


def _emulate(op: ir.OpView) -> ir.Value:
    memref, *indices = op.operands[SCALAR_ATOMICS[name_of(op)] :]
    view = element_view(memref, indices)
    old = Expr(fetch_element(view, op.result.type))
    if op.regions:
        new = Expr(*inline(blocks_of(op)[0], [old.value]))
    else:
        kind = mlir.arith.AtomicRMWKind(op.attributes["kind"].value).name
        value = Expr(op.operands[0])
        if kind == "assign" and not is_used(op.result):  # the old value may be garbage
            send_element(value.value, view)
            return old.value
        new = value if kind == "assign" else old.apply(f"arith.{_RENAMED.get(kind, kind)}", value)
    # Most tries at a spin lock change nothing.
    bits = f"i{old.width}"
    with when(new.cast("bitcast", bits).differs(old.cast("bitcast", bits)).value):
        send_element(new.value, view)
    return old.value


def _rivals(function: ir.OpView) -> Iterator[ir.OpView]:
    """The chip's own atomics that could fall between a locked load and its store."""
    arrays = Arrays(function)

    def written_by(op: ir.OpView) -> set[Array]:
        memrefs = (each.memref for each in accesses(op) if each.writes and each.memref is not None)
        return {array for each in filter(in_global_memory, memrefs) for array in arrays.of(each)}

    locked: set[Array] = set()
    for start in _barriers(function, Ticket.INSIDE):
        for op in takewhile(lambda op: ticket_of(op) is None, ops_after(start)):
            locked |= written_by(op)
    with_atomics = {
        function_name(each)
        for each in functions_of(function.parent)
        if any("atomic" in name_of(op) for op in walk(each))
    }
    for op in walk(function):
        is_atomic = (isinstance(op, hivm.StoreOp) and op.reads_outputs) or (
            isinstance(op, outlined.CallOp) and op.attributes["callee"].value in with_atomics
        )
        if is_atomic and may_meet(written_by(op), locked):
            yield op


def _is_resident(function: ir.OpView) -> bool:
    """Whether each block has cores of its own, as it must to meet the others at a barrier."""
    limit = function.attributes.get("tilenpu.max_blocks")
    if isinstance(limit, ir.IntegerAttr):
        return bool(limit.value * _cores_per_block(function) <= target_of(function).vector_cores)
    if any(map(is_barrier_of_ranks, walk(function))):
        return True
    modes = (op.sync_block_mode for op in walk(function) if isinstance(op, hivm.SyncBlockOp))
    return any(mode.name.startswith("ALL") and "SUB" not in mode.name for mode in modes)


def _cores_per_block(function: ir.OpView) -> int:
    is_mixed = core_type_of(function) is hivm.FuncCoreType.MIX
    return target_of(function).vector_cores_per_cube if is_mixed else 1


def _take_tickets(function: ir.OpView) -> None:
    starts, ends = (_barriers(function, stage) for stage in (Ticket.INSIDE, Ticket.LEAVING))
    with ir.InsertionPoint.at_block_begin(blocks_of(function)[0]), starts[0].location:
        words = reserve_lock(function, target_of(function).vector_cores, "i32")
        lock = TicketLock(words, _cores_per_block(function))
    for start, end in zip(starts, ends, strict=True):
        with before(start):
            lock.take()
        with after(end):
            lock.give_back()


def _take_turns(function: ir.OpView) -> None:
    marks = _barriers(function, Ticket.INSIDE) + _barriers(function, Ticket.LEAVING)
    if find(function, hivm.GetSubBlockIdxOp):
        message = "two vector cores of a block can share an atomic only with 'tilenpu.max_blocks'"
        raise UnsupportedError.at(marks[0], message)
    body = blocks_of(function)[0]
    first, last = (
        next(op for op in ancestors(mark) if op.operation.block == body)
        for mark in (marks[0], marks[-1])
    )
    with before(first):
        word = reserve_lock(function, 1, "i64")
        hivm.SyncBlockLockOp(word)
    with after(last):
        hivm.SyncBlockUnlockOp(word)
    for mark in marks:
        erase(mark)
