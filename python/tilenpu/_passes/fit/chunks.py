"""Loops over the chunks of an axis, and what joins one chunk's results to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilenpu._analysis.axes import Axis
from tilenpu._ir import (
    broadcast,
    clone,
    constant,
    element_type,
    inline,
    is_elementwise,
    is_tile,
    name_of,
    recreate,
    shaped,
    splat,
)
from tilenpu._ir.arith import Expr, index_expr, is_number
from tilenpu._ir.control import carrying_loop
from tilenpu._passes.fit.narrowing import Window, extract_window
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Tiles = list[ir.Value]


def for_each_chunk(
    total: int,
    size: int,
    body: Callable[[Window, Tiles], Tiles],
    initial: Sequence[ir.Value] = (),
    start: int = 0,
) -> Tiles:
    """Builds `body` in a loop over the whole chunks from `start`, and again for a shorter last."""
    count, rest = divmod(total - start, size)
    carried = list(initial)
    if count == 1:
        carried = body(Window(start, size, total), carried)
    elif count:
        carried = carrying_loop(
            start, total - rest, carried, lambda at, old: body(Window(at, size, total), old), size
        )
    return body(Window(total - rest, rest, total), carried) if rest else carried


def describe(value: ir.Value) -> str:
    return "x".join([*map(str, shape_of(value)), str(element_type(value))])


def describe_cut(axis: Axis, total: int, size: int) -> str:
    """Such as "4 chunks of 16x64xf32"."""
    shape = Window(0, size, total).shape_of(axis)
    chunk = "x".join([*map(str, shape), str(element_type(axis.value))])
    return f"{-(-total // size)} chunks of {chunk}"


def initial_totals(op: tile.CombineOp) -> Tiles:
    """Stand-ins for the totals before the first chunk: a combiner's identity is not known."""
    shape = tile.ReduceOp.output_shape(shape_of(op.inputs[0]), op.axis)
    return [constant(0, shaped(shape, element_type(value))) for value in op.inputs]


def continued(op: tile.CombineOp, totals: Tiles, window: Window) -> Tiles:
    """The results of a chunk's reduction or scan, given the totals of the chunks before it."""
    if is_number(window.start, 0):
        return op.outputs
    earlier = [broadcast(total, shape_of(op.outputs[0])) for total in totals]
    combined = _combine(op.block, [*earlier, *op.outputs])
    if isinstance(window.start, int):
        return combined
    is_first = index_expr(window.start).equals(0)
    pairs = zip(op.outputs, combined, strict=True)
    return [is_first.select(Expr(alone), Expr(both)).value for alone, both in pairs]


def scan_totals(op: tile.ScanOp, results: Tiles) -> Tiles:
    length = shape_of(results[0])[op.axis]
    last = Window(0 if op.reverse else length - 1, 1, length)
    return [extract_window(Axis(result, op.axis), last) for result in results]


def _combine(block: ir.Block, tiles: Tiles) -> Tiles:
    """Applies a combiner to each element of the tiles."""
    *body, end = block.operations
    shape = shape_of(tiles[0])
    if not all(is_elementwise(op) or name_of(op) == "arith.constant" for op in body):
        mapped = tile.MapOp(tiles, outputs=[shaped(shape, value.type) for value in end.operands])
        types = list(block.arguments.types)
        copy = mapped.body.blocks.append(*types, arg_locs=[mapped.location] * len(types))
        with ir.InsertionPoint(copy):
            tile.YieldOp(inline(block, list(copy.arguments)))
        return mapped.outputs
    values = dict(zip(block.arguments, tiles, strict=True))

    def as_tile(scalar: ir.Value) -> ir.Value:
        value = values.get(scalar, scalar)
        return value if is_tile(value) else splat(value, shape)

    for op in body:
        if is_elementwise(op):
            types = [shaped(shape, result.type) for result in op.results]
            results = recreate(op, [*map(as_tile, op.operands)], types)
            values.update(zip(op.results, results, strict=True))
        else:
            clone(op, values)
    return [*map(as_tile, end.operands)]
