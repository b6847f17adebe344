"""How values flow through structured control flow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from tilenpu._ir import (
    NEVER_WAITS,
    PROGRAM_LOOP,
    ancestors,
    blocks_of,
    is_inside,
    name_of,
    producer,
    walk,
)
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.mlir import ir

_LOOPS = ("scf.for", "scf.while")
_BRANCHES = ("scf.if", "scf.index_switch", "scf.execute_region", "scope.scope")
_UNSTRUCTURED = ("func.call", "scf.parallel", "scf.forall", "affine.for")

FOR_BOUNDS = 3
"""The operands of an `scf.for` before the values that it carries."""


class Use(NamedTuple):
    op: ir.OpView
    position: int

    @property
    def value(self) -> ir.Value:
        return self.op.operands[self.position]


def uses_of(value: ir.Value) -> list[Use]:
    return [Use(use.owner.opview, use.operand_number) for use in value.uses]


def inputs_of(op: ir.OpView) -> Iterator[ir.Value]:
    """The operands of the op, and of those nested in it."""
    return (operand for nested in (op, *walk(op)) for operand in nested.operands)


def needed_for(ops: Iterable[ir.OpView], values: Iterable[ir.Value]) -> list[ir.OpView]:
    """Those of the ops that the values are computed by, in their order."""
    wanted, found = set(values), []
    for op in reversed(list(ops)):
        if not wanted.isdisjoint(op.results):
            wanted.update(inputs_of(op))
            found.append(op)
    return found[::-1]


def dependent_on(ops: Iterable[ir.OpView], values: Iterable[ir.Value]) -> set[ir.Value]:
    """The values, and all that these ops compute from them."""
    reached = set(values)
    for op in ops:
        if not reached.isdisjoint(inputs_of(op)):
            reached.update(op.results)
    return reached


class Slot(NamedTuple):
    """A value that a loop or branch carries: what is passed in, and the names it goes by."""

    sources: tuple[Use, ...]
    targets: tuple[ir.Value, ...]


def is_loop(op: ir.OpView) -> bool:
    return name_of(op) in _LOOPS


def terminator(block: ir.Block) -> ir.OpView:
    return block.operations[len(block.operations) - 1]


def slots_of(op: ir.OpView) -> list[Slot]:
    if not (blocks := blocks_of(op)):
        return []
    if name_of(op) == "scf.for":
        (body,) = blocks
        end = terminator(body)
        return [
            Slot((Use(op, FOR_BOUNDS + i), Use(end, i)), (body.arguments[1 + i], result))
            for i, result in enumerate(op.results)
        ]
    if name_of(op) == "scf.while":
        before, after = blocks
        return [
            Slot((Use(op, i), Use(terminator(after), i)), (argument,))
            for i, argument in enumerate(before.arguments)
        ] + [
            Slot((Use(terminator(before), 1 + i),), (after.arguments[i], result))
            for i, result in enumerate(op.results)
        ]
    if name_of(op) in _BRANCHES:
        return [
            Slot(tuple(Use(terminator(block), i) for block in blocks), (result,))
            for i, result in enumerate(op.results)
        ]
    return []


def require_structured(op: ir.OpView) -> None:
    """Refuses an op whose order of execution the analyses cannot follow."""
    name = name_of(op)
    if name in _UNSTRUCTURED or len(op.successors):
        message = f"'{name}' is not supported in HIVM: inline calls, and use scf.for, while and if"
        raise UnsupportedError.at(op, message)


def enclosing_loop(op: ir.OpView) -> ir.OpView | None:
    """The innermost loop around the op."""
    parent = op.operation.parent
    while parent is not None and not is_loop(parent):
        parent = parent.operation.parent
    return None if parent is None else parent.opview


def may_poll(load: ir.OpView) -> bool:
    """Whether its program runs it in a `while` loop that may be waiting for a value in memory."""
    own = takewhile(lambda op: PROGRAM_LOOP not in op.attributes, ancestors(load))
    loops = (op for op in own if name_of(op) == "scf.while" and NEVER_WAITS not in op.attributes)
    return not all(map(_only_counts, loops))


def _only_counts(loop: ir.OpView) -> bool:
    """Whether the loop's test and what it carries are arithmetic on what it starts with."""
    pending = [value for block in blocks_of(loop) for value in terminator(block).operands]
    seen = set(pending)
    while pending:
        if (op := producer(pending.pop())) is not None and is_inside(op, loop):
            if not name_of(op).startswith("arith."):
                return False
            pending += set(op.operands) - seen
            seen.update(op.operands)
    return True
