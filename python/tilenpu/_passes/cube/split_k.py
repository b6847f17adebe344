"""Gives each program of a split-k product one stretch of k, in place of every nth step.

Program `z` of `n` takes the steps `z + n * i`. Each is a short piece of its rows, which costs
DMA as much as a long one. If the programs only add their sums to one place, any other way of
dealing out the steps gives the same total.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilenpu._analysis.control_flow import FOR_BOUNDS, terminator
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._analysis.integers import polynomial
from tilenpu._analysis.symbolic import Atom, Symbolic, exact_quotient
from tilenpu._driver import AliasAware, remark
from tilenpu._ir import (
    before,
    blocks_of,
    clone,
    erase_dead_ops,
    is_inside,
    is_tile,
    is_used,
    kernels,
    name_of,
    users,
    walk,
)
from tilenpu._ir.arith import Expr, index_expr, index_value, to_index
from tilenpu._ir.control import carrying_loop
from tilenpu._passes.cube.capabilities import is_zero, only_use
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir

_ITERATION = Atom()
_CONVERSIONS = ("arith.truncf", "arith.extf", "arith.sitofp", "tile.transpose")
_PRODUCTS = ("arith.mulf", "arith.muli")


@dataclass(frozen=True)
class RegroupSplitK(AliasAware, name="tile-regroup-split-k"):
    """Makes the steps of k contiguous that the programs of a split-k product take in turn.

    Expects: `tile` kernels whose dots are not yet placed.
    Guarantees: the programs along one axis add the same total to memory, up to rounding. They do
    so as written if there are not as many of them as their loop's step leaves room for.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            ops = list(walk(kernel))
            if not any(isinstance(op, tile.AtomicOp) for op in ops):
                continue
            ids = [op for op in ops if isinstance(op, tile.ProgramIdOp)]
            alone = [op for op in ids if sum(each.axis == op.axis for each in ids) == 1]
            for loop in [op for op in ops if _only_adds_products(op)]:
                if split := next(filter(None, (_split(loop, op, kernel) for op in alone)), None):
                    remark(loop, "each program takes one stretch of k; keep_tiles=True prevents it")
                    split.regroup()
                    erase_dead_ops(kernel)
                    break


@dataclass(frozen=True)
class _Split:
    loop: ir.OpView
    program: tile.ProgramIdOp
    parts: Symbolic
    """How many programs the loop leaves room for."""
    scalars: dict[ir.Value, Symbolic]
    """What the loads are given, as in the first iteration of a program."""

    def regroup(self) -> None:
        """One loop over a stretch. Around it, another goes through the steps as written."""
        sums = [k for k, result in enumerate(self.loop.results) if is_tile(result)]
        with before(self.loop):
            own, parts = index_expr(to_index(self.program.result)), index_expr(self.parts.build())
            count = index_expr(to_index(tile.NumProgramsOp(axis=self.program.axis).result))
            is_whole, (most, end) = count.equals(parts), self._steps(parts)
            length = is_whole.select(most, 1)

            def stretch(turn: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
                first = own * length + Expr(turn) * parts
                last = first + length if end is None else end.minimum(first + length)
                return carrying_loop(first.value, last.value, carried, self._step)

            initial = [self.loop.operands[FOR_BOUNDS + k] for k in sums]
            totals = carrying_loop(0, is_whole.select(most.like(1), most).value, initial, stretch)
        for k, total in zip(sums, totals, strict=True):
            self.loop.results[k].replace_all_uses_with(total)
        erase(self.loop)

    def _steps(self, parts: Expr) -> tuple[Expr, Expr | None]:
        """The most of one program, and those of all if some programs have fewer."""
        lower, upper, step = map(polynomial, self.loop.operands[:FOR_BOUNDS])
        [own] = polynomial(self.program.result).atoms
        span = index_expr((upper - lower.substitute({own: Symbolic()})).build()).maximum(0)
        if own not in lower.atoms:
            return span.ceil_div(index_expr(step.build())), None
        end = span.ceil_div(index_expr(step.build()) / parts)
        return end.ceil_div(parts), end

    def _step(self, index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        [body] = blocks_of(self.loop)
        built = dict(zip(filter(is_tile, body.arguments), carried, strict=True))

        def given(atom: Any) -> Any:
            return index if atom.value == self.program.result else atom.build()

        built |= {old: index_value(new.build(given)) for old, new in self.scalars.items()}
        for op in body.operations:
            if _makes_tile(op):
                clone(op, built)
        return [built[value] for value in terminator(body).operands if is_tile(value)]


def _only_adds_products(loop: ir.OpView) -> bool:
    """Whether all that it gives are sums from zero, which are scaled and added to memory."""
    if name_of(loop) != "scf.for":
        return False
    [body] = blocks_of(loop)
    if not any(isinstance(op, tile.DotOp) for op in body.operations):
        return False
    for k, (carried, result) in enumerate(zip(body.arguments[1:], loop.results, strict=True)):
        if is_tile(result) != is_used(result):
            return False
        if is_tile(result) and not (
            is_zero(loop.operands[FOR_BOUNDS + k]) and _is_sum(carried, terminator(body), k)
        ):
            return False
    pending = list(filter(is_tile, loop.results))
    partial, steps = set(pending), []
    while pending:
        for op in users(pending.pop()):
            steps.append(op)
            if not isinstance(op, tile.AtomicOp):
                pending += (value for value in op.results if value not in partial)
                partial.update(op.results)
    return all(_is_linear(op, [value in partial for value in op.operands]) for op in steps)


def _is_sum(carried: ir.Value, end: ir.OpView, position: int) -> bool:
    if (use := only_use(carried)) is None:
        return False
    op = use.owner.opview
    adds = use.operand_number == 2 if isinstance(op, tile.DotOp) else "arith.add" in name_of(op)
    return adds and users(op.result) == [end] and end.operands[position] == op.result


def _is_linear(op: ir.OpView, is_partial: list[bool]) -> bool:
    if sum(is_partial) != 1:
        return False
    if isinstance(op, tile.AtomicOp):
        is_value = is_partial[op.operand_indices("value").start]
        return is_value and op.kind is tile.AtomicKind.ADD and not is_used(op.result)
    return name_of(op) in _CONVERSIONS + _PRODUCTS or (
        name_of(op) == "arith.divf" and is_partial[0]
    )


def _split(loop: ir.OpView, program: tile.ProgramIdOp, kernel: ir.OpView) -> _Split | None:
    """If the next iteration is to a program what the nth next program is to it."""
    [body] = blocks_of(loop)
    if is_inside(program, loop) or (moved := _moved_by(program.result, loop)) is None:
        return None
    [own] = polynomial(program.result).atoms

    def is_plain(value: Symbolic, *others: Any) -> bool:
        atoms = (atom.value for atom in value.atoms if atom not in others)
        return not any(each in moved or is_inside(each, loop) for each in atoms)

    lower, upper, step = map(polynomial, loop.operands[:FOR_BOUNDS])
    courses = {body.arguments[0]: (lower, step)}
    for k, carried in enumerate(body.arguments[1:]):
        if isinstance(carried.type, ir.IndexType | ir.IntegerType):
            change = polynomial(terminator(body).operands[k]) - polynomial(carried)
            courses[carried] = polynomial(loop.operands[FOR_BOUNDS + k]), change
    at = {
        polynomial(value).atoms[0]: first + change * Symbolic.of(_ITERATION)
        for value, (first, change) in courses.items()
        if is_plain(change)
    }
    work = [op for op in body.operations if not name_of(op).startswith("arith.") or _makes_tile(op)]
    if any(op.regions or not _makes_tile(op) for op in work[:-1]):
        return None
    inputs = (value for op in work[:-1] for value in op.operands if not is_tile(value))
    scalars = [each for each in dict.fromkeys(inputs) if each in moved or is_inside(each, loop)]
    if not all(isinstance(value.type, ir.IndexType) for value in scalars):
        return None
    values = [polynomial(value).substitute(at) for value in scalars]
    counter = [lower + step * Symbolic.of(_ITERATION)] if own in lower.atoms else []
    rates = [(each.coefficient(own), each.coefficient(_ITERATION)) for each in values + counter]
    quotients = (exact_quotient(b, a) for a, b in rates if a is not None and b is not None)
    parts = next(filter(None, quotients), None)
    if (
        parts is None
        or parts.range.high < 2
        or not (is_plain(parts) and is_plain(upper) and is_plain(step) and is_plain(lower, own))
        or not all(is_plain(each, own, _ITERATION) for each in values)
        or not all(a is not None and _ITERATION not in a.atoms and b == a * parts for a, b in rates)
        or any(map(Hazards(kernel).may_be_written, accesses_in([loop])))
    ):
        return None
    first = (each.substitute({_ITERATION: Symbolic()}) for each in values)
    return _Split(loop, program, parts, dict(zip(scalars, first, strict=True)))


def _makes_tile(op: ir.OpView) -> bool:
    return any(map(is_tile, op.results))


def _moved_by(program: ir.Value, loop: ir.OpView) -> set[ir.Value] | None:
    """The scalars that come from the id. None if it has any effect but through the loop."""
    moved, pending = {program}, [program]
    while pending:
        for op in users(pending.pop()):
            if op == loop or is_inside(op, loop):
                continue
            if not name_of(op).startswith("arith.") or _makes_tile(op):
                return None
            pending += (value for value in op.results if value not in moved)
            moved.update(op.results)
    return moved
