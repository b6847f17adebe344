"""Builds ops on whole tensors, from Python functions on their elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tilenpu._ir import append_block, element_type
from tilenpu._ir.arith import Expr, Index, index_expr, index_value, is_number
from tilenpu_dialects.mlir import ir, linalg, tensor

Point: TypeAlias = Sequence[Expr]


def sizes_of(source: ir.Value) -> list[Index]:
    shape = enumerate(source.type.shape)
    return [size if size >= 0 else tensor.dim(source, index_value(axis)) for axis, size in shape]


def type_for(sizes: Sequence[Index], element: ir.Type | str) -> ir.Type:
    unknown = ir.ShapedType.get_dynamic_size()
    shape = [size if isinstance(size, int) else unknown for size in sizes]
    return ir.RankedTensorType.get(shape, ir.Type.parse(str(element)))


def read(source: ir.Value, at: Point) -> Expr:
    return Expr(tensor.extract(source, [each.value for each in at]))


def as_index(integer: Expr) -> Expr:
    return integer.cast("index_cast", "index")


def moved(at: Point, axis: int, place: Expr) -> Point:
    return [*at[:axis], place, *at[axis + 1 :]]


def check(condition: Expr, message: str) -> None:
    ir.Operation.create("cf.assert", [], [condition.value], {"msg": ir.StringAttr.get(message)})


def fitted(value: ir.Value, type: ir.Type) -> ir.Value:
    """With the static sizes of `type`, which may be more or fewer."""
    return value if value.type == type else tensor.cast(type, value)


def generic(
    inputs: Sequence[ir.Value],
    output: ir.Value,
    maps: Sequence[Sequence[ir.AffineExpr]],
    loops: int,
    body: Callable[..., Expr],
) -> ir.Value:
    """The output's loops come first. `body` takes an element of each input, then the output's."""
    kinds = ["parallel"] * output.type.rank + ["reduction"] * (loops - output.type.rank)
    iterators = [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
    results = [*maps, dimensions(output.type.rank)]
    affine = [ir.AffineMap.get(loops, 0, list(each)) for each in results]
    op = linalg.GenericOp([output.type], inputs, [output], affine, ir.ArrayAttr.get(iterators))
    block = append_block(op.regions[0], [element_type(each) for each in (*inputs, output)])
    with ir.InsertionPoint(block):
        linalg.yield_([body(*map(Expr, block.arguments)).value])
    return op.result


def dimensions(count: int) -> list[ir.AffineExpr]:
    return [ir.AffineDimExpr.get(axis) for axis in range(count)]


def generate(
    sizes: Sequence[Index], element: ir.Type | str, compute: Callable[[Point], Expr]
) -> ir.Value:
    def body(_: Expr) -> Expr:
        return compute([Expr(linalg.IndexOp(axis).result) for axis in range(len(sizes))])

    return generic([], _empty(sizes, element), [], len(sizes), body)


def filled(sizes: Sequence[Index], scalar: ir.Value) -> ir.Value:
    return generate(sizes, scalar.type, lambda _: Expr(scalar))


def long_axes(source: ir.Value, rank: int, skipped: int = 0) -> dict[int, Index]:
    """The sizes that may not be 1, by their axis in a result of `rank`, but for the last few."""
    sizes = enumerate(sizes_of(source)[: source.type.rank - skipped], rank - source.type.rank)
    return {axis: size for axis, size in sizes if not is_number(size, 1)}


def _grouped(start: int, end: int, rank: int) -> list[list[int]]:
    return [*([k] for k in range(start)), list(range(start, end)), *([k] for k in range(end, rank))]


def merged(source: ir.Value, start: int, end: int) -> ir.Value:
    """With one axis for these static ones."""
    shape = source.type.shape
    if end - start == 1:
        return source
    sizes = [*shape[:start], math.prod(shape[start:end]), *shape[end:]]
    type = ir.RankedTensorType.get(sizes, element_type(source))
    return tensor.collapse_shape(type, source, _grouped(start, end, len(shape)))


def split(source: ir.Value, axis: int, sizes: Sequence[Index]) -> ir.Value:
    """With several static axes in place of its last."""
    if len(sizes) == source.type.rank:
        return source
    type, dynamic = (
        type_for(sizes, element_type(source)),
        [n for n in sizes if not isinstance(n, int)],
    )
    return tensor.expand_shape(
        type, source, _grouped(axis, len(sizes), len(sizes)), dynamic, type.shape
    )


def elementwise(
    inputs: Sequence[ir.Value], element: ir.Type | str, compute: Callable[..., Expr]
) -> ir.Value:
    """Broadcasts as NumPy does, where the size of 1 is static."""
    rank = max(each.type.rank for each in inputs)
    sizes: list[Index] = [1] * rank
    maps, first = [], ir.AffineConstantExpr.get(0)
    for each in inputs:
        own, long = range(rank - each.type.rank, rank), long_axes(each, rank)
        sizes = [long.get(axis, size) for axis, size in enumerate(sizes)]
        maps.append([ir.AffineDimExpr.get(axis) if axis in long else first for axis in own])
    return generic(inputs, _empty(sizes, element), maps, rank, lambda *x: compute(*x[:-1]))


def transposed(source: ir.Value, order: Sequence[int]) -> ir.Value:
    if list(order) == sorted(order):
        return source
    sizes, loops = sizes_of(source), dimensions(len(order))
    output = _empty([sizes[axis] for axis in order], element_type(source))
    map = [loops[list(order).index(axis)] for axis in range(len(order))]
    return generic([source], output, [map], len(order), lambda x, _: x)


def _empty(sizes: Sequence[Index], element: ir.Type | str) -> ir.Value:
    return tensor.empty(list(sizes), ir.Type.parse(str(element)))


def wrapped(index: Expr, size: Index) -> Expr:
    """An index that may count from the end, checked."""
    index, end = as_index(index), index_expr(size)
    index = (index < 0).select(index + end, index)
    check((index >= 0) & (index < end), "an index is out of range")
    return index
