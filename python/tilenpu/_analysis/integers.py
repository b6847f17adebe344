"""Reads the integers of the IR as symbolic expressions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping

from tilenpu._analysis.symbolic import Atom, Range, Symbolic
from tilenpu._ir import element_type, name_of, producer
from tilenpu._ir.arith import Index, known, to_index
from tilenpu._support import limits
from tilenpu_dialects.mlir import ir

# An unrolled loop makes long chains, and products of sums grow exponentially.
_DEEPEST = 64
_MOST_TERMS = 32
_DEEPEST_FACTS = 6
"""How many minima, selects and loop bounds in a row are looked through."""
_ADDRESS_BITS = 32
_POLYNOMIAL = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}
_QUOTIENTS = ("arith.divsi", "arith.divui", "arith.floordivsi")
_REMAINDERS = ("arith.remsi", "arith.remui")
_CASTS = ("arith.index_cast", "arith.extsi", "arith.trunci")


def symbolic(
    index: Index,
    *,
    wraps: bool = True,
    given: Mapping[ir.Value, Symbolic] | None = None,
    is_opaque: Callable[[ir.Value], bool] | None = None,
) -> Symbolic:
    """A signed scalar integer or index, in terms of values that arithmetic does not explain.

    An op that may overflow is such a value too, unless `wraps` is off: then arithmetic of 32 bits
    or more is taken as exact, as that of an address may be. `given` has the expressions for some
    values, and `is_opaque` chooses values not to look into.
    """
    return _Reader(wraps, given or {}, is_opaque, _DEEPEST_FACTS).read(index)


def polynomial(value: ir.Value) -> Symbolic:
    """Only sums and products are taken apart. As in an address, they are taken not to wrap."""
    kept = (*_POLYNOMIAL, "arith.shli", "arith.index_cast", "arith.extsi")
    return symbolic(value, wraps=False, is_opaque=lambda each: name_of(each.owner) not in kept)


def variable(
    value: Index, low: float = -math.inf, high: float = math.inf, multiple_of: int = 1
) -> Symbolic:
    """A value of which the caller knows more than the IR says. Each call makes a new atom."""
    if isinstance(value, int) or low == high:
        return Symbolic.of(value if isinstance(value, int) else int(low))
    return Symbolic.of(_Assumed(value, _within_type(value, Range(low, high)), multiple_of))


def index_below(value: Index, size: int) -> Symbolic:
    """An index into an axis of this size."""
    return variable(value, 0, size - 1)


class _ValueAtom(Atom):
    def __init__(self, value: ir.Value) -> None:
        self.value = value

    def build(self) -> Index:
        return to_index(self.value)

    def __repr__(self) -> str:
        return str(self.value.get_name())


class _Assumed(_ValueAtom):
    def __init__(self, value: ir.Value, range: Range, factor: int) -> None:
        super().__init__(value)
        self._range, self._factor = range, factor

    @property
    def range(self) -> Range:
        return self._range

    @property
    def factor(self) -> int:
        return self._factor


class _Unexplained(_ValueAtom):
    """It equals any other atom for its value. Its facts are found only if they are asked for."""

    def __init__(self, value: ir.Value, reader: _Reader) -> None:
        super().__init__(value)
        self._reader, self._hash = reader, hash(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Unexplained) and self.value == other.value

    @functools.cached_property
    def _facts(self) -> tuple[Range, int]:
        found, factor = self._reader.facts(self.value)
        return _within_type(self.value, found), factor

    @property
    def range(self) -> Range:
        return self._facts[0]

    @property
    def factor(self) -> int:
        return self._facts[1]


def _bits(value: ir.Value) -> int:
    return int(getattr(element_type(value), "width", 64))


def _within_type(value: ir.Value, found: Range) -> Range:
    whole = Range.signed(_bits(value))
    return Range(max(found.low, whole.low), min(found.high, whole.high))


class _Reader:
    def __init__(
        self,
        wraps: bool,
        given: Mapping[ir.Value, Symbolic],
        is_opaque: Callable[[ir.Value], bool] | None,
        depth_of_facts: int,
    ) -> None:
        self._wraps, self._given, self._is_opaque = wraps, given, is_opaque
        self._depth_of_facts = depth_of_facts
        self._read: dict[ir.Value, Symbolic] = dict(given)

    def read(self, index: Index, depth: int = _DEEPEST) -> Symbolic:
        if isinstance(index, int):
            return Symbolic.of(index)
        if index not in self._read:
            exact = self._exact(index, depth)
            is_valid = exact is not None and self._holds(index, exact)
            self._read[index] = (
                exact if exact and is_valid else Symbolic.of(_Unexplained(index, self))
            )
        return self._read[index]

    def _holds(self, value: ir.Value, exact: Symbolic) -> bool:
        if not self._wraps and _bits(value) >= _ADDRESS_BITS:
            is_assumed = name_of(value.owner) != "arith.trunci"
        else:
            flags = value.owner.attributes.get("overflowFlags")
            is_assumed = flags is not None and "nsw" in str(flags)
        return is_assumed or exact.fits(_bits(value))

    def _exact(self, value: ir.Value, depth: int) -> Symbolic | None:
        """What the op that gives the value would compute with unbounded integers."""
        if (op := producer(value)) is None:
            return None
        if (name := name_of(op)) == "arith.constant":
            number = known(value)
            return Symbolic.of(number) if isinstance(number, int) else None
        if not depth or (self._is_opaque and self._is_opaque(value)):
            return None

        def operand(position: int) -> Symbolic:
            return self.read(op.operands[position], depth - 1)

        if name in _CASTS:
            return operand(0)
        if name in _POLYNOMIAL:
            result: Symbolic = _POLYNOMIAL[name](operand(0), operand(1))
            size = sum(max(1, len(monomial)) for monomial in result.terms)
            return result if size <= _MOST_TERMS else None
        if name in ("arith.shli", "arith.shrsi"):
            shift = operand(1).number
            if shift is None or not 0 <= shift < _bits(value):
                return None
            if name == "arith.shli":
                return operand(0) * (1 << shift)
            # `x << 24 >> 24` wraps on purpose, to keep the low bits.
            inner = producer(op.operands[0])
            is_field = inner is not None and name_of(inner) == "arith.shli"
            if is_field and not operand(0).fits(_bits(value)):
                return None
            return operand(0) // (1 << shift)
        if name in (*_QUOTIENTS, *_REMAINDERS):
            dividend, divisor = operand(0), operand(1)
            rounds_down = name == "arith.floordivsi" or dividend.range.low >= 0
            if rounds_down and divisor.range.low >= 0 and divisor.range.high > 0:
                return dividend % divisor if name in _REMAINDERS else dividend // divisor
        elif name in ("arith.extui", "arith.index_castui") and operand(0).range.low >= 0:
            return operand(0)
        return None

    @functools.cached_property
    def _deeper(self) -> _Reader:
        return _Reader(self._wraps, self._given, None, self._depth_of_facts - 1)

    def facts(self, value: ir.Value) -> tuple[Range, int]:
        """The range of a value that is no polynomial of others, and a number that divides it."""
        op = producer(value) or value.owner.owner.opview
        name = name_of(op)
        if name in ("tile.program_id", "tile.num_programs", "tile.sub_block_id"):
            is_count = int(name == "tile.num_programs")
            return Range(is_count, limits.GRID_PROGRAMS - 1 + is_count), 1
        if not self._depth_of_facts:
            return Range(), 1
        read = self._deeper.read
        if name == "scf.for" and value == op.regions[0].blocks[0].arguments[0]:
            lower, upper, step = map(read, op.operands[:3])
            if "unsignedCmp" in op.attributes:  # read as signed, such an index may wrap
                return Range(), math.gcd(_powers_of_two(lower), _powers_of_two(step))
            return Range(lower.range.low, upper.range.high - 1), math.gcd(lower.factor, step.factor)
        if name in ("arith.minsi", "arith.maxsi", "arith.select"):
            a, b = map(read, op.operands[-2:])
            low, high = {"arith.minsi": (min, min), "arith.maxsi": (max, max)}.get(name, (min, max))
            found = Range(low(a.range.low, b.range.low), high(a.range.high, b.range.high))
            return found, math.gcd(a.factor, b.factor)
        if name == "arith.andi":
            a, b = map(read, op.operands)
            masks = [each.range.high for each in (a, b) if each.range.low >= 0]
            return Range(0, min(masks)) if masks else Range(), max(map(_powers_of_two, (a, b)))
        if name == "arith.extui":
            return Range(0, 2 ** _bits(op.operands[0]) - 1), 1
        if (exact := self._deeper._exact(value, _DEEPEST)) is None:
            return Range(), 1
        if self._holds(value, exact):
            return exact.range, exact.factor
        return Range(), _powers_of_two(exact)


def _powers_of_two(expression: Symbolic) -> int:
    """The part of its factor that survives wrapping and masking."""
    return expression.factor & -expression.factor
