"""Numbers with a few more digits than a float, and an exponent that never overflows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count, takewhile
from typing import TypeAlias

from tilenpu._ir.arith import Expr
from tilenpu._passes.soft_float.formats import Parts, clamped, pack, unpack
from tilenpu_dialects.mlir import ir

SINGLE, DOUBLE = 30, 60
"""The digits after the point, for results of f32 and of f64."""
FAR = 1 << 20
"""Zero is 2**-FAR and infinity 2**FAR, so that most formulas need no case for either."""

Number: TypeAlias = Fraction | float


@dataclass(frozen=True)
class Wide:
    """`digits * 2**(exponent - point)`, where the signed digits stand for 1 to 2. Ops truncate."""

    digits: Expr
    exponent: Expr
    point: int

    @staticmethod
    def of_integer(integer: Expr, point: int, exponent: Expr | int = 0) -> Wide:
        """`integer * 2**exponent`."""
        zeros, is_zero = integer.apply("math.absi").apply("math.ctlz"), integer.equals(0)
        digits = integer << zeros - 1 >> 62 - point
        first = (exponent + 63) - zeros
        one, far = integer.like(1 << point), integer.like(-FAR)
        return Wide(is_zero.select(one, digits), is_zero.select(far, first), point)

    @staticmethod
    def of_float(x: Expr, point: int) -> Wide:
        """NaN becomes any number."""
        parts = unpack(x)
        exponent = parts.is_infinite.select(parts.exponent.like(FAR), parts.exponent)
        return Wide.of_integer(parts.digits, point, exponent).negated_if(parts.negative)

    def rounded(self, type: ir.Type, is_nan: Expr) -> Expr:
        digits, exponent = abs(self).digits, self.exponent - self.point
        return pack(Parts(self.is_negative(), digits, exponent, is_nan.like(0), is_nan), type)

    def like(self, number: Wide | Number) -> Wide:
        if isinstance(number, Wide):
            return number
        exponent = math.frexp(number)[1] - 1
        digits = round(Fraction(number) * Fraction(2) ** (self.point - exponent))
        return Wide(self.digits.like(digits), self.digits.like(exponent), self.point)

    def fixed(self, point: int | None = None) -> Expr:
        """The low 64 bits of this times 2**point, rounded down."""
        shift = self.exponent if point is None else self.exponent + (point - self.point)
        return self.digits << clamped(shift) >> clamped(0 - shift)

    def scaled(self, power: Expr | int) -> Wide:
        """Times 2**power."""
        return replace(self, exponent=self.exponent + power)

    def limited(self, exponent: int) -> Wide:
        return replace(self, exponent=self.exponent.minimum(exponent))

    def is_negative(self) -> Expr:
        return self.digits < 0

    def is_zero(self) -> Expr:
        return self.exponent < -FAR // 16

    def is_infinite(self) -> Expr:
        return self.exponent > FAR // 16

    def negated_if(self, condition: Expr) -> Wide:
        return replace(self, digits=condition.select(0 - self.digits, self.digits))

    def where(self, condition: Expr, otherwise: Wide | Number) -> Wide:
        other = self.like(otherwise)
        digits = condition.select(self.digits, other.digits)
        return Wide(digits, condition.select(self.exponent, other.exponent), self.point)

    def __abs__(self) -> Wide:
        return replace(self, digits=self.digits.apply("math.absi"))

    def __neg__(self) -> Wide:
        return replace(self, digits=0 - self.digits)

    def __add__(self, number: Wide | Number) -> Wide:
        other = self.like(number)
        exponent = self.exponent.maximum(other.exponent)
        a, b = (x.digits >> (exponent - x.exponent).minimum(63) for x in (self, other))
        return Wide.of_integer(a + b, self.point, exponent - self.point)

    def __sub__(self, number: Wide | Number) -> Wide:
        return self + -number

    def __mul__(self, number: Wide | Number) -> Wide:
        other = self.like(number)
        digits = _product(self.digits, other.digits, self.point)
        return Wide.of_integer(digits, self.point, self.exponent + other.exponent - self.point)

    def __truediv__(self, number: Wide | Number) -> Wide:
        other = self.like(number)
        digits = _quotient(self.digits, other.digits, self.point)
        return Wide.of_integer(digits, self.point, self.exponent - other.exponent - self.point)

    def __rsub__(self, number: Number) -> Wide:
        return -self + number

    def __rtruediv__(self, number: Number) -> Wide:
        return self.like(number) / self

    def __lt__(self, other: Wide) -> Expr:
        return (self - other).is_negative()

    def root(self) -> Wide:
        """Of the magnitude, by Newton's steps from the scalar unit's root in f32."""
        square = replace(abs(self), exponent=self.exponent & 1)
        rough = square.fixed(28).cast("trunci", "i32").cast("sitofp", "f32").apply("math.sqrt")
        whole = (rough * 2**14).cast("fptosi", "i32").cast("extsi", "i64")
        root = Wide.of_integer(whole, self.point, -28)
        for _ in range(self.point // SINGLE):
            root = (root + square / root).scaled(-1)
        return root.scaled(self.exponent >> 1)


def series(x: Expr, point: int, largest: float, coefficient: Callable[[int], Number]) -> Wide:
    """A power series in fixed point, with the terms that count for `x` up to `largest`."""
    terms = takewhile(lambda n: math.fabs(coefficient(n)) * largest**n > 2**-point, count())
    *lower, highest = (round(Fraction(coefficient(n)) * 2**point) for n in terms)
    total = x.like(highest)
    for each in reversed(lower):
        total = _product(total, x, point) + each
    return Wide.of_integer(total, point, -point)


def _product(a: Expr, b: Expr, point: int) -> Expr:
    if point == SINGLE:
        return a * b >> SINGLE
    (a_high, a_low), (b_high, b_low) = ((x >> SINGLE, x & (1 << SINGLE) - 1) for x in (a, b))
    return a_high * b_high + (a_high * b_low + a_low * b_high >> SINGLE)


def _quotient(a: Expr, b: Expr, point: int) -> Expr:
    if point == SINGLE:
        return (a << SINGLE) / b
    high = b >> SINGLE
    first = a / high
    # Both terms of the remainder wrap, but their difference fits.
    return (first << SINGLE) + ((a << SINGLE) - first * b) / high
