"""Indices as sums of digits, so that reshaping one needs no division where sizes divide.

A thread's element `step * 128 + id` of an 8x64 tile is in row `step * 2 + id / 64` and column
`id % 64`. Flattening those gives the first sum again, which shows that the element is its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._ir.arith import Index, add, index_expr, mul
from tilenpu._ir.shapes import dense_strides
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True, eq=False)
class _Variable:
    value: ir.Value
    extent: int

    def build(self) -> Index:
        return self.value


class _Digit(NamedTuple):
    """`base / divisor % extent`."""

    base: _Variable | Linear
    divisor: int
    extent: int

    @property
    def is_leading(self) -> bool:
        return self.divisor * self.extent >= self.base.extent

    def build(self) -> Index:
        value = index_expr(self.base.build())
        if self.divisor > 1:
            value = value.apply("arith.divui", self.divisor)
        return (value if self.is_leading else value.apply("arith.remui", self.extent)).value


_Terms = Iterable[tuple[_Digit, int]]


class Linear:
    """A constant plus multiples of digits. Two that are equal have the same value."""

    def __init__(self, constant: int = 0, terms: _Terms = ()) -> None:
        self._constant = constant
        self._terms: dict[_Digit, int] = {}
        for digit, factor in terms:
            self._add(digit, factor)
        self._key = self._constant, frozenset(self._terms.items())

    @classmethod
    def of(cls, index: Index, extent: int) -> Linear:
        """An index that lies from 0 up to `extent`."""
        if isinstance(index, int):
            return cls(index)
        return cls(0, [(_Digit(_Variable(index, extent), 1, extent), 1)])

    def _add(self, digit: _Digit, factor: int) -> None:
        base, divisor, extent = digit
        if extent == 1:
            return
        if isinstance(base, Linear) and divisor == 1 and digit.is_leading:
            self._constant += base._constant * factor
            for inner, inner_factor in base._terms.items():
                self._add(inner, inner_factor * factor)
            return
        if not (factor := factor + self._terms.pop(digit, 0)):
            return
        for term in self._terms.items():
            (low, scale), (high, high_scale) = sorted(
                (term, (digit, factor)), key=lambda each: each[0].divisor
            )
            follows = low.base == high.base and high.divisor == low.divisor * low.extent
            if follows and high_scale == scale * low.extent:
                del self._terms[term[0]]
                self._add(_digit(base, low.divisor, low.extent * high.extent), scale)
                return
        self._terms[digit] = factor

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linear) and self._key == other._key

    def __add__(self, other: Linear | int) -> Linear:
        other = Linear(other) if isinstance(other, int) else other
        terms = [*self._terms.items(), *other._terms.items()]
        return Linear(self._constant + other._constant, terms)

    def __mul__(self, scale: int) -> Linear:
        terms = ((digit, factor * scale) for digit, factor in self._terms.items())
        return Linear(self._constant * scale, terms)

    def __divmod__(self, divisor: int) -> tuple[Linear, Linear]:
        """For a value that is not negative."""
        whole, left = [], []
        for digit, factor in self._terms.items():
            low, misfit = divmod(divisor, abs(factor))
            if factor % divisor == 0:
                whole.append((digit, factor // divisor))
            elif not misfit and low < digit.extent and (digit.is_leading or not digit.extent % low):
                high = _digit(digit.base, digit.divisor * low, -(-digit.extent // low))
                whole.append((high, factor // abs(factor)))
                left.append((_digit(digit.base, digit.divisor, low), factor))
            else:
                left.append((digit, factor))
        least, most = (bound // divisor for bound in _bounds(self._constant, left))
        if least == most:
            return Linear(least, whole), Linear(self._constant - least * divisor, left)
        quotient, remainder = _digit(self, divisor, self.extent), _digit(self, 1, divisor)
        return Linear(0, [(quotient, 1)]), Linear(0, [(remainder, 1)])

    @property
    def extent(self) -> int:
        """A bound that the value is below."""
        return _bounds(self._constant, self._terms.items())[1] + 1

    def build(self) -> Index:
        total: Index = self._constant
        for digit, factor in self._terms.items():
            total = add(mul(digit.build(), factor), total)
        return total


def _digit(base: _Variable | Linear, divisor: int, extent: int) -> _Digit:
    return _Digit(base, divisor, min(extent, -(-base.extent // divisor)))


def _bounds(constant: int, terms: _Terms) -> tuple[int, int]:
    reaches = [factor * (digit.extent - 1) for digit, factor in terms]
    return constant + sum(n for n in reaches if n < 0), constant + sum(n for n in reaches if n > 0)


def coordinates(flat: Linear, shape: Sequence[int]) -> list[Linear]:
    """The index along each axis, of the element at a row-major position."""
    found = [Linear()] * len(shape)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    for axis in reversed(long[1:]):
        flat, found[axis] = divmod(flat, shape[axis])
    if long:
        found[long[0]] = flat
    return found


def flatten(indices: Sequence[Linear], shape: Sequence[int]) -> Linear:
    """Undoes `coordinates`. Axes of size 1 ignore their index, so this also broadcasts."""
    axes = zip(indices, shape, dense_strides(shape), strict=True)
    return sum((index * stride for index, size, stride in axes if size > 1), Linear())
