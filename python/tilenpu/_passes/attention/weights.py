"""How values depend on the running maximum of an online softmax."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tilenpu._analysis.axes import Axis, Role, dimensions
from tilenpu._analysis.control_flow import inputs_of
from tilenpu._ir import constant_of, element_type, name_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_LOG_OF_BASE = {"math.exp": 1.0, "math.exp2": math.log(2)}
_MOVES = ("tile.reshape", "tile.broadcast", "tile.transpose")


@dataclass(frozen=True)
class Weight:
    """A value is `x + e`, or else `x * exp(e)`, where x does not depend on the maximum.

    `e` is `old` times the row's maximum before a step, plus `new` times that after it.
    """

    old: float
    new: float
    is_factor: bool
    axis: int
    """Which of its axes counts the rows."""
    is_bare: bool = True
    """Whether it depends on nothing else."""


class UnknownWeightError(Exception):
    """The op depends on the maximum in some other way."""

    def __init__(self, op: ir.OpView) -> None:
        self.op = op


def weigh(ops: Iterable[ir.OpView], given: Mapping[ir.Value, Weight]) -> dict[ir.Value, Weight]:
    """The weights of the ops' results. A value that is left out does not depend on the maximum."""
    weights = dict(given)
    for op in ops:
        if weights.keys().isdisjoint(inputs_of(op)):
            continue
        if len(op.results) != 1 or (found := _weight_of(op, weights)) is None:
            raise UnknownWeightError(op)
        if found.old or found.new:
            weights[op.result] = found
    return weights


def _weight_of(op: ir.OpView, weights: Mapping[ir.Value, Weight]) -> Weight | None:
    operands = list(op.operands)
    weighted = {value: weights[value] for value in operands if value in weights}
    axes = {_axis_in_result(op, Axis(value, each.axis)) for value, each in weighted.items()}
    kinds = {each.is_factor for each in weighted.values()}
    if len(axes) != 1 or len(kinds) != 1 or (axis := axes.pop()) is None:
        return None
    is_bare = all(each.is_bare for each in weighted.values()) and weighted.keys() == set(operands)
    first = replace(next(iter(weighted.values())), axis=axis, is_bare=is_bare)
    rates = [(each.old, each.new) if each else (0, 0) for each in map(weights.get, operands)]
    name = name_of(op)

    def combined(sign: int) -> Weight:
        (a, b), (c, d) = rates[:2]
        return replace(first, old=a + sign * c, new=b + sign * d)

    def scaled(by: float) -> Weight:
        return replace(first, old=first.old * by, new=first.new * by)

    def are_alike(start: int) -> bool:
        """Zero has any weight."""
        pairs = zip(operands[start:], rates[start:], strict=True)
        return all(rate == (first.old, first.new) or constant_of(v) == 0 for v, rate in pairs)

    if name in _MOVES:
        return first
    if not first.is_factor:
        if name in ("arith.addf", "arith.subf"):
            return combined(1 if name == "arith.addf" else -1)
        if name == "arith.mulf" and (by := constant_of(operands[1])) and math.isfinite(by):
            return replace(scaled(by), is_bare=weights[operands[0]].is_bare)
        return replace(scaled(_LOG_OF_BASE[name]), is_factor=True) if name in _LOG_OF_BASE else None
    match name:
        case "arith.mulf" | "arith.divf":
            return combined(1 if name == "arith.mulf" else -1)
        case "arith.extf" | "arith.truncf" if element_type(op.result).width >= 16:
            return replace(first, is_bare=False)  # it rounds, and fp8 would underflow
        case "arith.addf" | "arith.subf" if are_alike(0):
            return first
        case "arith.select" if are_alike(1):
            return first
        case "tile.reduce" if op.combiner == "arith.addf":
            return replace(first, is_bare=False)
        case "tile.dot" if constant_of(op.acc) == 0:
            return combined(1)
    return None


def _axis_in_result(op: ir.OpView, axis: Axis) -> int | None:
    """None unless the op keeps the rows apart."""
    found = [each for each in dimensions(op) if axis in each.input_axes]
    if len(found) != 1 or found[0].role is not Role.PARALLEL or len(found[0].outputs) != 1:
        return None
    [result] = found[0].outputs
    if op.regions and not isinstance(op, tile.ReduceOp):
        return None
    return result.number if result.size == axis.size else None
