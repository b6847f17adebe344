"""The pass that issues a loop's loads an iteration early.

Two buffers only overlap a load with arithmetic if the scalar unit has issued it by then, and some
vector routines keep that unit until they end.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tilenpu._analysis.aliases import addresses_of
from tilenpu._analysis.control_flow import FOR_BOUNDS, inputs_of, needed_for, terminator
from tilenpu._analysis.dependences import READ, Body, Cells, Step
from tilenpu._analysis.effects import accesses, is_ordered_in_time
from tilenpu._analysis.steps import Steps
from tilenpu._driver import AliasAware
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import (
    APART,
    CARRIES_PROGRAM,
    OF_PROGRAM,
    PROGRAM_LOOP,
    after,
    before,
    blocks_of,
    clone,
    find,
    name_of,
    walk,
)
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import when
from tilenpu._passes.pipelining.stages import reads_only_global
from tilenpu._passes.scalar_access.elements import in_global_memory
from tilenpu_dialects import annotation, erase, hivm
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class Prefetch(AliasAware, name="hivm-prefetch"):
    """Loads for the next iteration of a vector loop before this one's arithmetic is issued.

    Expects planned addresses, functions that run on one core, and no flags within a core yet.
    Guarantees that in an `scf.for` whose scalar unit waits for the vector unit, a load into a
    double buffer fills the next iteration's copy, right after the first use of this one's. The
    first iteration's load precedes the loop. A load stays if the loop may write what it reads, but
    programs do not depend on each other: there a mark `tilenpu.of_program` says whose load it is.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            if not (loops := list(filter(_may_gain, find(function, "scf.for")))):
                continue
            steps = Steps(function, lambda _: [""])
            bodies = {owner: body for body, owner in steps.owners.items()}
            # All are planned first, as moving ops outdates the steps.
            plans = [(loop, list(_fills(loop, bodies[loop], steps))) for loop in loops]
            for loop, fills in plans:
                _move(loop, fills)


@dataclass(frozen=True)
class _Fill:
    buffer: hivm.PointerCastOp
    ops: list[ir.OpView]
    """Those of the loop's body that write the buffer before it is used."""
    first_use: ir.OpView


def _double_buffers(loop: ir.OpView) -> list[hivm.PointerCastOp]:
    casts = (op for op in blocks_of(loop)[0].operations if isinstance(op, hivm.PointerCastOp))
    return [
        op
        for op in casts
        if len(op.addrs) == 2 and hivm.space_of(op.result.type) is hivm.AddressSpace.UB
    ]


def _may_gain(loop: ir.OpView) -> bool:
    if APART in loop.attributes or not _double_buffers(loop):
        return False
    ops = [op for op in walk(loop) if not name_of(op).startswith("arith.")]
    return any(map(_holds_scalar_unit, ops)) and not any(map(is_ordered_in_time, ops))


def _holds_scalar_unit(op: ir.OpView) -> bool:
    if name_of(op) == "memref.load":
        return hivm.space_of(op.operands[0].type) is hivm.AddressSpace.UB
    return isinstance(op, hivm.HIVMOp) and op.holds_scalar_unit


def _cells(steps: Iterable[Step], body: Body, parity: int, writes: bool = False) -> Cells:
    found = (a for step in steps for a in step.accesses if not (writes and a.mode == READ))
    return frozenset().union(*(access.cells(body, parity) for access in found))


def _fills(loop: ir.OpView, body: Body, steps: Steps) -> Iterator[_Fill]:
    step_of = {steps.ops[step]: step for step in body.steps}
    touched = {op: _cells([step], body, 0) for op, step in step_of.items()}
    for buffer in _double_buffers(loop):
        copies = steps.copies_of(buffer.result)
        users = [op for op, cells in touched.items() if not cells.isdisjoint(copies[0])]
        count = next((k for k, op in enumerate(users) if not _only_fills(op, buffer, steps)), 0)
        while count and not _has_load(users[count - 1]):
            count -= 1
        if not count:
            continue
        fill = _Fill(buffer, users[:count], users[count])
        inputs = _inputs(loop, fill)
        scalar_work = [op for op in inputs if op in step_of and accesses(op)]
        others = [op for op in inputs if op != buffer and len(addresses_of(op)) > 1]
        if others or not all(map(reads_only_global, scalar_work)):
            continue
        moved = [step_of[op] for op in (*scalar_work, *fill.ops)]
        if _can_move(moved, step_of[fill.first_use], body, copies):
            yield fill


def _has_load(op: ir.OpView) -> bool:
    return any(isinstance(each, hivm.LoadOp) for each in (op, *walk(op)))


def _can_move(moved: list[Step], first_use: Step, body: Body, copies: tuple[Cells, ...]) -> bool:
    """Whether the steps that they pass, in this iteration and the next, leave them alone."""
    cut = body.steps.index(first_use) + 1
    start = [step for step in body.steps[: max(map(body.steps.index, moved))] if step not in moved]
    for parity, copy in enumerate(copies):
        sources = _cells(moved, body, parity) - copy
        # Between programs nothing is ordered, but a store behind the load waits for it in each.
        written = _cells(body.steps[cut:], body, 1 - parity, writes=True) - body.unshared
        written |= _cells(body.steps[:cut], body, parity, writes=True)
        used = _cells(body.steps[cut:], body, 1 - parity) | _cells(start, body, parity)
        if copy & used or sources & written:
            return False
    return True


def _only_fills(op: ir.OpView, buffer: hivm.PointerCastOp, steps: Steps) -> bool:
    return not op.results and all(
        steps.aliases.roots(access.memref) == [buffer.result] and not access.reads
        if access.writes and access.memref is not None
        else access.memref is not None and in_global_memory(access.memref)
        for access in accesses(op)
    )


def _inputs(loop: ir.OpView, fill: _Fill) -> list[ir.OpView]:
    """The ops of the body that the fill needs, in this iteration or in the one before."""
    return needed_for(
        blocks_of(loop)[0].operations, [*_operands(fill.ops), *_next_values(loop, [fill]).values()]
    )


def _operands(ops: Iterable[ir.OpView]) -> list[ir.Value]:
    return [value for op in ops for value in inputs_of(op)]


def _next_values(loop: ir.OpView, fills: list[_Fill]) -> dict[ir.Value, ir.Value]:
    """What the loop passes on for each carried value that the fills need."""
    [block] = blocks_of(loop)
    own = _operands(op for fill in fills for op in fill.ops)
    needed = {*own, *_operands(needed_for(block.operations, own))}
    needed.update(block.arguments[1:2] if CARRIES_PROGRAM in loop.attributes else ())
    pairs = zip(block.arguments[1:], terminator(block).operands, strict=True)
    return {argument: passed for argument, passed in pairs if argument in needed}


def _move(loop: ir.OpView, fills: list[_Fill]) -> None:
    if not fills:
        return
    [block] = blocks_of(loop)
    ops, (index, *carried) = list(block.operations), block.arguments
    lower, upper, step = map(Expr, loop.operands[:FOR_BOUNDS])
    program = carried[0] if CARRIES_PROGRAM in loop.attributes else index

    def mark(number: ir.Value) -> None:
        if PROGRAM_LOOP in loop.attributes:
            annotation.MarkOp(number, attributes={OF_PROGRAM: ir.UnitAttr.get()})

    def repeat(fill: _Fill, values: dict[ir.Value, ir.Value], addresses: list[ir.Value]) -> None:
        for op in needed_for(ops, _operands(fill.ops)):
            if op == fill.buffer:
                own = [values.get(address, address) for address in addresses]
                values[op.result] = op.rebuild(addrs=own, result=op.result.type).result
            elif op.results[0] not in values:
                clone(op, values)
        for op in fill.ops:
            clone(op, values)

    with before(loop), when((lower < upper).value):
        first = dict(zip(block.arguments, [lower.value, *loop.operands[FOR_BOUNDS:]], strict=True))
        mark(first[program])
        for fill in fills:
            repeat(fill, first, [fill.buffer.addrs[0]])
    for fill in fills:
        # A difference cannot overflow, as the next index could.
        with after(fill.first_use), when((upper - Expr(index)).compare("ugt", step).value):
            passed, computed = _next_values(loop, [fill]), dict[ir.Value, ir.Value]()
            for op in needed_for(ops, passed.values()):
                clone(op, computed)
            values = {argument: computed.get(value, value) for argument, value in passed.items()}
            values[index] = (Expr(index) + step).value
            mark(values[program])
            repeat(fill, values, list(fill.buffer.addrs)[::-1])
            mark(program)
    for op in (op for fill in fills for op in fill.ops):
        erase(op)
