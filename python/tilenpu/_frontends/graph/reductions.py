"""Expresses a `linalg.generic` that reduces: as a matrix product, a reduction or a fold."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilenpu._frontends.graph.attention import attention_in
from tilenpu._frontends.graph.expressions import (
    ONE,
    Apply,
    Attend,
    Axis,
    Carried,
    Constant,
    Fold,
    Load,
    Node,
    Polynomial,
    Recurrence,
    Reduce,
    Summary,
    number,
    product,
)
from tilenpu._frontends.graph.generics import WIDENINGS, Generic
from tilenpu._ir.arith import IDENTITIES
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu._frontends.graph.elements import Elements
    from tilenpu._frontends.graph.host import Host


_LONG_ROW = 8
_SOME_WORK = 1 << 12
_MUCH_WORK = 1 << 16
"""From this many elements on, a second launch costs less than leaving cores idle."""


class Reductions:
    def __init__(self, elements: Elements, host: Host, axes: Sequence[Axis]) -> None:
        self._elements = elements
        self._host = host
        self._outputs = axes
        self._axes = list(axes)
        self._shared = set(axes)
        """The axes that all reductions in the kernel keep."""
        self._preferred: Sequence[Axis] = ()
        self._recurrences: dict[tuple[ir.Value, ...], dict[tuple[Polynomial, ...], Recurrence]] = {}

    def reduce(
        self, generic: Generic, result: int, loops: list[Polynomial], sizes: Sequence[Polynomial]
    ) -> Node:
        """One result, given the coordinates along the loops that it keeps."""
        reduced = {loop: sizes[loop] for loop in generic.reduced if sizes[loop] != ONE}
        initial = self._elements.operand(generic, generic.input_count + result, loops)
        if any(size.number == 0 for size in reduced.values()):
            return initial
        if generic.summary:
            return _starting_from(initial, self._host.summary(generic.operands[0], generic.summary))
        combiner, term = generic.combination(result) or ("", None)
        if term is None or combiner not in IDENTITIES:
            return Fold(self._recurrence(generic, loops, reduced), result)
        kept = {axis for coordinate in loops for axis in coordinate.axes}
        split = None if generic.is_contraction else self._split(reduced, kept)
        is_apart = not generic.is_contraction and (
            self._would_idle_cores(reduced, kept) or self._would_serialise(reduced, kept)
        )
        if not is_apart and kept <= {*self._outputs}:
            self._shared &= kept
        total = self._total(generic, combiner, term, loops, reduced, split)
        if split:
            total = Reduce(combiner, self._stored(total, split[1]), [split[1]])
        final = _starting_from(_as_wide_as(initial, total), total)
        if final.type != initial.type:
            final = Apply("arith.truncf", [final], initial.type)
        return self._stored(final) if is_apart else final

    def _total(
        self,
        generic: Generic,
        combiner: str,
        term: ir.Value,
        loops: Sequence[Polynomial],
        reduced: dict[int, Polynomial],
        split: tuple[int, Axis] | None,
    ) -> Reduce | Attend:
        """The terms combined: all of them, or those in one part of a split loop."""
        sizes, starts = dict(reduced), list(loops)
        if split:
            loop, parts = split
            sizes[loop] = Polynomial.of((sizes[loop].number or 0) // (parts.size.number or 1))
            starts[loop] = Polynomial.of(parts) * sizes[loop]
        taken = {axis for coordinate in starts for axis in coordinate.axes}
        over = [self._axis(size, taken) for size in sizes.values()]
        outer = self._preferred  # A softmax in a factor is to run over the product's own axis.
        self._preferred = over if generic.is_contraction else outer
        [source] = self._elements.body(generic, _along(starts, sizes, over), [term])
        self._preferred = outer
        if generic.is_contraction and (attention := attention_in(source, over)):
            return attention
        factors = self._factors(source, over) if generic.is_contraction else None
        if factors:
            source = _product_like(source, factors)
        if combiner == "arith.addf" and source.type.width < 32:  # Each partial sum would round.
            source = Apply("arith.extf", [source], ir.F32Type.get())
        return Reduce(combiner, source, over, factors)

    def _stored(self, node: Node, *more: Axis) -> Load:
        """The same value, from a launch of its own."""
        return self._host.copy(node, sorted(node.axes | {*more}, key=lambda axis: axis.serial))

    def _cores_for_each_result(self, reduced: dict[int, Polynomial], kept: set[Axis]) -> int:
        """A kernel that goes over the same elements again, as a softmax does, stays whole."""
        results = product(axis.size for axis in kept).number
        is_revisited = any(axis.size in reduced.values() for axis in set(self._axes) - kept)
        return self._host.target.vector_cores // results if results and not is_revisited else 1

    def _split(self, reduced: dict[int, Polynomial], kept: set[Axis]) -> tuple[int, Axis] | None:
        """A loop of a long reduction with few results, and an axis over equal parts of it."""
        if (product(reduced.values()).number or 0) < _MUCH_WORK:
            return None
        for count in range(self._cores_for_each_result(reduced, kept), 1, -1):
            for loop, size in reduced.items():
                if (size.number or 1) % count == 0:
                    return loop, Axis(Polynomial.of(count))
        return None

    def _would_idle_cores(self, reduced: dict[int, Polynomial], kept: set[Axis]) -> bool:
        """Whether a large kernel would have only as many programs as this has results."""
        is_large = (product(axis.size for axis in self._outputs).number or 0) >= _MUCH_WORK
        return is_large and self._cores_for_each_result(reduced, kept) > 1

    def _would_serialise(self, reduced: dict[int, Polynomial], kept: set[Axis]) -> bool:
        """Whether a large kernel could then share out no axis, or only its columns for no gain."""
        count = product(axis.size for axis in self._outputs).number
        if not (kept and kept < {*self._outputs} and (count is None or count >= _SOME_WORK)):
            return False
        *rows, columns = self._outputs
        is_revisited = any(axis.size in reduced.values() for axis in rows)
        return not kept & self._shared or (kept == {columns} and not is_revisited)

    def _axis(self, size: Polynomial, taken: set[Axis]) -> Axis:
        """Loops of one size use one axis if they can, and so share what they load and compute."""
        known = (*self._preferred, *self._axes)
        axis = next((each for each in known if each.size == size and each not in taken), None)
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

    def _factors(self, term: Node, over: Sequence[Axis]) -> tuple[Node, Node] | None:
        """The two matrices, if the cube can multiply them."""
        if not (isinstance(term, Apply) and term.name in ("arith.mulf", "arith.muli")):
            return None
        lhs, rhs = map(_narrow, term.operands)
        is_computed = not isinstance(lhs, Load) and str(lhs.type) == "i8"
        if not ((isinstance(lhs, Load) or is_computed) and isinstance(rhs, Load)):
            return None
        types = [str(node.type) for node in (lhs, rhs, term)]
        is_float = term.name == "arith.mulf" and term.type.width <= 32
        has_own_axes = lhs.axes - rhs.axes and rhs.axes - lhs.axes
        is_matrices = has_own_axes and set(over) <= lhs.axes & rhs.axes
        if is_matrices and (is_float or types == ["i8", "i8", "i32"]):
            left = self._matrix(lhs, rhs, over) if isinstance(lhs, Load) else lhs
            return left, self._matrix(rhs, lhs, over)
        return None

    def _matrix(self, load: Load, other: Node, over: Sequence[Axis]) -> Load:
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
    return [coordinate + moved.get(loop, 0) for loop, coordinate in enumerate(loops)]


def _narrow(node: Node) -> Node:
    return node.operands[0] if isinstance(node, Apply) and node.name in WIDENINGS else node


def _product_like(term: Node, factors: Sequence[Node]) -> Node:
    assert isinstance(term, Apply)
    operands = [
        Apply(old.name, [new], old.type) if isinstance(old, Apply) else new
        for old, new in zip(term.operands, factors, strict=True)
    ]
    return Apply(term.name, operands, term.type)


def _as_wide_as(node: Node, like: Node) -> Node:
    if isinstance(node, Constant):
        return number(node.attribute.value, like.type)
    return node if node.type == like.type else Apply("arith.extf", [node], like.type)


def _starting_from(initial: Node, total: Reduce | Attend | Summary) -> Node:
    identity = number(IDENTITIES[total.combiner](total.type.width), total.type)
    if isinstance(initial, Constant) and initial.attribute == identity.attribute:
        return total
    return Apply(total.combiner, [initial, total], total.type)
