"""Chooses the order in which a grid's programs are dealt out to the cores.

One axis is the *inner* one: programs along it differ in length, or stream the same operand. The
other axes are cut into windows, which go one after another so that L2 holds what they share.
Within a window the programs are sorted along the inner axis, and every other round of cores is
dealt backwards. The longer programs of one round then meet the shorter ones of the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tilenpu._analysis.control_flow import FOR_BOUNDS, enclosing_loop, may_poll
from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._ir import constant_of, is_used, name_of, producer, walk
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_Trends: TypeAlias = frozenset[tuple[int, int]]
"""Axes of the grid, each with 1 if a value grows along it, or with -1 if it shrinks."""

_ROUNDS_IN_A_WINDOW = 16


@dataclass(frozen=True)
class Order:
    axis: int
    """The inner one."""
    grows: bool
    """Whether its last program is the longest."""

    def program(self, turn: Expr, sizes: Sequence[Expr], blocks: Expr) -> Expr:
        """The vendor's number of the program that comes at this turn of all blocks."""
        length = sizes[self.axis]
        faster = sizes[1] * sizes[2] if self.axis == 0 else sizes[2] if self.axis == 1 else None
        others = sizes[(self.axis + 1) % 3] * sizes[(self.axis + 2) % 3]
        # Counted from the end, so that the last window is whole and ends with its shortest.
        left = others * length - 1 - place_of(turn, blocks)
        widest = (blocks * _ROUNDS_IN_A_WINDOW / length).maximum(1)
        window = left / (widest * length)
        width, within = widest.minimum(others - window * widest), left - window * widest * length
        rank = within / width
        other = others - 1 - (window * widest + within - rank * width)
        own = (window & 1).equals(int(not self.grows)).select(rank, length - 1 - rank)
        if faster is None:
            return other * length + own
        slower = other / faster
        return (slower * length + own) * faster + (other - slower * faster)


def place_of(turn: Expr, blocks: Expr) -> Expr:
    """Where in the order a turn is. Odd rounds go from the last block to the first."""
    round = turn / blocks
    return (round & 1).equals(0).select(turn, (round * 2 + 1) * blocks - 1 - turn)


def choose_order(kernel: ir.OpView) -> Order | None:
    """None if the vendor's order is as good, or if programs may rely on it."""
    ops = list(walk(kernel))
    if not (loops := [op for op in ops if name_of(op) == "scf.for"]):
        return None
    known: dict[ir.Value, _Trends] = {}
    trends = frozenset().union(*(_trends_of_length(loop, known) for loop in loops))
    steady = sorted(each for each in trends if (each[0], -each[1]) not in trends)
    order = Order(steady[0][0], steady[0][1] > 0) if steady else _for_shared_operands(ops)
    return None if order is None or any(map(_may_communicate, ops)) else order


def _may_communicate(op: ir.OpView) -> bool:
    if isinstance(op, tile.AtomicOp):
        return is_used(op.result)
    if name_of(op) == "scf.condition":
        return may_poll(op)
    return isinstance(op, tile.GridBarrierOp | tile.RankSyncOp | tile.PerBlockOp)


def _trends_of_length(loop: ir.OpView, known: dict[ir.Value, _Trends]) -> _Trends:
    lower, upper, step = loop.operands[:3]
    if not (_trends(lower, known) or _trends(upper, known)):
        return frozenset()
    length = symbolic(upper, wraps=False) - symbolic(lower, wraps=False)
    found: set[tuple[int, int]] = set()
    for atoms, scale in length.terms.items():
        for atom in (leaf for each in atoms for leaf in Symbolic.of(each).leaves()):
            # Programs that take turns at a loop's iterations have the same number of them.
            is_id = isinstance(producer(atom.value), tile.ProgramIdOp)
            if not (is_id and scale < 0 and -scale < (constant_of(step) or float("inf"))):
                found.update(_scaled(_trends(atom.value, known), scale))
    return frozenset(found)


def _scaled(trends: _Trends, scale: float) -> _Trends:
    return frozenset((axis, sign if scale > 0 else -sign) for axis, sign in trends)


def _trends(value: ir.Value, known: dict[ir.Value, _Trends]) -> _Trends:
    """Sizes and divisors are taken to be positive."""
    if value not in known:
        op, known[value] = producer(value), frozenset()
        if isinstance(op, tile.ProgramIdOp):
            known[value] = frozenset([(op.axis, 1)])
        elif op is not None and name_of(op).startswith("arith.") and name_of(op) != "arith.cmpi":
            parts = [_trends(operand, known) for operand in op.operands]
            if name_of(op) == "arith.subi":
                parts[1] = _scaled(parts[1], -1)
            elif name_of(op) == "arith.muli":
                parts[0] = _scaled(parts[0], constant_of(op.operands[1]) or 1)
            known[value] = frozenset().union(*parts)
    return known[value]


def _for_shared_operands(ops: list[ir.OpView]) -> Order | None:
    """Such as the keys that all blocks of queries of one head go through."""
    used = {op.axis for op in ops if isinstance(op, tile.ProgramIdOp)}
    streamed = (
        op
        for op in ops
        if isinstance(op, tile.LoadOp) and tile.CUBE in op.attributes and enclosing_loop(op)
        if not isinstance(producer(op.base), tile.WorkspaceOp)
    )
    shared = {axis for op in streamed for axis in used - _axes_of(op)} if len(used) > 1 else ()
    return Order(min(shared), grows=False) if shared else None


def _axes_of(op: ir.OpView) -> set[int]:
    """Those that its operands come from, in the first iteration of each loop."""
    pending, seen, axes = list(op.operands), set(), set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(source := producer(value), tile.ProgramIdOp):
            axes.add(source.axis)
        elif source is not None:
            pending += source.operands
        elif name_of(loop := value.owner.owner) == "scf.for":
            pending.append(loop.operands[value.arg_number and FOR_BOUNDS - 1 + value.arg_number])
    return axes
