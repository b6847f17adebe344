"""Recognises the loop of an online softmax.

It keeps a maximum for each row, and sums whose terms are all divided by the exponential of that
maximum. When the maximum grows the sums are rescaled, so they end the same if it grows less often.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from tilenpu._analysis.control_flow import Slot, dependent_on, slots_of
from tilenpu._analysis.effects import accesses, is_ordered_in_time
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


@dataclass
class Recurrence:
    loop: ir.OpView
    maximum: tile.ReduceOp
    """Of one step's scores."""
    peak: ir.Value
    """The running maximum, after a step."""
    scales: list[ir.Value]
    """Uniform tiles that multiply `maximum`. It keeps its order only if none is negative."""
    terms: list[ir.OpView] = field(default_factory=list)
    """The dots and reductions that give what a step adds to each sum."""
    counters: dict[ir.Value, ir.Value] = field(default_factory=dict)
    """Carried integers, each with what a step adds to it."""


def recurrence_of(loop: ir.OpView) -> Recurrence:
    """Expects that no dot of the loop adds to anything but zero or another dot."""
    for op in walk(loop):
        if is_ordered_in_time(op) or any(each.writes for each in accesses(op)):
            raise NoRecurrenceError(op, "the loop has an effect here")
    counters = {
        slot.targets[0]: step for slot in slots_of(loop) if (step := _step_of(slot)) is not None
    }
    slots = [slot for slot in slots_of(loop) if slot.targets[0] not in counters]
    maxima = [(slot, update) for slot in slots if (update := _update_of_maximum(slot))]
    if len(maxima) != 1 or len(long_axes(shape_of(maxima[0][0].targets[0]))) != 1:
        raise NoRecurrenceError(loop, "it does not keep one running maximum for each row")
    [(running, update)] = maxima
    sums = [slot for slot in slots if slot is not running]
    old, new = running.targets[0], running.sources[1].value
    found = Recurrence(loop, *_origin(update, old, new), counters=counters)
    chain = {update, *_guard_of(new)}
    if len(chain) > 1 and (len(users(update.result)) != 2 or is_used(running.targets[1])):
        raise NoRecurrenceError(update, "this maximum is used without its guard, or after the loop")
    axis = shape_of(old).index(max(shape_of(old)))
    given = {old: Weight(1, 0, False, axis), new: Weight(0, 1, False, axis)}
    *ops, _ = blocks_of(loop)[0].operations
    updates = {op for slot in sums for op in _updates_of_sum(slot)}
    try:
        weights = weigh((op for op in ops if op not in chain | updates), given)
        totals = {slot.targets[1]: _check_sum(slot, weights, found) for slot in sums}
        if len(chain) > 1:  # a guard moves the maximum, so no later value may tell where it is
            weigh(ops_after(loop), {total: each for total, each in totals.items() if each})
    except UnknownWeightError as unknown:
        raise NoRecurrenceError(unknown.op, "this is not in proportion to exp(-maximum)") from None
    if found.maximum.inputs[0] in dependent_on(ops, [old]):
        raise NoRecurrenceError(found.maximum, "the scores depend on the running maximum")
    return found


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


def _origin(
    update: ir.OpView, old: ir.Value, new: ir.Value
) -> tuple[tile.ReduceOp, ir.Value, list[ir.Value]]:
    value = _other(update, old)
    scales: list[ir.Value] = []
    while (op := producer(value)) is not None and cube.only_use(value):
        if isinstance(op, tile.ReduceOp) and op.combiner in MAXIMA:
            is_mixed = (op.combiner, name_of(update)) == MAXIMA
            if is_mixed and NAN_IS_MASKED not in op.attributes:
                break  # one NaN would hide the other steps' maxima
            return op, new, scales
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


def _check_sum(slot: Slot, weights: dict[ir.Value, Weight], found: Recurrence) -> Weight | None:
    """Notes its term, and returns its weight."""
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
    if not is_inside(op, found.loop) or Expr(term).element != "f32":
        raise NoRecurrenceError(addition, "this adds no f32 term of its own step")
    found.terms.append(op)
    return weight
