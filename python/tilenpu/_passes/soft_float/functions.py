"""The elementary functions of wide numbers, from their power series.

No branch and no loop's length depends on the argument, which may be a tile's uninitialised padding.
"""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Context
from fractions import Fraction

from tilenpu._ir.arith import Expr
from tilenpu._ir.control import carrying_loop
from tilenpu._passes.soft_float.formats import one_if
from tilenpu._passes.soft_float.wide import DOUBLE, FAR, SINGLE, Wide, series
from tilenpu_dialects.mlir import ir


def _pi(bits: int) -> Fraction:
    """By Machin's formula."""

    def arccot(n: int) -> int:
        terms: list[int] = [(1 << bits) // (n**odd * odd) for odd in range(1, bits // 2, 2)]
        return sum(terms[::2]) - sum(terms[1::2])

    return Fraction(16 * arccot(5) - 4 * arccot(239), 1 << bits)


_PI = _pi(1280)  # enough to reduce the largest f64
_ROOT_OF_PI = Fraction(math.isqrt(int(_PI * 4**80)), 2**80)
_LN2, LN10 = (Fraction(Context(prec=40).ln(n)) for n in (2, 10))


def exp(x: Wide) -> Wide:
    x = x.limited(12)
    whole = x.fixed(16) * round(2**30 / _LN2) + (1 << 45) >> 46
    high, low = divmod(round(_LN2 * 2 ** (x.point + 30)), 2**30)
    rest = x.fixed() - whole * high - (whole * low >> 30)
    return series(rest, x.point, 0.35, lambda n: Fraction(1, math.factorial(n))).scaled(whole)


def exp2(x: Wide) -> Wide:
    x = x.limited(14)  # beyond the limit of `exp`, so that it prevails in `power`
    whole = x.fixed(1) + 1 >> 1
    rest = x.fixed() - (whole << x.point)
    return series(rest, x.point, 0.5, lambda n: _LN2**n / math.factorial(n)).scaled(whole)


def expm1(x: Wide) -> Wide:
    near = x * series(x.fixed(), x.point, 0.5, lambda n: Fraction(1, math.factorial(n + 1)))
    return near.where(x.exponent < -1, exp(x) - 1)


def _split_log(x: Wide, less_one: Wide | None = None) -> tuple[Wide, Wide]:
    """The nearest power of two, and the natural logarithm of what is left."""
    is_high = one_if(x.digits > int(math.sqrt(2) * 2**x.point))
    twos, rest = x.exponent + is_high, replace(abs(x), exponent=0 - is_high)
    above = rest - 1 if less_one is None else less_one.where(twos.equals(0), rest - 1)
    ratio = above / (rest + 1)
    log = ratio * series((ratio * ratio).fixed(), x.point, 0.03, lambda n: Fraction(2, 2 * n + 1))
    is_far = one_if(x.is_zero() | x.is_infinite())
    return Wide.of_integer(twos, x.point, is_far * FAR), log


def log(x: Wide, less_one: Wide | None = None) -> Wide:
    twos, rest = _split_log(x, less_one)
    return twos * _LN2 + rest


def log2(x: Wide) -> Wide:
    twos, rest = _split_log(x)
    return twos + rest * (1 / _LN2)


def log1p(x: Wide) -> Wide:
    return log(x + 1, x)


def is_whole(x: Wide) -> Expr:
    return x.is_zero() | (x.exponent >= 0) & (x.fixed() & (1 << x.point) - 1).equals(0)


def power(x: Wide, y: Wide) -> Wide:
    """A negative base needs a whole exponent, unless it is zero or infinite."""
    twos, rest = _split_log(abs(x))
    y = y.limited(80)  # so that a product with zero is zero
    size = (exp2(y * twos) * exp(y * rest)).where(~(y.is_zero() | (abs(x) - 1).is_zero()), 1)
    is_odd = is_whole(y) & ~y.is_zero() & (y.fixed() >> y.point & 1).differs(0)
    return size.negated_if(x.is_negative() & is_odd)


def cbrt(x: Wide) -> Wide:
    third = x.exponent / 3
    return exp(log(x.scaled(third * -3)) * Fraction(1, 3)).scaled(third)


def _quarter_turns(x: Wide) -> tuple[Expr, Wide]:
    """The nearest multiple of pi / 2, modulo 4, and what is left. This is Payne and Hanek's way."""
    largest = 127 if x.point == SINGLE else 1023
    # Of x * 2 / pi, only 2 bits before the point and 190 behind it count: three words of a table.
    start = x.exponent.maximum(-1).minimum(largest) + 1
    count = (largest + 1) // 64 + 4
    table = int(2 / _PI * 2 ** (64 * count - 3 - x.point))
    words = [(table >> 64 * n) + 2**63 & 2**64 - 1 for n in reversed(range(count))]
    window = [start.like(word - 2**63) for word in words[:4]]
    for first in range(1, count - 3):
        is_reached = start >= 64 * first
        window = [
            is_reached.select(start.like(word - 2**63), earlier)
            for word, earlier in zip(words[first : first + 4], window, strict=True)
        ]
    shift = start & 63
    top, middle, bottom = (
        window[n] << shift | window[n + 1].apply("arith.shrui", 1).apply("arith.shrui", 63 - shift)
        for n in range(3)
    )
    digits = abs(x).digits
    partial = digits * middle
    low = partial + digits.multiply_high(bottom)
    high = digits * top + digits.multiply_high(middle) + one_if(low.compare("ult", partial))
    turns = high + (1 << 61) >> 62
    rest = Wide.of_integer(high - (turns << 62), x.point, -62)
    rest += Wide.of_integer(low.apply("arith.shrui", 2), x.point, -124)
    is_small = x.exponent < -1
    return is_small.select(turns.like(0), turns), abs(x).where(is_small, rest * (_PI / 2))


def _sine_and_cosine(x: Wide) -> tuple[Wide, Wide]:
    turns, angle = _quarter_turns(x)
    square = (angle * angle).fixed()

    def alternating(first: int) -> Wide:
        return series(
            square, x.point, 0.62, lambda n: Fraction((-1) ** n, math.factorial(2 * n + first))
        )

    sine, cosine, is_even = angle * alternating(1), alternating(0), (turns & 1).equals(0)
    return (
        sine.where(is_even, cosine).negated_if((turns & 2).differs(0) ^ x.is_negative()),
        cosine.where(is_even, sine).negated_if((turns + 1 & 2).differs(0)),
    )


def sin(x: Wide) -> Wide:
    return _sine_and_cosine(x)[0]


def cos(x: Wide) -> Wide:
    return _sine_and_cosine(x)[1]


def tan(x: Wide) -> Wide:
    sine, cosine = _sine_and_cosine(x)
    return sine / cosine


def atan2(y: Wide, x: Wide) -> Wide:
    rise, run = abs(y).scaled(one_if(y.is_zero()) * -FAR), abs(x)  # so that 0 / 0 is 0
    is_steep = run < rise
    low, high = run.where(is_steep, rise), rise.where(is_steep, run)
    is_far = high * math.tan(math.pi / 8) < low
    ratio = (low - high).where(is_far, low) / (low + high).where(is_far, high)
    square = (ratio * ratio).fixed()
    angle = ratio * series(square, x.point, 0.172, lambda n: Fraction((-1) ** n, 2 * n + 1))
    angle = (angle + _PI / 4).where(is_far, angle)
    angle = (_PI / 2 - angle).where(is_steep, angle)
    return (_PI - angle).where(x.is_negative(), angle).negated_if(y.is_negative())


def other_side(x: Wide) -> Wide:
    """Of a right triangle whose longest is 1."""
    return ((1 - x) * (x + 1)).root()


def sinh(x: Wide) -> Wide:
    grown = expm1(x)
    return (grown + grown / (grown + 1)).scaled(-1)


def cosh(x: Wide) -> Wide:
    grown = exp(x)
    return (grown + 1 / grown).scaled(-1)


def tanh(x: Wide) -> Wide:
    grown = expm1(x.scaled(1))
    return grown / (grown + 2)


def asinh(x: Wide) -> Wide:
    square = x * x
    return log1p(x + square / ((square + 1).root() + 1))


def acosh(x: Wide) -> Wide:
    above = x - 1
    return log1p(above + (above * (x + 1)).root())


def atanh(x: Wide) -> Wide:
    return log1p(x.scaled(1) / (1 - x)).scaled(-1)


def _erf_below_two(x: Wide) -> Wide:
    def coefficient(n: int) -> Fraction:
        return Fraction(2 * (-4) ** n, math.factorial(n) * (2 * n + 1)) / _ROOT_OF_PI

    return x * series((x * x).scaled(-2).fixed(), x.point, 1, coefficient)


def _erfc_from_two(x: Wide) -> Wide:
    """By Laplace's continued fraction."""
    depth = 64 if x.point == DOUBLE else 18

    def step(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        half = Wide.of_integer(depth - Expr(index).cast("index_cast", "i64"), x.point, -1)
        below = x + half / Wide(Expr(carried[0]), Expr(carried[1]), x.point)
        return [below.digits.value, below.exponent.value]

    digits, exponent = carrying_loop(0, depth, [x.digits.value, x.exponent.value], step)
    return exp(-(x * x)) / (Wide(Expr(digits), Expr(exponent), x.point) * _ROOT_OF_PI)


def erf(x: Wide) -> Wide:
    return _erf_below_two(x).where(x.exponent < 1, 1 - _erfc_from_two(x))


def erfc(x: Wide) -> Wide:
    tail = _erfc_from_two(abs(x))
    return (1 - _erf_below_two(x)).where(x.exponent < 1, (2 - tail).where(x.is_negative(), tail))


def fma(a: Wide, b: Wide, c: Wide) -> Wide:
    """The products of halves are exact, and so is each sum that cancels."""

    def halves(x: Wide) -> tuple[Wide, Wide]:
        high = replace(x, digits=x.digits & -(1 << x.point - 26))
        return high, x - high

    others = halves(b)
    for half in halves(a):
        for other in others:
            c += half * other
    return abs(c).where(c.is_zero(), c)
