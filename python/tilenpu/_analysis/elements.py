"""The elements of a tile of integers, as expressions in their indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.rearrangement import source_indices
from tilenpu._analysis.symbolic import Atom, Range, Symbolic
from tilenpu._ir import constant_of, element_type, name_of, producer
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_POLYNOMIAL = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}
_DEEPEST = 12
_MOST_OPS = 128
"""Bounds the search, which sees a shared operand once for each use."""


@dataclass(frozen=True, eq=False)
class Lane(Atom):
    """An index along an axis of this size."""

    size: int

    @property
    def range(self) -> Range:
        return Range(0, self.size - 1)


def lanes_of(shape: Sequence[int]) -> list[Symbolic]:
    return [Symbolic.of(Lane(size) if size > 1 else 0) for size in shape]


class _UnknownError(Exception):
    """The tile is not computed from indices and scalars alone."""


class Formula:
    """Finds what a tile's element would be if no arithmetic overflowed.

    That is right up to wrapping at the tile's own width, provided that each of `conditions` holds.
    """

    def __init__(self) -> None:
        self.conditions: list[tuple[Symbolic, Range]] = []
        """Expressions, each with the range that it must be in for every element."""
        self._budget = _MOST_OPS

    def at(self, value: ir.Value, indices: Sequence[Symbolic]) -> Symbolic | None:
        try:
            return self._element(value, indices)
        except _UnknownError:
            return None

    def _element(self, value: ir.Value, indices: Sequence[Symbolic]) -> Symbolic:
        op, name = producer(value), name_of(producer(value))
        self._budget -= 1
        if (number := constant_of(value)) is not None:
            return Symbolic.of(int(number))
        if op is None or self._budget < 0:
            raise _UnknownError
        if name == "tensor.splat":
            return symbolic(op.operands[0])
        if isinstance(op, tile.ArangeOp):
            return symbolic(op.start) + indices[0]
        if isinstance(op, tile.RearrangeOp) and not isinstance(op, tile.GatherOp):
            return self._element(
                op.source, source_indices(value, indices, lambda n, _: symbolic(n))
            )
        if name in _POLYNOMIAL:
            result: Symbolic = _POLYNOMIAL[name](*(self._element(v, indices) for v in op.operands))
            return result
        if name == "arith.extsi" and element_type(op.operands[0]).width > 1:
            return self._exact(op.operands[0], indices, natural=False)
        if name in ("arith.divsi", "arith.remsi") and (constant_of(op.operands[1]) or 0) > 0:
            dividend = self._exact(op.operands[0], indices, natural=True)
            quotient, remainder = divmod(dividend, self._element(op.operands[1], indices))
            return quotient if name == "arith.divsi" else remainder
        raise _UnknownError

    def _exact(self, value: ir.Value, indices: Sequence[Symbolic], natural: bool) -> Symbolic:
        found, allowed = self._element(value, indices), Range.signed(element_type(value).width)
        allowed = Range(0, allowed.high) if natural else allowed
        if not found.range.within(allowed):
            self.conditions.append((found, allowed))
        return found


def range_of_elements(value: ir.Value) -> Range:
    """A range that holds every element of a tile of signed integers."""
    formula, whole = Formula(), Range.signed(element_type(value).width)
    found = formula.at(value, lanes_of(shape_of(value)))
    return found.range if found and not formula.conditions and found.range.within(whole) else whole


def greatest_magnitude(value: ir.Value, depth: int = _DEEPEST) -> float:
    """A bound on a tile of integers that needs no sign, as for the remainder of any index."""
    op, name = producer(value), name_of(producer(value))
    if (number := constant_of(value)) is not None:
        return abs(number)
    if op is None or not depth:
        return math.inf
    if isinstance(op, tile.ArangeOp):
        return greatest_magnitude(op.start, depth - 1) + shape_of(value)[0] - 1
    if isinstance(op, tile.BroadcastOp | tile.ReshapeOp) or name in ("arith.extsi", "arith.trunci"):
        return greatest_magnitude(op.operands[0], depth - 1)
    if name == "arith.remsi":
        return greatest_magnitude(op.operands[1], depth - 1) - 1
    if name == "arith.andi" and (constant_of(op.operands[1]) or 0) > 0:
        return greatest_magnitude(op.operands[1])
    if name not in _POLYNOMIAL:
        return math.inf
    a, b = (greatest_magnitude(operand, depth - 1) for operand in op.operands)
    return a + b if name != "arith.muli" else a * b if a and b else 0
