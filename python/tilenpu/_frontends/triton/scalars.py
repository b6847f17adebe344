"""Integer scalars of any width that stay Python numbers while they are known."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.symbolic import Range
from tilenpu._frontends.triton.forms import Slot, as_value
from tilenpu._ir import arith
from tilenpu._ir.arith import Expr, index_expr
from tilenpu_dialects.mlir import ir

_FAR = 2**62
"""Beyond the reach of any tile, and yet safe to add a tile's size to."""


@dataclass(frozen=True)
class Arithmetic:
    """Arithmetic that wraps at the width of an integer type, or of `index`."""

    type: ir.Type

    @property
    def is_index(self) -> bool:
        return isinstance(self.type, ir.IndexType)

    @property
    def width(self) -> int:
        return 64 if self.is_index else int(self.type.width)

    def add(self, a: Slot, b: Slot) -> Slot:
        return b if a == 0 else a if b == 0 else self._apply(operator.add, a, b)

    def mul(self, a: Slot, b: Slot) -> Slot:
        if a == 0 or b == 0:
            return 0
        return b if a == 1 else a if b == 1 else self._apply(operator.mul, a, b)

    def convert(self, scalar: Slot) -> Slot:
        """A signed scalar of another type, as one of this type."""
        if isinstance(scalar, int):
            return self._wrap(scalar)
        if self.is_index or isinstance(scalar.type, ir.IndexType):
            return Expr(scalar).cast("index_cast", self.type).value
        cast = "extsi" if scalar.type.width < self.width else "trunci"
        return Expr(scalar).cast(cast, self.type).value

    def _apply(self, function: Callable[..., Expr], a: Slot, b: Slot) -> Slot:
        if isinstance(a, int) and isinstance(b, int):
            return self._wrap(function(a, b))  # type: ignore[arg-type]
        return function(Expr(as_value(a, self.type)), Expr(as_value(b, self.type))).value

    def _wrap(self, number: int) -> int:
        half = 1 << self.width - 1
        return (number + half) % (2 * half) - half


def indices() -> Arithmetic:
    return Arithmetic(ir.IndexType.get())


def less(a: Slot, b: Slot) -> Slot:
    """Whether one index is below another."""
    if isinstance(a, int) and isinstance(b, int):
        return int(a < b)
    index = ir.IndexType.get()
    return (Expr(as_value(a, index)) < Expr(as_value(b, index))).value


def all_of(*conditions: Slot) -> Slot:
    result: Slot = 1
    for condition in conditions:
        if condition == 0:
            return 0
        if not isinstance(condition, int):
            result = condition if result == 1 else (Expr(result) & Expr(condition)).value
    return result


def index_if(condition: Slot, index: Slot) -> Slot:
    """The index if the condition holds, and else zero."""
    if isinstance(condition, int):
        return index if condition else 0
    return Expr(condition).select(Expr(as_value(index, ir.IndexType.get())), 0).value


def distance(start: Slot, end: Slot) -> Slot:
    """`end - start`, but no further from zero than _FAR, even if the difference would overflow."""
    if (symbolic(end) - symbolic(start)).range.within(Range(-_FAR, _FAR)):
        return arith.sub(end, start)
    if isinstance(start, int) and isinstance(end, int):
        return max(-_FAR, min(end - start, _FAR))
    a, b = index_expr(start), index_expr(end)
    size = (a.maximum(b) - a.minimum(b)).apply("arith.minui", _FAR)
    return (a <= b).select(size, 0 - size).value
