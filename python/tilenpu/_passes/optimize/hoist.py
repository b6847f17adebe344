"""Moves loads and arithmetic that every iteration of a loop repeats to before the loop."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from tilenpu._analysis.effects import is_ordered_in_time
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._driver import AliasAware, option
from tilenpu._hivm.entry import placed_cores
from tilenpu._ir import (
    PROGRAM_LOOP,
    before,
    blocks_of,
    element_type,
    find,
    is_elementwise,
    is_tile,
    kernels,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu._ir.arith import Expr
from tilenpu._ir.room import HOISTED
from tilenpu._ir.shapes import unpacked_bytes
from tilenpu._targets import target_of
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir

_SHARE_OF_UB = 6
"""What is kept through loops may take this fraction of UB, inverted."""


@dataclass(frozen=True)
class HoistInvariants(AliasAware, name="tile-hoist-invariants"):
    """Loads and computes once what a loop would in each iteration, the loop over programs too.

    Expects: `tile` kernels whose grid is folded. It leaves those with dots alone.
    Guarantees: a load leaves a loop only if the kernel never writes its array and no assertion
    comes before it, and runs only if the loop does. Broadcasts, indices and masks stay beside
    their users, where they cost little. What is kept on the chip takes a sixth of UB at most.
    """

    optional = True

    tiles: bool = option(True, "keep tiles on the chip, and not only scalars")

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if placed_cores(kernel) is hivm.FuncCoreType.AIV:
                room = target_of(kernel).ub_size // _SHARE_OF_UB if self.tiles else 0
                _Hoister(kernel, room).run()


class _Hoister:
    def __init__(self, kernel: ir.OpView, room: int) -> None:
        self._kernel, self._room = kernel, room

    @cached_property
    def _hazards(self) -> Hazards:
        return Hazards(self._kernel)

    def run(self) -> None:
        for loop in find(self._kernel, "scf.for")[::-1]:
            if ops := self._choose(loop):
                if self._room and any(is_tile(value) for op in ops for value in op.results):
                    self._kernel.attributes[HOISTED] = ir.UnitAttr.get()
                _move_ahead(loop, ops)

    def _choose(self, loop: ir.OpView) -> list[ir.OpView]:
        invariant: dict[ir.OpView, None] = {}
        [body] = blocks_of(loop)
        changing, ops = set(body.arguments), list(body.operations)
        for k, op in enumerate(ops):
            operands = (value for each in (op, *walk(op)) for value in each.operands)
            if changing.isdisjoint(operands) and self._can_move(op, ops[:k]):
                invariant[op] = None
            else:
                changing.update(op.results)
        if not any(map(_is_worthwhile, invariant)):
            return []
        if PROGRAM_LOOP in loop.attributes and all(
            each.op in invariant for each in accesses_in([loop]) if not each.writes
        ):
            return []  # programs that all read the same are seldom many
        chosen: set[ir.OpView] = set()
        needed: set[ir.Value] = set()
        room = self._room
        for op in reversed(invariant):
            size = sum(unpacked_bytes(value) for value in op.results if is_tile(value))
            if needed.intersection(op.results) or (_is_worthwhile(op) and size <= room):
                chosen.add(op)
                needed.update(value for each in (op, *walk(op)) for value in each.operands)
                is_kept = any(user not in chosen for value in op.results for user in users(value))
                room -= size * is_kept
        return [op for op in invariant if op in chosen] if room >= 0 else []

    def _can_move(self, op: ir.OpView, earlier: list[ir.OpView]) -> bool:
        if isinstance(op, tile.LoadOp) or name_of(op) == "memref.load":
            # An assertion may be what keeps a later load within its array.
            guards = (is_ordered_in_time(each) for op in earlier for each in (op, *walk(op)))
            return not (self._hazards.may_be_written(*accesses_in([op])) or any(guards))
        is_pure = isinstance(op, tile.TileOp) and op.pure and not isinstance(op, tile.YieldOp)
        return is_pure or name_of(op).startswith(("arith.", "math.", "tensor."))


def _is_worthwhile(op: ir.OpView) -> bool:
    if isinstance(op, tile.LoadOp | tile.RegionOp) or name_of(op) in (
        "memref.load",
        "tensor.extract",
    ):
        return True
    if not is_elementwise(op) or not isinstance(element_type(op.results[0]), ir.FloatType):
        return False
    # Hoisting a product with a broadcast would keep a large tile to save one instruction.
    return not any(isinstance(producer(value), tile.BroadcastOp) for value in op.operands)


def _move_ahead(loop: ir.OpView, ops: list[ir.OpView]) -> None:
    lower, upper = map(Expr, loop.operands[:2])
    may_fault = any(isinstance(op, tile.GatherOp | tile.MapOp) for op in ops)
    if not (may_fault or accesses_in(ops)):
        for op in ops:
            op.move_before(loop)
        return
    with before(loop):
        runs = lower.compare("ult" if "unsignedCmp" in loop.attributes else "slt", upper).value
        initial = list(loop.operands[3:])
        guard = ir.Operation.create("scf.if", loop.results.types, [runs], regions=2)
    for old, new in zip(loop.results, guard.results, strict=True):
        old.replace_all_uses_with(new)
    for region, values in zip(guard.regions, (loop.results, initial), strict=True):
        with ir.InsertionPoint(region.blocks.append()), loop.location:
            ir.Operation.create("scf.yield", operands=list(values))
    end = guard.regions[0].blocks[0].operations[0]
    for op in (*ops, loop):
        op.move_before(end)
