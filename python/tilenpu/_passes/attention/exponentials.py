"""The vector unit has `exp`, but an `exp2` that is exact at integers takes ten instructions."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

from tilenpu._analysis.control_flow import Use, slots_of, uses_of
from tilenpu._driver import Pass, run_pipeline
from tilenpu._ir import (
    before,
    constant_of,
    is_splat,
    kernels,
    name_of,
    producer,
    replace,
    splat,
    splat_scalar,
    walk,
)
from tilenpu._ir.arith import Expr
from tilenpu._ir.shapes import elements
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_EXTREMES = tuple(f"arith.{name}" for name in ("maximumf", "maxnumf", "minimumf", "minnumf"))
_HOMOGENEOUS = {
    *_EXTREMES,
    *(f"arith.{name}" for name in ("addf", "subf", "negf", "select")),
    *(f"tile.{name}" for name in ("reshape", "broadcast", "transpose")),
}
"""Scaling their floats by a positive number scales the result."""
_CONTINUOUS = {
    *_HOMOGENEOUS,
    *(f"arith.{name}" for name in ("mulf", "divf", "extf", "truncf")),
    *("math.exp", "math.exp2", "math.tanh", "math.fma", "tile.reduce"),
}
_MODERATE = ("tile.dot", "arith.sitofp", "arith.uitofp", "math.tanh")
_LARGEST_CONVERTED = 2**20
"""A larger number may become a maximum that must cancel exactly where it is used later."""


@dataclass(frozen=True)
class CheapenExponentials(Pass, name="tile-cheapen-exponentials"):
    """Computes the `exp2` of scores as an `exp`, with the factor folded into their scale.

    Expects: `tile` kernels.
    Guarantees: an `exp2` of f32 changes only if its argument comes from a product of floats, with
    no rounding to integers between. The argument is rounded once more, or in another unit.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            ops = list(walk(kernel))
            powers = [op for op in ops if name_of(op) == "math.exp2"]
            scores = _from_products(ops) if powers else set()
            powers = [
                op for op in powers if op.result in scores and Expr(op.result).element == "f32"
            ]
            if not powers:
                continue
            arguments = [Use(op, 0) for op in powers]
            unit = _Unit(arguments)
            if unit.is_worthwhile() and unit.is_safe():
                _scale(unit.entries, math.log(2))
                _scale(unit.exits, 1 / math.log(2))
            else:
                _scale(arguments, math.log(2))
            for op in powers:
                with before(op):
                    replace(op, Expr(op.operands[0]).apply("math.exp").value)
            run_pipeline(kernel, ["canonicalize,cse"])


def _from_products(ops: list[ir.OpView]) -> set[ir.Value]:
    reached: set[ir.Value] = set()
    for op in ops:
        if (isinstance(op, tile.DotOp) and Expr(op.result).is_float) or (
            name_of(op) in _CONTINUOUS and not reached.isdisjoint(op.operands)
        ):
            reached.update(op.results)
        elif name_of(op) == "scf.yield":
            for slot in slots_of(op.parent.opview):
                if any(source.value in reached for source in slot.sources):
                    reached.update(slot.targets)
    return reached


def _scale(uses: list[Use], factor: float) -> None:
    for use in uses:
        with before(use.op):
            if is_splat(use.value):
                scaled = splat((Expr(splat_scalar(use.value)) * factor).value, shape_of(use.value))
            else:
                scaled = (Expr(use.value) * factor).value
        use.op.operands[use.position] = scaled


class _Unit:
    """The values that can be kept in natural logarithms, on the way to these arguments."""

    def __init__(self, arguments: list[Use]) -> None:
        self._arguments = arguments
        self.entries: list[Use] = []
        """Where another value becomes one of them."""
        self._multiplied: list[ir.Value] = []
        """The tiles whose uniform factor takes the change."""
        values: dict[ir.Value, None] = {}
        inner, pending = set(arguments), list(arguments)
        while pending:
            use = pending.pop()
            if use.value in values:
                continue
            if (found := _definition(use.value)) is None:
                self.entries.append(use)
                continue
            sources, targets = found
            factors = (each for each in sources if name_of(each.op) == "arith.mulf")
            self._multiplied += (op.operands[1 - position] for op, position in factors)
            values.update(dict.fromkeys(targets))
            inner.update(sources)
            pending += sources
        uses = (use for value in values for use in uses_of(value))
        self.exits = [use for use in uses if use not in inner and not _is_unitless(use.op)]
        """Where one of them is needed as it was."""

    def is_worthwhile(self) -> bool:
        largest = max(elements(use.value) for use in self._arguments)
        costly = (use.value for use in self.entries + self.exits if not is_splat(use.value))
        return all(elements(value) < largest for value in costly)

    def is_safe(self) -> bool:
        """The change rounds, so no maximum may have to equal a number that went another way."""
        terms = (use.value for use in self.entries if name_of(use.op) != "arith.mulf")
        are_large = [not _are_moderate(each) for each in (terms, self._multiplied)]
        if not self.exits:
            return not all(are_large)
        return not any(are_large) and all(name_of(use.op) != "arith.cmpf" for use in self.exits)


def _are_moderate(values: Iterable[ir.Value]) -> bool:
    """Whether they are scores or distances, with no mask of a large or unknown number in them."""

    @functools.cache
    def is_moderate(value: ir.Value) -> bool:
        if (number := constant_of(value)) is not None:
            return not _LARGEST_CONVERTED < abs(number) < math.inf
        if (op := producer(value)) is None:
            return False
        if name_of(op) not in _CONTINUOUS or name_of(op) in _MODERATE:
            return name_of(op) in _MODERATE
        floats = [each for each in op.operands if Expr(each).is_float]
        if name_of(op) in ("arith.mulf", "arith.divf"):
            return any(is_moderate(each) for each in floats if not is_splat(each))
        return all(map(is_moderate, floats))

    return all(map(is_moderate, values))


def _definition(value: ir.Value) -> tuple[list[Use], list[ir.Value]] | None:
    """The operands to scale so that the value is, and all the values that then are."""
    op = producer(value) or value.owner.owner.opview
    for slot in slots_of(op) if name_of(op) in ("scf.for", "scf.if") else ():
        if value in slot.targets:
            return list(slot.sources), list(slot.targets)
    floats = [Use(op, k) for k, each in enumerate(op.operands) if Expr(each).is_float]
    if name_of(op) in _HOMOGENEOUS or getattr(op, "combiner", None) in _EXTREMES:
        return floats, [value]
    uniform = [use for use in floats if is_splat(use.value)]
    return (uniform[:1], [value]) if name_of(op) == "arith.mulf" and uniform else None


def _is_unitless(op: ir.OpView) -> bool:
    numbers = map(constant_of, op.operands)
    return name_of(op) == "arith.cmpf" and any(n in (0, math.inf, -math.inf) for n in numbers)
