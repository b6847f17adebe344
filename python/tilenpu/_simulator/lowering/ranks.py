"""The rule for calls of the vendor's SHMEM library."""

from __future__ import annotations

from dataclasses import replace

from tilenpu._ir.arith import Expr
from tilenpu._native import Role, Space, Type
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.sites import Operand
from tilenpu._simulator.lowering.words import Word, either, field_of, word_of
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import CoreType, Shmem, shmem
from tilenpu_dialects.mlir import ir


@rule(hivm.CustomOp)
def _call(lowering: FunctionLowering, op: hivm.CustomOp) -> None:
    routine, call = op.routine, lowering.sites.call
    if routine is None:
        raise refuse(op)
    if op.ins and lowering.views[op.ins[0]].space is not Space.GM:
        raise refuse(op, "outside global memory")
    lowering.sites.kernel.communicates = True
    match routine, list(op.ins):
        case Shmem.RANK | Shmem.RANKS, _:
            lowering.define(op.results[0], call("rank" if routine is Shmem.RANK else "rank_count"))
        case Shmem.POINTER, [memref, rank]:
            view = lowering.views[memref]
            moved = call("on_rank", view.region, view.address, _signed(rank))
            lowering.views[op.results[0]] = replace(
                view,
                region=field_of(moved, 0),
                address=field_of(moved, 1),
                undefined=either([view.undefined, lowering.undefined_in([rank])]),
            )
        case Shmem.NOTIFY, [_, value, rank]:
            kind = op.attributes.get(shmem.SIGNAL_OP)
            adds = int(kind is not None and kind.value == shmem.ADD)
            call("notify", *_signal(lowering, op, Role.ATOMIC), _signed(rank), _signed(value), adds)
        case Shmem.WAIT, [memref, count, value]:
            stride = (
                shmem.SIGNAL_SPACING * 8 // (32 if lowering.views[memref].type is Type.I32 else 64)
            )
            place = _signal(lowering, op, Role.POLL)
            call("await_signals", *place, _signed(count), stride, _signed(value))
            lowering.define(op.results[0], 0)
        case _:
            lowering.issue(op, "pipe_barrier", pipe=hivm.Pipe.ALL)
            cores = (op.core_type is not other for other in (CoreType.VECTOR, CoreType.CUBE))
            call("meet_ranks", _site(lowering, op), *map(int, cores))


def _signed(value: ir.Value) -> Word:
    return word_of(Expr(value).cast("extsi", "i64").value)


def _site(lowering: FunctionLowering, op: hivm.CustomOp, *operands: Operand) -> int:
    facts = [0, 0, 0, 0, 1] if op.routine is Shmem.NOTIFY else []  # AccessFact::Notifies
    name = op.callee.removeprefix("dist.")
    return lowering.sites.add(op, operands=operands, parameters=facts, name=name)


def _signal(lowering: FunctionLowering, op: hivm.CustomOp, role: Role) -> list[Word]:
    """The site, region, address and offset of the word."""
    view = replace(lowering.views[op.ins[0]], sizes=[], strides=[])
    lowering.require_defined(
        op, "the signal", either([view.undefined, lowering.undefined_in(op.ins)])
    )
    return [_site(lowering, op, (role, view)), *view.words()]
