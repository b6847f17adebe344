"""Sines, cosines and remainders, which vector instructions get right within a range.

A tile with an element beyond that range takes a scalar loop, which is chosen at run time.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tilenpu._ir import clone
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import branch
from tilenpu._passes.buffer_instructions import FALLBACK
from tilenpu._passes.legalize.arithmetic import Decomposition
from tilenpu._passes.legalize.maths import copy_sign, polynomial
from tilenpu._passes.legalize.reductions import greatest
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LEAST_ELEMENTS = 16
"""The scalar unit is done with fewer before the vector unit has checked their range."""

# The first three have nine bits at most, so that a product with 15 bits is exact.
_PARTS_OF_HALF_PI = (201 / 2**7, 507 / 2**20, 337 / 2**30, 6.077100628276710e-11)
_LARGEST_ANGLE = 50_000


def in_range(op: ir.OpView, size: Expr, limit: float, compute: Callable[[], Expr]) -> Expr:
    """What `compute` builds if no element of `size` is NaN or above the limit, and else `op`."""

    def exactly() -> list[ir.Value]:
        copy = clone(op, {})
        copy.attributes[FALLBACK] = ir.UnitAttr.get()
        return [copy.result]

    fits = (greatest(size) <= limit).value
    return Expr(branch(fits, [op.result.type], lambda: [compute().value], exactly)[0])


def _sine(op: ir.OpView, x: Expr, quarters_ahead: int) -> Expr:
    def compute() -> Expr:
        quarters, rest = (x * (2 / math.pi)).apply("math.roundeven") + 0.0, x  # not -0.0
        for part in _PARTS_OF_HALF_PI:
            rest -= quarters * part
        square, quadrant = rest * rest, quarters.cast("fptosi", "i32") + quarters_ahead
        # Minimax fits up to a little beyond pi / 4.
        sine = rest * polynomial(square, (1, -0.166666546, 8.33216076e-3, -1.95152832e-4))
        cosine = polynomial(square, (1, -0.5, 4.16666456e-2, -1.38873163e-3, 2.44331571e-5))
        bits = (quadrant & 1).equals(0).select(sine, cosine).cast("bitcast", "i32")
        return (bits + ((quadrant & 2) << 30)).cast("bitcast", "f32")  # flips the sign

    return in_range(op, x.apply("math.absf"), _LARGEST_ANGLE, compute)


def _remainder(op: ir.OpView, x: Expr, divisor: Expr) -> Expr:
    """Exact: a quotient of 12 bits times half of the divisor's 24 does not round."""
    a, b = x.apply("math.absf"), divisor.apply("math.absf")
    quotient = (a / b).apply("math.trunc")
    high = (b.cast("bitcast", "i32") & -(2**12)).cast("bitcast", "f32")
    rest = a - quotient * high - quotient * (b - high)
    return in_range(
        op,
        quotient + rest * 0,  # NaN if a product was not finite
        2**12 - 1,
        lambda: copy_sign((rest < 0).select(rest + b, rest), x),  # the division may round up
    )


def _where_it_pays(rule: Decomposition) -> Decomposition:
    def guarded(op: ir.OpView, x: Expr, *others: Expr) -> Expr | None:
        pays = x.element == "f32" and math.prod(shape_of(x.value)) >= _LEAST_ELEMENTS
        return rule(op, x, *others) if pays and FALLBACK not in op.attributes else None

    return guarded


RULES = {
    "math.sin": _where_it_pays(lambda op, x: _sine(op, x, 0)),
    "math.cos": _where_it_pays(lambda op, x: _sine(op, x, 1)),
    "arith.remf": _where_it_pays(_remainder),
}
