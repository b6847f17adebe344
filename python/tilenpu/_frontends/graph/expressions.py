"""What a kernel computes, before any tile size is chosen: one element, as a function of axes.

An expression is a graph of nodes. `index` and `i64` are one type here.
"""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tilenpu_dialects.mlir import ir

_serial_numbers = itertools.count()


def on_device(type: ir.Type) -> ir.Type:
    return ir.IntegerType.get_signless(64) if isinstance(type, ir.IndexType) else type


class Node:
    """A value for each point of its `axes`. It takes the location at which it is made."""

    def __init__(self, type: ir.Type, operands: Iterable[Node] = ()) -> None:
        self.type = on_device(type)
        self.operands = tuple(operands)
        self.axes: frozenset[Axis] = frozenset().union(*(each.axes for each in self.operands))
        self.location = ir.Location.current
        self.serial = next(_serial_numbers)


class Axis(Node):
    """A loop variable, from 0 up to `size`."""

    def __init__(self, size: Polynomial) -> None:
        super().__init__(ir.IndexType.get())
        self.size = size
        self.axes = frozenset({self})


class Symbol(Node):
    """A scalar that the host knows."""

    def __init__(self, value: ir.Value) -> None:
        super().__init__(value.type)
        self.value = value


class Constant(Node):
    def __init__(self, attribute: ir.Attribute) -> None:
        super().__init__(attribute.type)
        self.attribute = attribute


def number(value: float, type: ir.Type) -> Constant:
    if isinstance(type, ir.FloatType):
        return Constant(ir.FloatAttr.get(type, float(value)))
    return Constant(ir.IntegerAttr.get(on_device(type), int(value)))


class Apply(Node):
    """An op of `arith` or `math`."""

    def __init__(
        self, name: str, operands: Iterable[Node], type: ir.Type, **attributes: ir.Attribute
    ) -> None:
        super().__init__(type, operands)
        self.name = name
        self.attributes = attributes


class Assertion(Node):
    def __init__(self, condition: Node, message: str) -> None:
        super().__init__(condition.type, [condition])
        self.message = message


class Checked(Node):
    """A value that comes with assertions."""

    def __init__(self, value: Node, assertions: Iterable[Assertion]) -> None:
        super().__init__(value.type, (value, *assertions))


@dataclass(frozen=True)
class Padding:
    bounds: Sequence[tuple[Polynomial, Polynomial]]
    """Coordinates, each with the size that it must be within for memory to be read."""
    filler: Node


class Load(Node):
    """An element of a host buffer."""

    def __init__(
        self, buffer: ir.Value, offset: Polynomial, padding: Padding | None = None
    ) -> None:
        self.buffer = buffer
        self.offset = offset
        self.padding = padding
        self.indices = [offset, *(at for at, _ in (padding.bounds if padding else ()))]
        atoms = (atom for index in self.indices for atom in index.atoms)
        super().__init__(buffer.type.element_type, atoms)


class Loop(Node):
    """A node that runs over some axes, and so does not depend on them."""

    def __init__(self, type: ir.Type, operands: Iterable[Node], over: Sequence[Axis]) -> None:
        super().__init__(type, operands)
        self.over = tuple(over)
        self.axes -= set(over)


class Reduce(Loop):
    """Combines values in any order. If `factors` is given, it is the sum of their products."""

    def __init__(
        self,
        combiner: str,
        source: Node,
        over: Sequence[Axis],
        factors: tuple[Load, Load] | None = None,
    ) -> None:
        super().__init__(source.type, [source], over)
        self.combiner = combiner
        self.factors = factors


class Carried(Node):
    """What the previous step of a `Fold` left."""

    def __init__(self, type: ir.Type, axes: Iterable[Axis]) -> None:
        super().__init__(type)
        self.axes = frozenset(axes)


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Values that start as `initial`, and become `updated` at each point of `over`, in order."""

    over: Sequence[Axis]
    carried: Sequence[Carried]
    initial: Sequence[Node]
    updated: Sequence[Node]


class Fold(Loop):
    """The last of one of a recurrence's values."""

    def __init__(self, recurrence: Recurrence, position: int) -> None:
        operands = (*recurrence.carried, *recurrence.initial, *recurrence.updated)
        super().__init__(recurrence.carried[position].type, operands, recurrence.over)
        self.recurrence = recurrence
        self.position = position


Monomial: TypeAlias = tuple[Node, ...]


@dataclass(frozen=True)
class Polynomial:
    """A size, a coordinate or an address. Polynomials that are equal compare equal."""

    terms: tuple[tuple[Monomial, int], ...] = ()

    @staticmethod
    def of(value: Polynomial | Node | int) -> Polynomial:
        if isinstance(value, Polynomial):
            return value
        if isinstance(value, IndexValue) and value.type.width == 64:
            return value.polynomial
        return _collect([((), value) if isinstance(value, int) else ((value,), 1)])

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return _collect((*self.terms, *Polynomial.of(other).terms))

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + Polynomial.of(other) * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        pairs = itertools.product(self.terms, Polynomial.of(other).terms)
        return _collect((a + b, m * n) for (a, m), (b, n) in pairs)

    @property
    def number(self) -> int | None:
        """The value, if it is known."""
        return None if self.atoms else sum(factor for _, factor in self.terms)

    @property
    def atoms(self) -> list[Node]:
        return list(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))

    @property
    def axes(self) -> frozenset[Axis]:
        return frozenset().union(*(atom.axes for atom in self.atoms))

    @property
    def magnitude(self) -> float:
        """A bound on the absolute value."""

        def bound(atom: Node) -> float:
            return (atom.size.number if isinstance(atom, Axis) else None) or math.inf

        return sum(abs(factor) * math.prod(map(bound, atoms)) for atoms, factor in self.terms)

    def where(self, is_kept: Callable[[Monomial], bool]) -> Polynomial:
        return Polynomial(tuple(term for term in self.terms if is_kept(term[0])))

    def factor_of(self, axis: Axis) -> Polynomial:
        """What the axis is multiplied by, in the terms that have it once."""
        terms = self.where(lambda monomial: axis in monomial).terms
        return _collect(
            (tuple(a for a in atoms if a is not axis), factor) for atoms, factor in terms
        )

    def stride(self, axis: Axis) -> Polynomial | None:
        """The step along an axis, if it is the same at every point of all axes."""
        for monomial, _ in self.terms:
            varying = [atom for atom in monomial if atom.axes]
            if varying != [axis] and any(axis in atom.axes for atom in varying):
                return None
        return self.factor_of(axis)

    def counts_to(self, count: Polynomial) -> bool:
        """Whether it takes each value below `count` at exactly one point of its axes."""
        left, step, counter = set(self.axes), ONE, ZERO
        while axis := next((each for each in left if self.stride(each) == step), None):
            left.remove(axis)
            counter, step = counter + step * Polynomial.of(axis), step * axis.size
        return counter == self and step == count

    def continues(self, outer: Axis, inner: Axis, size: Polynomial) -> bool:
        """Whether a step along `outer` is `size` steps along `inner`, as far as its terms go."""
        terms = self.where(lambda monomial: outer in monomial or inner in monomial)
        step = terms.stride(inner)
        return step is not None and terms.stride(outer) == step * size


ZERO, ONE = Polynomial(), Polynomial((((), 1),))


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    factors: dict[Monomial, int] = {}
    for atoms, factor in terms:
        monomial = tuple(sorted(atoms, key=lambda atom: atom.serial))
        factors[monomial] = ctypes.c_int64(factors.get(monomial, 0) + factor).value
    ordered = sorted(factors.items(), key=lambda term: [atom.serial for atom in term[0]])
    return Polynomial(tuple(term for term in ordered if term[1]))


class IndexValue(Node):
    """A polynomial, used as data: all of it, or its low bits."""

    def __init__(self, polynomial: Polynomial, bits: int = 64) -> None:
        super().__init__(ir.IntegerType.get_signless(bits), polynomial.atoms)
        self.polynomial = polynomial


def product(sizes: Iterable[Polynomial]) -> Polynomial:
    return math.prod(sizes, start=ONE)


def dense_strides(shape: Sequence[Polynomial]) -> list[Polynomial]:
    return [product(shape[axis + 1 :]) for axis in range(len(shape))]


def linear(coordinates: Iterable[Polynomial], strides: Iterable[Polynomial]) -> Polynomial:
    return sum((a * b for a, b in zip(coordinates, strides, strict=True)), ZERO)


def axes_for(shape: Iterable[Polynomial]) -> tuple[list[Axis], list[Polynomial]]:
    """New axes that span a shape, and the coordinates of a point. Size 1 needs no axis."""
    axes = [None if size == ONE else Axis(size) for size in shape]
    return list(filter(None, axes)), [Polynomial.of(axis or 0) for axis in axes]


def in_order(roots: Iterable[Node], expands: Callable[[Node], bool] = bool) -> list[Node]:
    """The roots and what they need, operands first. Only nodes that `expands` are looked into."""
    found: set[Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.operands if expands(node) else ()
    return sorted(found, key=lambda node: node.serial)


def dense_element(
    buffer: ir.Value, shape: Sequence[Polynomial], coordinates: Iterable[Polynomial]
) -> Load:
    return Load(buffer, linear(coordinates, dense_strides(shape)))


@dataclass(frozen=True)
class Kernel:
    """Each value is written to the element that its key names, at each point of that key's axes."""

    axes: Sequence[Axis]
    """Those of the first store, outermost first."""
    stores: Mapping[Load, Node]

    @property
    def nodes(self) -> list[Node]:
        return in_order((*self.stores, *self.stores.values()))

    @property
    def all_axes(self) -> list[Axis]:
        loops = (node for node in self.nodes if isinstance(node, Loop))
        return [*self.axes, *(axis for loop in loops for axis in loop.over)]

    @property
    def independent_axes(self) -> list[Axis]:
        """Those that programs can share out without repeating a store or a loop."""
        whole = [*self.stores, *(node for node in self.nodes if isinstance(node, Loop))]
        return [axis for axis in self.axes if all(axis in node.axes for node in whole)]
