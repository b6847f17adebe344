"""Expresses a `linalg.generic` that reduces: as a matrix product, a reduction or a fold."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tilenpu._frontends.graph.expressions import (
    IDENTITIES,
    ONE,
    Apply,
    Axis,
    Carried,
    Constant,
    Fold,
    Load,
    Node,
    Polynomial,
    Recurrence,
    Reduce,
    number,
    product,
)
from tilenpu._frontends.graph.generics import WIDENINGS, Generic
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu._frontends.graph.elements import Elements
    from tilenpu._frontends.graph.host import Host


_LONG_ROW = 8
_LONG_REDUCTION = 1 << 16
"""From this many elements on, a second launch costs less than leaving cores idle."""


class Reductions:
    def __init__(self, elements: Elements, host: Host, axes: Sequence[Axis]) -> None:
        self._elements = elements
        self._host = host
        self._axes = list(axes)
        self._recurrences: dict[tuple[ir.Value, ...], dict[tuple[Polynomial, ...], Recurrence]] = {}

    def reduce(
        self, generic: Generic, result: int, loops: list[Polynomial], sizes: Sequence[Polynomial]
    ) -> Node:
        """One result, given the coordinates along the loops that it keeps."""
        reduced = {loop: sizes[loop] for loop in generic.reduced if sizes[loop] != ONE}
        initial = self._elements.operand(generic, generic.input_count + result, loops)
        if any(size.number == 0 for size in reduced.values()):
            return initial
        combiner, term = generic.combination(result) or ("", None)
        if combiner not in IDENTITIES:
            return Fold(self._recurrence(generic, loops, reduced), result)
        taken = {axis for coordinate in loops for axis in coordinate.axes}
        first, size = next(iter(reduced.items()))
        parts = None if generic.is_contraction else self._parts(size, reduced.values(), taken)
        if parts:
            reduced[first] = Polynomial.of((size.number or 0) // (parts.size.number or 1))
        over = [self._axis(size, taken) for size in reduced.values()]
        point = _along(loops, reduced, over)
        if parts:
            point[first] += Polynomial.of(parts) * reduced[first]
        [source] = self._elements.body(generic, point, [term])
        factors = self._factors(source, over) if generic.is_contraction else None
        if factors:
            source = _product_like(source, factors)
        type = source.type
        if combiner == "arith.addf" and type.width < 32:
            source, initial = _as_f32(source), _as_f32(initial)
        total = Reduce(combiner, source, over, factors)
        if parts:
            axes = sorted(total.axes | {parts}, key=lambda axis: axis.serial)
            total = Reduce(combiner, self._host.copy(total, axes), [parts])
        final = _starting_from(initial, total)
        return final if final.type == type else Apply("arith.truncf", [final], type)

    def _parts(
        self, first: Polynomial, sizes: Iterable[Polynomial], kept: set[Axis]
    ) -> Axis | None:
        """An axis that cuts the first loop into equal parts, if the results are too few for the
        cores. A kernel that goes over the same elements again, as a softmax does, stays whole.
        """
        length, results = product(sizes).number, product(axis.size for axis in kept).number
        is_revisited = any(axis.size == first and axis not in kept for axis in self._axes)
        if is_revisited or not (first.number and results and length) or length < _LONG_REDUCTION:
            return None
        most = min(self._host.target.vector_cores // results, first.number - 1)
        count = next((count for count in range(most, 1, -1) if first.number % count == 0), None)
        return None if count is None else Axis(Polynomial.of(count))

    def _axis(self, size: Polynomial, taken: set[Axis]) -> Axis:
        """Loops of one size use one axis if they can, and so share what they load and compute."""
        axis = next((each for each in self._axes if each.size == size and each not in taken), None)
        if axis is None:
            axis = Axis(size)
            self._axes.append(axis)
        taken.add(axis)
        return axis

    def _recurrence(
        self, generic: Generic, loops: list[Polynomial], reduced: dict[int, Polynomial]
    ) -> Recurrence:
        known = self._recurrences.setdefault(tuple(generic.arguments), {})
        if tuple(loops) not in known:
            outputs = range(generic.input_count, len(generic.operands))
            initial = [self._elements.operand(generic, output, loops) for output in outputs]
            over = list(map(Axis, reduced.values()))
            point = _along(loops, reduced, over)
            axes = {axis for coordinate in point for axis in coordinate.axes}
            carried = [Carried(node.type, axes) for node in initial]
            accumulators: dict[ir.Value, Node] = {
                generic.arguments[output]: node
                for output, node in zip(outputs, carried, strict=True)
            }
            updated = self._elements.body(generic, point, generic.yielded, accumulators)
            known[tuple(loops)] = Recurrence(over, carried, initial, updated)
        return known[tuple(loops)]

    def _factors(self, term: Node, over: Sequence[Axis]) -> tuple[Load, Load] | None:
        """The two matrices, if the cube can multiply them."""
        if not (isinstance(term, Apply) and term.name in ("arith.mulf", "arith.muli")):
            return None
        lhs, rhs = map(_narrow, term.operands)
        if not (isinstance(lhs, Load) and isinstance(rhs, Load)):
            return None
        types = [str(node.type) for node in (lhs, rhs, term)]
        is_float = term.name == "arith.mulf" and term.type.width <= 32
        has_own_axes = lhs.axes - rhs.axes and rhs.axes - lhs.axes
        is_matrices = has_own_axes and set(over) <= lhs.axes & rhs.axes
        if is_matrices and (is_float or types == ["i8", "i8", "i32"]):
            return self._matrix(lhs, rhs, over), self._matrix(rhs, lhs, over)
        return None

    def _matrix(self, load: Load, other: Load, over: Sequence[Axis]) -> Load:
        """The same elements with one stride along `over`, and contiguous rows or columns.

        For the input of a convolution, the copy that this takes is im2col.
        """
        in_order = sorted(load.axes - set(over), key=lambda axis: axis.serial)
        own = [axis for axis in in_order if axis not in other.axes]
        batch = [axis for axis in in_order if axis in other.axes]
        strides = {axis: load.offset.stride(axis) for axis in load.axes}
        pairs = itertools.pairwise(over)
        is_one_run = all(load.offset.continues(outer, inner, inner.size) for outer, inner in pairs)
        is_strided = not load.padding and None not in strides.values()
        if is_one_run and is_strided and ONE in (strides[over[-1]], strides[own[-1]]):
            return load
        has_long_rows = (over[-1].size.number or 0) >= _LONG_ROW
        if strides[over[-1]] == ONE != strides[own[-1]] and has_long_rows:
            return self._host.copy(load, [*batch, *own, *over])
        return self._host.copy(load, [*batch, *over, *own])


def _along(
    loops: Sequence[Polynomial], reduced: dict[int, Polynomial], over: Sequence[Axis]
) -> list[Polynomial]:
    moved = dict(zip(reduced, map(Polynomial.of, over), strict=True))
    return [moved.get(loop, coordinate) for loop, coordinate in enumerate(loops)]


def _narrow(node: Node) -> Node:
    return node.operands[0] if isinstance(node, Apply) and node.name in WIDENINGS else node


def _product_like(term: Node, factors: Sequence[Load]) -> Node:
    assert isinstance(term, Apply)
    operands = [
        Apply(old.name, [new], old.type) if isinstance(old, Apply) else new
        for old, new in zip(term.operands, factors, strict=True)
    ]
    return Apply(term.name, operands, term.type)


def _as_f32(node: Node) -> Node:
    """Each partial sum of a narrow float would round."""
    f32 = ir.F32Type.get()
    if isinstance(node, Constant):
        return number(node.attribute.value, f32)
    return Apply("arith.extf", [node], f32)


def _starting_from(initial: Node, total: Reduce) -> Node:
    identity = number(IDENTITIES[total.combiner](total.type.width), total.type)
    if isinstance(initial, Constant) and initial.attribute == identity.attribute:
        return total
    return Apply(total.combiner, [initial, total], total.type)
