"""Takes scalar floats apart into 64-bit integers, and puts them together again."""

from __future__ import annotations

from typing import NamedTuple

from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir

FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


class Parts(NamedTuple):
    """A float as `digits * 2**exponent`."""

    negative: Expr
    digits: Expr
    exponent: Expr
    is_infinite: Expr
    is_nan: Expr

    def normal(self) -> Parts:
        """With the first digit at bit 61."""
        shift = self.digits.apply("math.ctlz") - 2
        return self._replace(digits=self.digits << shift, exponent=self.exponent - shift)


def bits_of(x: Expr) -> Expr:
    return x.cast("bitcast", f"i{x.width}").cast("extsi", "i64")


def magnitude_of(x: Expr) -> Expr:
    return bits_of(x) & (1 << x.width - 1) - 1


def one_if(condition: Expr) -> Expr:
    return condition.cast("extui", "i64")


def clamped(shift: Expr) -> Expr:
    return shift.maximum(0).minimum(63)


def unpack(x: Expr) -> Parts:
    point, magnitude = FRACTION_BITS[x.element], magnitude_of(x)
    bias = (1 << x.width - point - 2) - 1
    field, infinity = (magnitude >> point).maximum(1), 2 * bias + 1 << point
    digits, exponent = magnitude - (field - 1 << point), field - (bias + point)
    return Parts(bits_of(x) < 0, digits, exponent, magnitude.equals(infinity), magnitude > infinity)


def pack(parts: Parts, type: ir.Type) -> Expr:
    """Rounds. If digits were lost before, the last of those that are left must be 1."""
    negative, digits, exponent, is_infinite, is_nan = parts
    point = FRACTION_BITS[str(type)]
    bias = (1 << type.width - point - 2) - 1
    first = exponent + 63 - digits.apply("math.ctlz")
    last = first.maximum(1 - bias) - point
    excess = last - exponent
    right = clamped(excess)
    kept = digits >> right
    half = digits.like(1) << (right - 1).maximum(0)
    rounds_up = (digits - (kept << right) > half - (kept & 1)) & (excess > 0) & (excess < 64)
    # The first digit, and a carry out of the last, add to the exponent's field.
    field = last + (bias + point - 1) << point
    bits = field + (kept << clamped(0 - excess)) + one_if(rounds_up)
    infinity = digits.like(2 * bias + 1 << point)
    bits = digits.equals(0).select(digits, (first > bias).select(infinity, bits))
    bits = is_infinite.select(infinity, bits) | one_if(negative) << type.width - 1
    bits = is_nan.select(infinity | 1 << point - 1, bits)
    return bits.cast("trunci", f"i{type.width}").cast("bitcast", type)


def with_sign(magnitude: Expr, sign: Expr) -> Expr:
    bits = magnitude_of(magnitude) | bits_of(sign) & -(1 << sign.width - 1)
    return bits.cast("trunci", f"i{sign.width}").cast("bitcast", sign.element)
