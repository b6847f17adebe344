"""Turns `tile.reshape` into views, once lowering has made all that it needs."""

from __future__ import annotations

import math

from tilenpu._builders import memrefs
from tilenpu._ir import (
    build,
    by_name,
    element_type,
    producer,
    reshape,
    rewrite,
    shaped,
    walk,
)
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def _merged(op: tile.ReshapeOp) -> ir.Value | None:
    if isinstance(earlier := producer(op.source), tile.ReshapeOp):
        return reshape(earlier.source, shape_of(op.result))
    return op.source if op.source.type == op.result.type else None


def _as_views(op: tile.ReshapeOp) -> ir.Value:
    """Tiles are dense, so that any reshape is a view: to one axis, and from there."""
    value, shape = op.source, shape_of(op.result)
    if (rank := len(shape_of(value))) > 1:
        flat = shaped([math.prod(shape)], element_type(value))
        value = build(
            "tensor.collapse_shape",
            [value],
            flat,
            reassociation=memrefs.reassociation([range(rank)]),
        )
    if len(shape) == 1:
        return value
    return build(
        "tensor.expand_shape",
        [value],
        op.result.type,
        reassociation=memrefs.reassociation([range(len(shape))]),
        static_output_shape=ir.DenseI64ArrayAttr.get(shape),
    )


def lower_reshapes(kernel: ir.OpView) -> None:
    """The rules reshape freely. Most of those reshapes cancel."""
    if not any(isinstance(op, tile.ReshapeOp) for op in walk(kernel)):
        return
    rewrite(kernel, by_name({"tile.reshape": [_merged]}))
    rewrite(kernel, by_name({"tile.reshape": [_as_views]}))
