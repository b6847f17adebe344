"""Integers as polynomials, with floor division, ranges and divisibility.

The arithmetic is exact. `integers.py` reads such expressions from the IR, and minds overflow.

Division by a number keeps what it learns. With `id` below 128, `(step * 128 + id) // 64` is
`step * 2 + id // 64`, and 64 times that plus the remainder is the first sum again.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from tilenpu._ir import arith
from tilenpu._ir.arith import Index, index_expr


class Range(NamedTuple):
    """Both ends are included, and may be infinite."""

    low: float = -math.inf
    high: float = math.inf

    @staticmethod
    def signed(bits: int) -> Range:
        return Range(-(1 << bits - 1), (1 << bits - 1) - 1)

    def within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high

    def plus(self, other: Range) -> Range:
        return Range(self.low + other.low, self.high + other.high)

    def times(self, other: Range) -> Range:
        corners = [a * b if a and b else 0 for a in self for b in other]
        return Range(min(corners), max(corners))

    def divided(self, divisor: int) -> Range:
        return Range(*(end if abs(end) == math.inf else end // divisor for end in self))


class Atom:
    """An integer that is not taken apart. Unless a subclass says so, it equals only itself."""

    @property
    def range(self) -> Range:
        return Range()

    @property
    def factor(self) -> int:
        """A number that is known to divide it."""
        return 1

    @property
    def parts(self) -> tuple[Symbolic, ...]:
        """The expressions that it is computed from."""
        return ()

    def build(self) -> Index:
        raise TypeError(f"{self} has no value in the IR")


Monomial: TypeAlias = tuple[Any, ...]
"""A product of atoms. The empty one is 1."""


class _Product(tuple[Any, ...]):
    """A monomial of several atoms, which keeps their order but does not compare it."""

    def __hash__(self) -> int:
        return sum(map(hash, self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and Counter(self) == Counter(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Symbolic:
    """A sum of monomials, each times a number. Two that compare equal have the same value."""

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        self.terms: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            self._add(monomial if len(monomial) < 2 else _Product(monomial), coefficient)

    @classmethod
    def of(cls, value: Symbolic | Atom | int) -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, Symbolic):
            return cls(value.terms.items())
        return cls([((), value) if isinstance(value, int) else ((value,), 1)])

    def _add(self, monomial: Monomial, coefficient: int) -> None:
        if not (coefficient := coefficient + self.terms.pop(monomial, 0)):
            return
        if len(monomial) == 1 and isinstance(new := monomial[0], _Digits):
            for other, scale in self.terms.items():
                if len(other) == 1 and (joined := _join((new, coefficient), (other[0], scale))):
                    del self.terms[other]
                    for term in joined.terms.items():
                        self._add(*term)
                    return
        self.terms[monomial] = coefficient

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.number == other
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()) if self.number is None else self.number)

    def __repr__(self) -> str:
        spelled = (
            " * ".join(map(str, monomial if n == 1 and monomial else (n, *monomial)))
            for monomial, n in self.terms.items()
        )
        return " + ".join(spelled) or "0"

    def __add__(self, other: Symbolic | int) -> Self:
        return type(self)((*self.terms.items(), *self.of(other).terms.items()))

    def __sub__(self, other: Symbolic | int) -> Self:
        return self + other * -1

    def __rsub__(self, other: int) -> Self:
        return self * -1 + other

    def __mul__(self, other: Symbolic | int) -> Self:
        theirs = [((), other)] if isinstance(other, int) else other.terms.items()
        return type(self)(((*a, *b), m * n) for a, m in self.terms.items() for b, n in theirs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Self:
        return self * -1

    def __floordiv__(self, divisor: Symbolic | int) -> Symbolic:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: Symbolic | int) -> Symbolic:
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: Symbolic | int) -> tuple[Symbolic, Symbolic]:
        """Rounds down, as Python does. The divisor must be positive."""
        by = Symbolic.of(divisor)
        if by.range.high < 1:
            raise ValueError(f"a divisor must be positive, but is {by}")
        return _by_expression(self, by) if by.number is None else _by_number(self, by.number)

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def number(self) -> int | None:
        """The value, if it is known."""
        return None if any(self.terms) else self.constant

    @property
    def atoms(self) -> list[Any]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    def leaves(self) -> Iterator[Any]:
        """The atoms, with each quotient or remainder replaced by those of its operands."""
        for atom in self.atoms:
            yield from [leaf for part in atom.parts for leaf in part.leaves()] or [atom]

    def radices(self) -> Iterator[int]:
        """The place values at which its divisions by numbers cut their dividends."""
        for atom in self.atoms:
            if isinstance(atom, _Digits):
                yield from (atom.divisor, atom.divisor * (atom.modulus or 1))

    @functools.cached_property
    def range(self) -> Range:
        total = Range(0, 0)
        for monomial, n in self.terms.items():
            ranges = (atom.range for atom in monomial)
            total = total.plus(functools.reduce(Range.times, ranges, Range(n, n)))
        return total

    def fits(self, bits: int) -> bool:
        """Whether it is known to be a signed integer of this width."""
        return self.range.within(Range.signed(bits))

    @property
    def factor(self) -> int:
        """A number that is known to divide it. That of zero is 0, which any number divides."""
        terms = self.terms.items()
        return math.gcd(*(n * math.prod(atom.factor for atom in atoms) for atoms, n in terms))

    def where(self, is_kept: Callable[[Monomial], bool]) -> Self:
        """The sum of some of the terms."""
        return type(self)(term for term in self.terms.items() if is_kept(term[0]))

    def coefficient(self, atom: Any) -> Self | None:
        """How much it grows when the atom grows by one. None if that depends on the atom."""
        nested = (part for each in self.atoms for part in each.parts)
        if any(atom in part.leaves() for part in nested):
            return None
        terms = [(atoms, n) for atoms, n in self.terms.items() if atom in atoms]
        if any(atoms.count(atom) > 1 for atoms, _ in terms):
            return None
        return type(self)((tuple(a for a in atoms if a != atom), n) for atoms, n in terms)

    def substitute(self, values: Mapping[Any, Symbolic]) -> Symbolic:
        """With some atoms replaced, also within quotients and remainders."""

        def replaced(atom: Any) -> Symbolic:
            if isinstance(atom, _Digits | _Division):
                return atom.on(*(part.substitute(values) for part in atom.parts))
            return values.get(atom, Symbolic.of(atom))

        products = (
            math.prod(map(replaced, atoms), start=Symbolic.of(n)) for atoms, n in self.terms.items()
        )
        return sum(products, Symbolic())

    def build(self, index_of: Callable[[Any], Index] = lambda atom: atom.build()) -> Index:
        """Builds its value as an index, which is a Python integer if it is known."""
        total: Index = self.constant
        for monomial, coefficient in self.terms.items():
            if monomial:
                product = functools.reduce(arith.mul, map(index_of, monomial))
                total = arith.add(arith.mul(product, coefficient), total)
        return total


@dataclass(frozen=True)
class _Digits(Atom):
    """`base // divisor % modulus`, for numbers. The leading digits need no modulus."""

    base: Symbolic
    divisor: int
    modulus: int | None

    @property
    def range(self) -> Range:
        return Range(0, self.modulus - 1) if self.modulus else self.base.range.divided(self.divisor)

    @property
    def factor(self) -> int:
        whole, left = divmod(self.base.factor, self.divisor)
        return 1 if left else math.gcd(whole, self.modulus or 0)

    @property
    def parts(self) -> tuple[Symbolic, ...]:
        return (self.base,)

    def on(self, base: Symbolic) -> Symbolic:
        return base // self.divisor % self.modulus if self.modulus else base // self.divisor

    def build(self) -> Index:
        value, is_natural = index_expr(self.base.build()), self.base.range.low >= 0
        if self.divisor > 1:
            value = value.apply("arith.divui" if is_natural else "arith.floordivsi", self.divisor)
        if self.modulus and is_natural:
            value = value.apply("arith.remui", self.modulus)
        elif self.modulus:
            value -= value.apply("arith.floordivsi", self.modulus) * self.modulus
        return value.value

    def __str__(self) -> str:
        quotient = f" // {self.divisor}" if self.divisor > 1 else ""
        return f"(({self.base}){quotient}{f' % {self.modulus}' if self.modulus else ''})"


def _digits(base: Symbolic, divisor: int, modulus: int | None) -> Symbolic:
    quotients = base.range.divided(divisor)
    if modulus and quotients.within(Range(0, modulus - 1)):
        modulus = None
    if modulus and base.factor % (divisor * modulus) == 0:
        return Symbolic()
    if divisor == 1 and modulus is None:
        return base
    digits = _Digits(base, divisor, modulus)
    low, high = digits.range
    return Symbolic.of(int(low) if low == high else digits)


def _join(*terms: tuple[Any, int]) -> Symbolic | None:
    """Two terms as one, if they are neighbouring digits of one number with the right weights."""
    if not all(isinstance(atom, _Digits) for atom, _ in terms):
        return None
    (low, scale), (high, high_scale) = sorted(terms, key=lambda term: term[0].divisor)
    if not low.modulus or high.divisor != low.divisor * low.modulus or low.base != high.base:
        return None
    modulus = high.modulus and high.modulus * low.modulus
    return (
        _digits(low.base, low.divisor, modulus) * scale
        if high_scale == scale * low.modulus
        else None
    )


def _by_number(dividend: Symbolic, divisor: int) -> tuple[Symbolic, Symbolic]:
    whole, left = Symbolic(), Symbolic.of(dividend.constant)
    for monomial, n in dividend.terms.items():
        if not monomial:
            continue
        if n % divisor == 0:
            whole += Symbolic([(monomial, n // divisor)])
        elif divisor % n == 0 and (halves := _cut(monomial, divisor // abs(n))):
            whole, left = whole + halves[0] * (n // abs(n)), left + halves[1] * n
        else:
            left += Symbolic([(monomial, n)])
    least, most = left.range.divided(divisor)
    if least == most:
        return whole + int(least), left - int(least) * divisor
    return _digits(dividend, divisor, None), _digits(dividend, 1, divisor)


def _cut(monomial: Monomial, radix: int) -> tuple[Symbolic, Symbolic] | None:
    """The quotient and remainder of a lone atom, as digits of what it is made from."""
    if len(monomial) > 1:
        return None
    [atom] = monomial
    digits = atom if isinstance(atom, _Digits) else _Digits(Symbolic.of(atom), 1, None)
    if atom.range.within(Range(0, radix - 1)) or (digits.modulus or 0) % radix:
        return None
    high = _digits(digits.base, digits.divisor * radix, digits.modulus and digits.modulus // radix)
    return high, _digits(digits.base, digits.divisor, radix)


@dataclass(frozen=True)
class _Division(Atom):
    """A quotient or a remainder whose divisor is only known at run time."""

    dividend: Symbolic
    divisor: Symbolic
    is_remainder: bool

    @property
    def range(self) -> Range:
        (low, high), (least, most) = self.dividend.range, self.divisor.range
        if self.is_remainder:
            return Range(0, min(most - 1, high if low >= 0 else math.inf))
        return Range(min(low, 0), max(high, 0)).divided(int(max(least, 1)))

    @property
    def parts(self) -> tuple[Symbolic, ...]:
        return self.dividend, self.divisor

    def on(self, dividend: Symbolic, divisor: Symbolic) -> Symbolic:
        return divmod(dividend, divisor)[self.is_remainder]

    def build(self) -> Index:
        dividend, divisor = (index_expr(part.build()) for part in self.parts)
        quotient = dividend.apply("arith.floordivsi", divisor)
        return (dividend - quotient * divisor if self.is_remainder else quotient).value

    def __str__(self) -> str:
        return f"(({self.dividend}) {'%' if self.is_remainder else '//'} ({self.divisor}))"


def _by_expression(dividend: Symbolic, divisor: Symbolic) -> tuple[Symbolic, Symbolic]:
    whole = Symbolic()
    if len(divisor.terms) == 1:
        [(atoms, scale)] = divisor.terms.items()
        whole = Symbolic(
            (tuple((Counter(monomial) - Counter(atoms)).elements()), n // scale)
            for monomial, n in dividend.terms.items()
            if n % scale == 0 and Counter(atoms) <= Counter(monomial)
        )
    left = dividend - whole * divisor
    if left.range.within(Range(0, max(divisor.range.low, 1) - 1)):
        return whole, left
    quotient, remainder = (Symbolic.of(_Division(left, divisor, kind)) for kind in (False, True))
    return whole + quotient, remainder


def exact_quotient(dividend: Symbolic, divisor: Symbolic | None) -> Symbolic | None:
    """If the divisor is one term, and divides each of the dividend's."""
    if divisor is None or len(divisor.terms) != 1:
        return None
    [(atoms, scale)] = divisor.terms.items()
    quotient = Symbolic(
        (tuple((Counter(monomial) - Counter(atoms)).elements()), n // scale)
        for monomial, n in dividend.terms.items()
    )
    return quotient if quotient * divisor == dividend else None
