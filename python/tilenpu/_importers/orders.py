"""Builds stable sorts, in which NaN is greatest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tilenpu._importers.tensors import (
    Point,
    as_index,
    elementwise,
    generate,
    moved,
    read,
    sizes_of,
    transposed,
    type_for,
)
from tilenpu._ir import element_type
from tilenpu._ir.arith import Expr, Index, index_expr
from tilenpu._ir.control import carrying_loop
from tilenpu_dialects.graph import can_sort
from tilenpu_dialects.mlir import ir

Precedes: TypeAlias = Callable[[Point, Point], Expr]
"""Whether the element at one point must come before that at another."""


def first_in_order(
    x: ir.Value, axis: int, count: Index | None, descending: bool, is_unsigned: bool = False
) -> tuple[ir.Value, ir.Value]:
    """The first `count` elements along an axis, or all, and their places in i32."""
    sizes, element = sizes_of(x), element_type(x)
    if is_unsigned and element.width > 1:

        def flipped(each: ir.Value) -> ir.Value:
            return elementwise([each], element, lambda value: value ^ -(1 << element.width - 1))

        values, places = first_in_order(flipped(x), axis, count, descending)
        return flipped(values), places
    sizes[axis] = kept = sizes[axis] if count is None else count
    if isinstance(kept, int) and can_sort(x.type.shape[axis], kept):
        order = list(range(len(sizes)))
        order[axis], order[-1] = order[-1], order[axis]
        types = [type_for([sizes[k] for k in order], each) for each in (element, "i32")]
        flags = {"descending": ir.UnitAttr.get()} if descending else {}
        values, places = ir.Operation.create(
            "graph.sort", types, [transposed(x, order)], flags
        ).results
        return transposed(values, order), transposed(places, order)

    def precedes(first: Point, second: Point) -> Expr:
        a, b = (read(x, at) for at in ((second, first) if descending else (first, second)))
        if a.is_float:
            return a.equals(a) & a.compare("ult", b)
        return a.compare("slt" if a.width > 1 else "ult", b)

    whole = permutation(x, axis, precedes)
    places = generate(sizes, "i32", lambda at: read(whole, at))
    return gathered(x, axis, places), places


def gathered(source: ir.Value, axis: int, places: ir.Value) -> ir.Value:
    def element(at: Point) -> Expr:
        return read(source, moved(at, axis, as_index(read(places, at))))

    return generate(sizes_of(places), element_type(source), element)


def permutation(like: ir.Value, axis: int, precedes: Precedes) -> ir.Value:
    """A bitonic network sorts the places, with a launch for each of its steps."""
    sizes, one = sizes_of(like), index_expr(1)

    def merge(level: Expr, order: ir.Value) -> ir.Value:
        def step(turn: Expr, order: ir.Value) -> ir.Value:
            # The first turn mirrors each block, so that every exchange goes the same way and a
            # length that is no power of two needs no padding.
            bits = (turn < 1).select((one << level + 1) - 1, one << level - turn)
            return generate(sizes, "i32", lambda at: exchange(order, bits, at))

        return repeat(level + 1, order, step)

    def exchange(order: ir.Value, flipped_bits: Expr, at: Point) -> Expr:
        place = at[axis] ^ flipped_bits
        place = (place < index_expr(sizes[axis])).select(place, at[axis])
        own, other = read(order, at), read(order, moved(at, axis, place))
        ours, theirs = (moved(at, axis, as_index(each)) for each in (own, other))
        leads, trails = precedes(ours, theirs), precedes(theirs, ours)
        comes_first = (leads ^ trails).select(leads, own < other)
        return (comes_first ^ (at[axis] < place)).select(other, own)

    unsorted = generate(sizes, "i32", lambda at: at[axis].cast("index_cast", "i32"))
    return repeat(doublings(sizes[axis]), unsorted, merge)


def doublings(length: Index) -> Expr:
    """How many reach the length."""
    last = (index_expr(length) - 1).maximum(0).cast("index_cast", "i64")
    return 64 - as_index(last.apply("math.ctlz"))


def repeat(count: Expr, first: ir.Value, step: Callable[[Expr, ir.Value], ir.Value]) -> ir.Value:
    def body(turn: ir.Value, carried: list[ir.Value]) -> Sequence[ir.Value]:
        return [step(Expr(turn), *carried)]

    return carrying_loop(0, count.value, [first], body)[0]
