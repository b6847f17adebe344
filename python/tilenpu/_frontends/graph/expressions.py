"""What a kernel computes, before any tile size is chosen: one element, as a function of axes.

An expression is a graph of nodes. `index` and `i64` are one type here.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from tilenpu._analysis.symbolic import Atom, Monomial, Range, Symbolic
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import AtomicKind

ATOMICS = {
    **dict.fromkeys(("addf", "addi"), AtomicKind.ADD),
    "maxsi": AtomicKind.MAX,
    "maxui": AtomicKind.UMAX,
    "andi": AtomicKind.AND,
    "minsi": AtomicKind.MIN,
    "minui": AtomicKind.UMIN,
    "ori": AtomicKind.OR,
    "maximumf": AtomicKind.MAX,
    "minimumf": AtomicKind.MIN,
    "xori": AtomicKind.XOR,
}
_serial_numbers = itertools.count()
_SERIAL = operator.attrgetter("serial")


def on_device(type: ir.Type) -> ir.Type:
    return ir.IntegerType.get_signless(64) if isinstance(type, ir.IndexType) else type


class Node(Atom):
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

    @property
    def range(self) -> Range:
        return Range(0, self.size.number or math.inf)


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


class Update(Load):
    """Where a scatter stores, unless that is outside the padding's bounds."""

    def __init__(
        self, buffer: ir.Value, offset: Polynomial, padding: Padding, combiner: str | None
    ) -> None:
        super().__init__(buffer, offset, padding)
        self.combiner = combiner
        """An op of `arith` that joins the value to what is there."""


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
        factors: tuple[Node, Node] | None = None,
    ) -> None:
        super().__init__(source.type, [source], over)
        self.combiner = combiner
        self.factors = factors


class Attend(Loop):
    """The sum of the values along an axis, each times the softmax of its score. It is in f32."""

    combiner = "arith.addf"

    def __init__(self, scores: Node, values: Load, keys: Axis) -> None:
        super().__init__(ir.F32Type.get(), [scores, values], [keys])


class Summary(Node):
    """An extreme of a whole tensor, from those of its parts that an earlier kernel left."""

    def __init__(self, combiner: str, buffer: ir.Value) -> None:
        super().__init__(buffer.type.element_type)
        self.combiner = combiner
        self.buffer = buffer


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


class Polynomial(Symbolic):
    """A size, a coordinate or an address, whose atoms are nodes. It wraps at 64 bits."""

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        # In the order that the nodes were made, so that equal polynomials give the same code.
        summed = Symbolic((tuple(sorted(atoms, key=_SERIAL)), n) for atoms, n in terms).terms
        ordered = sorted(summed.items(), key=lambda term: list(map(_SERIAL, term[0])))
        super().__init__((atoms, ctypes.c_int64(n).value) for atoms, n in ordered)

    @classmethod
    def of(cls, value: Symbolic | Atom | int) -> Self:
        if isinstance(value, IndexValue) and value.type.width == 64:
            value = value.polynomial
        return super().of(value)

    @property
    def axes(self) -> frozenset[Axis]:
        return frozenset().union(*(atom.axes for atom in self.atoms))

    def factor_of(self, axis: Axis) -> Polynomial:
        """What the axis is multiplied by, in the terms that have it once."""
        terms = self.where(lambda monomial: axis in monomial).terms.items()
        return Polynomial((tuple(a for a in atoms if a is not axis), n) for atoms, n in terms)

    def stride(self, axis: Axis) -> Polynomial | None:
        """The step along an axis, if it is the same at every point of all axes."""
        for monomial in self.terms:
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


ZERO, ONE = Polynomial(), Polynomial([((), 1)])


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
    summarised: Node | None = None
    """What the kernel is to leave extremes of."""

    @property
    def nodes(self) -> list[Node]:
        return in_order((*self.stores, *self.stores.values(), *filter(None, [self.summarised])))

    @property
    def all_axes(self) -> list[Axis]:
        loops = (node for node in self.nodes if isinstance(node, Loop))
        return [*self.axes, *(axis for loop in loops for axis in loop.over)]

    @property
    def independent_axes(self) -> list[Axis]:
        """Those that programs can share out without repeating a store or a loop."""
        whole = [*self.stores, *(node for node in self.nodes if isinstance(node, Loop))]
        shared = [axis for axis in self.axes if all(axis in node.axes for node in whole)]
        ordered = self.ordered_axes
        return [axis for axis in shared if axis not in ordered]

    @property
    def ordered_axes(self) -> set[Axis]:
        """Those that go a step at a time: of a fold, and of updates that have no atomic."""
        ordered = {axis for node in self.nodes if isinstance(node, Fold) for axis in node.over}
        for place in self.stores:
            if isinstance(place, Update) and place.combiner not in (None, *ATOMICS):
                ordered |= place.indices[1].axes
        return ordered
