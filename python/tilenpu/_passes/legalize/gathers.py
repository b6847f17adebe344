"""What a vector unit that gathers within UB can do in place of a scalar loop."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilenpu._builders.instructions import flat
from tilenpu._builders.views import indices_along, part_of
from tilenpu._ir import (
    Rule,
    clone,
    constant,
    element_type,
    is_elementwise,
    name_of,
    recreate,
    reshape,
    shaped,
    splat,
)
from tilenpu._ir.arith import Expr, index_expr
from tilenpu._ir.control import carrying_loop
from tilenpu._passes.buffer_instructions import ELEMENTS
from tilenpu._passes.to_ave import instructions
from tilenpu._passes.to_hivm.reductions import scan_obstacle
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def _picked(source: ir.Value, indices: Expr, axis: int) -> Expr:
    return Expr(tile.GatherOp(source, indices.value, axis=axis).result)


def _join(op: tile.JoinOp) -> ir.Value | None:
    if str(element_type(op.result)) not in ELEMENTS:
        return None
    index = Expr(indices_along([math.prod(shape_of(op.result))], 0))
    even, odd = (_picked(flat(half), index >> 1, 0) for half in op.operands)
    return reshape((index & 1).equals(0).select(even, odd).value, shape_of(op.result))


def _is_plain_arithmetic(op: tile.CombineOp) -> bool:
    *body, _ = op.block.operations
    values = [*op.block.arguments, *(v for each in body for v in (*each.operands, *each.results))]
    return all(name_of(each).startswith("arith.") for each in body) and all(
        str(value.type) in ELEMENTS for value in values
    )


def _on_tiles(block: ir.Block, arguments: Sequence[ir.Value]) -> list[Expr]:
    """What a combiner gives, for whole tiles."""
    shape, tiles = shape_of(arguments[0]), dict(zip(block.arguments, arguments, strict=True))

    def as_tile(scalar: ir.Value) -> ir.Value:
        return tiles[scalar] if scalar in tiles else splat(scalar, shape)

    *body, end = block.operations
    for op in body:
        if is_elementwise(op):
            types = [shaped(shape, result.type) for result in op.results]
            results = recreate(op, list(map(as_tile, op.operands)), types)
        else:
            results = [splat(clone(op, {}).result, shape)]
        tiles.update(zip(op.results, results, strict=True))
    return [Expr(as_tile(value)) for value in end.operands]


def _scan_by_doubling(op: tile.CombineOp, reverse: bool) -> list[ir.Value]:
    """Each step combines every element with the one that is twice as far back as the last."""
    shape, axis = shape_of(op.inputs[0]), op.axis
    last = shape[axis] - 1

    def step(number: ir.Value, values: list[ir.Value]) -> list[ir.Value]:
        distance = (index_expr(1) << Expr(number)).cast("index_cast", "i32")
        start = distance if reverse else Expr(constant(0, "i32")) - distance
        other = Expr(indices_along(shape, axis, start.value))
        exists = other <= last if reverse else other >= 0
        clamped = other.minimum(last) if reverse else other.maximum(0)
        so_far = [_picked(value, clamped, axis).value for value in values]
        pairs = zip(_on_tiles(op.block, [*so_far, *values]), values, strict=True)
        return [exists.select(combined, Expr(own)).value for combined, own in pairs]

    return carrying_loop(0, last.bit_length(), op.inputs, step)


def _scan(op: tile.ScanOp) -> list[ir.Value] | None:
    if scan_obstacle(op) is None or not _is_plain_arithmetic(op):
        return None
    return _scan_by_doubling(op, op.reverse)


def _reduce(op: tile.ReduceOp) -> list[ir.Value] | None:
    if instructions.executes(op) or not _is_plain_arithmetic(op):
        return None
    shape = shape_of(op.outputs[0])
    starts = [whole - part for whole, part in zip(shape_of(op.inputs[0]), shape, strict=True)]
    return [part_of(each, starts, shape) for each in _scan_by_doubling(op, reverse=False)]


RULES: dict[str, Rule] = {"tile.join": _join, "tile.reduce": _reduce, "tile.scan": _scan}
