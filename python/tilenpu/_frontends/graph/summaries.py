"""Extremes of whole tensors. The kernel that stores one leaves those of each core too."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tilenpu._frontends.graph import views
from tilenpu._frontends.graph.expressions import Summary
from tilenpu._frontends.graph.function import KernelFunction
from tilenpu._frontends.graph.generics import Generic
from tilenpu._ir import name_of, only_element, producer, reshape, shaped, users
from tilenpu._ir.arith import index_value, mul, to_index
from tilenpu._ir.reductions import reduce_along
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

PARTS = 2
"""Of each program, as each vector core of a block has its own half."""


def unshaped(value: ir.Value) -> ir.Value:
    while name_of(producer(value)) in views.RESHAPES:
        value = value.owner.operands[0]
    return value


def wanted_of(value: ir.Value) -> Iterator[str]:
    """The combiners that summarise the tensor."""
    for op in users(value):
        if name_of(op) in views.RESHAPES:
            yield from wanted_of(op.result)
        elif name_of(op) == "linalg.generic" and op.operands[0] == value:
            yield from filter(None, [Generic(op).summary])


def store_parts(
    value: ir.Value, summary: Summary, function: KernelFunction, is_shared: bool
) -> None:
    """`value` has the extremes of all the program's tiles, element by element."""
    shape = shape_of(value)
    if not is_shared:
        value = reshape(value, [1, math.prod(shape)])
    elif len(shape) > 1 and shape[0] % PARTS == 0:
        value = reshape(value, [PARTS, shape[0] // PARTS, *shape[1:]])
    else:
        value = reshape(value, [1, *shape])
    for axis in range(1, len(shape_of(value))):
        value = reduce_along(value, axis, summary.combiner)
    value = reshape(value, shape_of(value)[:1])
    if shape_of(value) != [PARTS]:
        value = tile.BroadcastOp(value, result=shaped([PARTS], summary.type)).result
    first = index_value(mul(to_index(tile.ProgramIdOp(axis=0).result), PARTS))
    base = function.argument(summary.buffer)
    tile.StoreOp(value=value, base=base, offset=first, strides=[index_value(1)])


def combine_parts(summary: Summary, function: KernelFunction) -> ir.Value:
    parts = tile.LoadOp(
        base=function.argument(summary.buffer),
        offset=index_value(0),
        strides=[index_value(1)],
        result=shaped(shape_of(summary.buffer), summary.type),
    )
    return only_element(reduce_along(parts.result, 0, summary.combiner))
