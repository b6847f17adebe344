"""Integers of the emitted code: an `int` if it is known now, and else an expression of C++."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TypeAlias


class Binding(IntEnum):
    """How tightly an expression holds together."""

    LOOSE = 0
    SUM = 1
    PRODUCT = 2
    ATOM = 3


@dataclass(frozen=True)
class Number:
    """Its arithmetic is exact, as long as 64 bits hold the result."""

    text: str
    low: int = -(2**63)
    high: int = 2**63 - 1
    factor: int = 1
    """It is a multiple of this."""
    is_wide: bool = True
    """Whether C++ gives it 64 bits."""
    binding: Binding = Binding.ATOM

    def __str__(self) -> str:
        return self.text

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()

    def __add__(self, other: Index) -> Index:
        if other == 0:
            return self
        if isinstance(other, int) and -(2**63) < other < 0:
            return self - -other
        bounds = self.low + low(other), self.high + high(other)
        return _exact(self, "+", other, bounds, math.gcd(self.factor, factor(other)))

    def __sub__(self, other: Index) -> Index:
        if other == 0:
            return self
        bounds = self.low - high(other), self.high - low(other)
        return _exact(self, "-", other, bounds, math.gcd(self.factor, factor(other)))

    def __rsub__(self, other: int) -> Index:
        bounds = other - self.high, other - self.low
        return _exact(other, "-", self, bounds, math.gcd(self.factor, other))

    def __mul__(self, other: Index) -> Index:
        if other in (0, 1):
            return self if other else 0
        corners = [a * b for a in (self.low, self.high) for b in (low(other), high(other))]
        return _exact(self, "*", other, (min(corners), max(corners)), self.factor * factor(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, other: int) -> Index:
        """Of a multiple of `other`, or of a number that is not negative."""
        if other == 1:
            return self
        multiple = self.factor // other if self.factor % other == 0 else 1
        return _exact(self, "/", other, (self.low // other, self.high // other), multiple)

    def __mod__(self, other: int) -> Index:
        """By a power of two."""
        if self.factor % other == 0:
            return 0
        return replace(infix(self, "&", other - 1), low=0, high=other - 1)


Index: TypeAlias = int | Number


def low(number: Index) -> int:
    return number if isinstance(number, int) else number.low


def high(number: Index) -> int:
    return number if isinstance(number, int) else number.high


def factor(number: Index) -> int:
    return abs(number) if isinstance(number, int) else number.factor


def limits(bits: int) -> tuple[int, int]:
    """Of a signed integer. One bit is a bool."""
    return (0, 1) if bits == 1 else (-(1 << bits - 1), (1 << bits - 1) - 1)


def fits(number: Index, bits: int) -> bool:
    least, most = limits(bits)
    return least <= low(number) and high(number) <= most


def is_wide(number: Index) -> bool:
    return not fits(number, 32) if isinstance(number, int) else number.is_wide


def spell(number: Index, binding: Binding = Binding.LOOSE) -> str:
    """The text, in parentheses unless it holds together at least that tightly."""
    if isinstance(number, int):
        return "INT64_MIN" if number == -(2**63) else str(number)
    return number.text if number.binding >= binding else f"({number.text})"


def any_of(text: str, bits: int) -> Number:
    """An atom that may have any value of its type."""
    return Number(text, *limits(bits), is_wide=bits > 32)


def within(number: Index, least: int, most: int) -> Index:
    """The same number, known to be in that range."""
    if isinstance(number, int) or number.low > most or number.high < least:
        return number
    return replace(number, low=max(number.low, least), high=min(number.high, most))


def widened(number: Index) -> Number:
    if isinstance(number, Number) and number.is_wide:
        return number
    return Number(f"int64_t({spell(number)})", low(number), high(number), factor(number) or 1)


def infix(left: Index, operator: str, right: Index) -> Number:
    """An operator that binds less tightly than arithmetic, and of whose result nothing is known."""
    text = f"{spell(left, Binding.PRODUCT)} {operator} {spell(right, Binding.PRODUCT)}"
    return Number(text, is_wide=is_wide(left) or is_wide(right), binding=Binding.LOOSE)


def truth(left: Index, operator: str, right: Index) -> Number:
    text = f"{spell(left, Binding.SUM)} {operator} {spell(right, Binding.SUM)}"
    return Number(text, 0, 1, is_wide=False, binding=Binding.LOOSE)


def less(left: Index, right: Index) -> Index:
    if high(left) < low(right) or low(left) >= high(right):
        return int(high(left) < low(right))
    return truth(left, "<", right)


def both(left: Index, right: Index) -> Index:
    if isinstance(left, int):
        return right if left else 0
    return (left if right else 0) if isinstance(right, int) else truth(left, "&&", right)


def is_multiple(number: Index, unit: int) -> Index:
    rest = number % unit
    return int(rest == 0) if isinstance(rest, int) else truth(rest, "==", 0)


def choose(condition: Index, yes: Index, no: Index) -> Index:
    if isinstance(condition, int) or yes == no:
        return yes if condition else no
    return Number(
        "{} ? {} : {}".format(*(spell(part, Binding.SUM) for part in (condition, yes, no))),
        min(low(yes), low(no)),
        max(high(yes), high(no)),
        math.gcd(factor(yes), factor(no)),
        is_wide(yes) or is_wide(no),
        Binding.LOOSE,
    )


def minimum(left: Index, right: Index) -> Index:
    if left == right or high(left) <= low(right) or high(right) <= low(left):
        return left if high(left) <= low(right) else right
    bounds = min(low(left), low(right)), min(high(left), high(right))
    text = f"minOf({spell(left)}, {spell(right)})"
    return Number(text, *bounds, math.gcd(factor(left), factor(right)))


def maximum(left: Index, right: Index) -> Index:
    if left == right or high(left) <= low(right) or high(right) <= low(left):
        return right if high(left) <= low(right) else left
    bounds = max(low(left), low(right)), max(high(left), high(right))
    text = f"maxOf({spell(left)}, {spell(right)})"
    return Number(text, *bounds, math.gcd(factor(left), factor(right)))


def ceil_div(number: Index, unit: int) -> Index:
    return number // unit if factor(number) % unit == 0 else (number + (unit - 1)) // unit


def round_up(number: Index, unit: int) -> Index:
    return number if factor(number) % unit == 0 else ceil_div(number, unit) * unit


def dot(left: Sequence[Index], right: Sequence[Index]) -> Index:
    total: Index = 0
    for a, b in zip(left, right, strict=True):
        total += a * b
    return total


def product(numbers: Sequence[Index]) -> Index:
    total: Index = 1
    for number in numbers:
        total *= number
    return total


def _exact(
    left: Index, operator: str, right: Index, bounds: tuple[int, int], multiple: int
) -> Number:
    binding = Binding.SUM if operator in "+-" else Binding.PRODUCT
    result = Number("", *bounds, multiple or 1, is_wide(left) or is_wide(right), binding)
    if not (result.is_wide or fits(result, 32)):
        left, result = widened(left), replace(result, is_wide=True)
    text = f"{spell(left, binding)} {operator} {spell(right, Binding(binding + 1))}"
    return replace(result, text=text)
