"""Which core computes what in a loop that goes from products to products."""

from __future__ import annotations

from collections.abc import Iterator

from tilenpu._analysis.control_flow import dependent_on
from tilenpu._ir import (
    blocks_of,
    producer,
    users,
    walk,
)
from tilenpu._passes.attention.recurrence import (
    NoRecurrenceError,
    Recurrence,
    Sum,
)
from tilenpu._passes.cube import capabilities as cube
from tilenpu._passes.fit.spaces import is_loadable, starts_on_cube
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


class Roles:
    """Raises NoRecurrenceError if tiles cross between the cores more often than in attention."""

    def __init__(self, found: Recurrence) -> None:
        self.found, self.body = found, blocks_of(found.loop)[0]
        *self.ops, self.end = self.body.operations
        dots = [op for op in self.ops if isinstance(op, tile.DotOp)]
        self.products = [each for each in found.sums if each.term in dots]
        self.reductions = [each.term for each in found.sums if each.term not in dots]
        scorers = [op for op in dots if op not in [each.term for each in self.products]]
        self.scores = [op.result for op in scorers if not set(users(op.result)).issubset(dots)]
        peaks = [found.maximum.peak] if found.maximum else []
        scored = dependent_on(self.ops, self.scores + peaks)
        by_step = dependent_on(self.ops, self.body.arguments)
        factors = dict.fromkeys(each for op in dots for each in _factors(op))
        made = [each for each in factors if each in by_step and not is_loadable(each)]
        self.prepared = [each for each in made if each not in scored]
        """The factors that the vector cores make before there are scores."""
        self.weighted = [each for each in made if each in scored]
        """Those that they make of the scores."""
        for op in dots:
            if not cube.is_cube_dot(op) or len(shape_of(op.result)) != 2:
                raise NoRecurrenceError(op, "this is no product of two matrices on the cube")
            if op in scorers and not scored.isdisjoint(_factors(op)):
                raise NoRecurrenceError(op, "this product needs the scores, and is not summed")
            if op not in scorers and not cube.is_zero(op.acc):
                raise NoRecurrenceError(op, "this adds to another product")
        nested = (each for op in self.ops for each in walk(op))
        if not (self.scores and self.weighted) or any(isinstance(op, tile.DotOp) for op in nested):
            raise NoRecurrenceError(found.loop, "it does not go from products to products")
        if found.maximum and not by_step.isdisjoint(found.maximum.scales):
            raise NoRecurrenceError(found.maximum.reduction, "its scale changes from step to step")

    def stays_on_cube(self, product: Sum) -> bool:
        """Whether the cube can keep the sum through the whole loop."""
        first = product.slot.sources[0].value
        is_plain = product.weight is None and first.type == product.term.result.type
        return is_plain and starts_on_cube(first)


def _factors(dot: tile.DotOp) -> Iterator[ir.Value]:
    for value in (dot.lhs, dot.rhs):
        while cube.swaps_rows_and_columns(op := producer(value)):
            value = op.source
        yield value
