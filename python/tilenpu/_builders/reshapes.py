"""Turns `tile.reshape` into views, once lowering has made all that it needs."""

from __future__ import annotations

import math

from tilenpu._builders import memrefs
from tilenpu._ir import (
    before,
    build,
    element_type,
    find,
    is_used,
    producer,
    replace,
    shaped,
)
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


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
    reshapes = find(kernel, tile.ReshapeOp)
    for op in reshapes:
        if isinstance(earlier := producer(op.source), tile.ReshapeOp):
            op.source = earlier.source
    for op in reversed(reshapes):
        with before(op):
            is_needed = op.source.type != op.result.type and is_used(op.result)
            replace(op, _as_views(op) if is_needed else op.source)
