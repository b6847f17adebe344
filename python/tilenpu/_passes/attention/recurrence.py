"""Recognises loops that only sum up their steps, plainly or as an online softmax does.

That keeps a maximum for each row, and sums whose terms are all divided by the exponential of it.
When the maximum grows the sums are rescaled, so they end the same if it grows less often.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._analysis.control_flow import Slot, dependent_on, slots_of
from tilenpu._analysis.effects import is_ordered_in_time, own_accesses
from tilenpu._ir import (
    blocks_of,
    constant_of,
    is_inside,
    is_splat,
    is_used,
    long_axes,
    name_of,
    ops_after,
    producer,
    users,
    walk,
)
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu._passes.attention.weights import UnknownWeightError, Weight, weigh
from tilenpu._passes.cube import capabilities as cube
from tilenpu._passes.optimize.nan_maxima import NAN_IS_MASKED
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

MAXIMA = ("arith.maximumf", "arith.maxnumf")


class NoRecurrenceError(Exception):
    """Why the steps of a loop cannot be taken together."""

    def __init__(self, op: ir.OpView, reason: str) -> None:
        self.op, self.reason = op, reason


class Maximum(NamedTuple):
    reduction: tile.ReduceOp
    """Of one step's scores."""
    peak: ir.Value
    """The running maximum, after a step."""
    scales: list[ir.Value]
    """Uniform tiles that multiply the reduction. It keeps its order only if none is negative."""


class Sum(NamedTuple):
    slot: Slot
    term: ir.OpView
    """The dot or the reduction that gives what a step adds."""
    weight: Weight | None
    """None unless it is rescaled."""


@dataclass
class Recurrence:
    loop: ir.OpView
    maximum: Maximum | None
    sums: list[Sum]
    counters: dict[ir.Value, ir.Value]
    """Carried integers, each with what a step adds to it."""


def recurrence_of(loop: ir.OpView) -> Recurrence:
    """Expects that no dot of the loop adds to anything but zero or another dot."""
    for op in walk(loop):
        if is_ordered_in_time(op) or any(each.writes for each in own_accesses(op)):
            raise NoRecurrenceError(op, "the loop has an effect here")
    counters = {
        slot.targets[0]: step for slot in slots_of(loop) if (step := _step_of(slot)) is not None
    }
    slots = [slot for slot in slots_of(loop) if slot.targets[0] not in counters]
    maxima = [(slot, update) for slot in slots if (update := _update_of_maximum(slot))]
    try:
        if not maxima:
            return Recurrence(loop, None, [_sum_in(slot, {}) for slot in slots], counters)
        slots.remove(maxima[0][0])
        return Recurrence(loop, *_rescaled(loop, *maxima[0], slots), counters)
    except UnknownWeightError as unknown:
        raise NoRecurrenceError(unknown.op, "this is not in proportion to exp(-maximum)") from None


def _rescaled(
    loop: ir.OpView, running: Slot, update: ir.OpView, others: list[Slot]
) -> tuple[Maximum, list[Sum]]:
    old, new = running.targets[0], running.sources[1].value
    if len(long_axes(shape_of(old))) != 1:
        raise NoRecurrenceError(update, "this is not a maximum for each of several rows")
    maximum, guard = _origin(update, old, new), _guard_of(new)
    *ops, _ = blocks_of(loop)[0].operations
    if maximum.reduction.inputs[0] in dependent_on(ops, [old]):
        raise NoRecurrenceError(maximum.reduction, "the scores depend on the running maximum")
    if guard and (set(users(update.result)) != set(guard) or is_used(running.targets[1])):
        raise NoRecurrenceError(update, "this maximum is used without its guard, or after the loop")
    axis = shape_of(old).index(max(shape_of(old)))
    given = {old: Weight(1, 0, False, axis), new: Weight(0, 1, False, axis)}
    updates = {update, *guard, *(op for slot in others for op in _updates_of_sum(slot))}
    weights = weigh((op for op in ops if op not in updates), given)
    sums = [_sum_in(slot, weights) for slot in others]
    if guard:  # which moves the maximum, so no later value may tell where it is
        weigh(ops_after(loop), {each.slot.targets[1]: each.weight for each in sums if each.weight})
    return maximum, sums


def _step_of(slot: Slot) -> ir.Value | None:
    op, (current, result) = producer(slot.sources[1].value), slot.targets
    if op is None or name_of(op) != "arith.addi" or current not in list(op.operands):
        return None
    step = _other(op, current)
    return None if is_inside(step, result.owner) else step


def _other(op: ir.OpView, operand: ir.Value) -> ir.Value:
    a, b = op.operands
    return b if a == operand else a


def _guard_of(value: ir.Value) -> list[ir.OpView]:
    """The ops of `where(m > -inf, m, 0)` or the like, which keeps an empty row from being NaN."""
    select = producer(value)
    if select is None or name_of(select) != "arith.select":
        return []
    test, choices = producer(select.operands[0]), list(select.operands)[1:]
    if test is None or name_of(test) != "arith.cmpf" or users(test.result) != [select]:
        return []
    tested, limit = test.operands
    numbers = [constant_of(each) for each in choices if each != tested]
    finite = ("gt", "ne") if tested == choices[0] else ("eq", "le")
    is_guard = numbers == [0] and constant_of(limit) == -math.inf
    return [test, select] if is_guard and predicate_of(test)[1:] in finite else []


def _update_of_maximum(slot: Slot) -> ir.OpView | None:
    new = slot.sources[1].value
    op = producer(guard[0].operands[0] if (guard := _guard_of(new)) else new)
    is_update = op is not None and name_of(op) in MAXIMA and slot.targets[0] in list(op.operands)
    return op if is_update else None


def _origin(update: ir.OpView, old: ir.Value, new: ir.Value) -> Maximum:
    value = _other(update, old)
    scales: list[ir.Value] = []
    while (op := producer(value)) is not None and cube.only_use(value):
        if isinstance(op, tile.ReduceOp) and op.combiner in MAXIMA:
            is_mixed = (op.combiner, name_of(update)) == MAXIMA
            if is_mixed and NAN_IS_MASKED not in op.attributes:
                break  # one NaN would hide the other steps' maxima
            return Maximum(op, new, scales)
        if isinstance(op, tile.ReshapeOp):
            value = op.source
        elif name_of(op) == "arith.mulf" and (uniform := list(filter(is_splat, op.operands))):
            scales.append(uniform[0])
            value = _other(op, uniform[0])
        else:
            break
    raise NoRecurrenceError(update, "this does not simply take the maximum of a step's scores")


def _updates_of_sum(slot: Slot) -> list[ir.OpView]:
    """The addition that gives the new sum, and the product that rescales the old one, if any."""
    old, new = slot.targets[0], slot.sources[1].value
    first = use.owner.opview if (use := cube.only_use(old)) else None
    ops = [first]
    if first is not None and name_of(first) == "arith.mulf":
        ops.append(use.owner.opview if (use := cube.only_use(first.result)) else None)
    if name_of(ops[-1]) != "arith.addf" or ops[-1] != producer(new) or not cube.only_use(new):
        raise NoRecurrenceError(slot.sources[0].op, "it carries a value that is no rescaled sum")
    return ops


def _sum_in(slot: Slot, weights: dict[ir.Value, Weight]) -> Sum:
    *rescaling, addition = _updates_of_sum(slot)
    term = _other(addition, rescaling[0].result if rescaling else slot.targets[0])
    weight = weights.get(term)
    if rescaling:
        decay = weights.get(_other(rescaling[0], slot.targets[0]))
        if not (weight and weight.is_factor and weight.old == 0):
            raise UnknownWeightError(addition)
        if decay != Weight(-weight.new, weight.new, True, weight.axis):
            raise UnknownWeightError(rescaling[0])
    elif weight:
        raise UnknownWeightError(addition)
    while isinstance(op := producer(term), tile.ReshapeOp) and cube.only_use(term):
        term = op.source
    is_total = cube.is_cube_dot(op) or getattr(op, "combiner", None) == "arith.addf"
    if not (is_total and isinstance(op, tile.DotOp | tile.ReduceOp) and cube.only_use(term)):
        raise NoRecurrenceError(addition, "this adds neither a product nor a reduction")
    if not is_inside(op, slot.sources[0].op) or Expr(term).element != "f32":
        raise NoRecurrenceError(addition, "this adds no f32 term of its own step")
    return Sum(slot, op, weight)
