"""Builds reductions."""

from tilenpu._ir import append_block, element_type
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


def reduce_along(value: ir.Value, axis: int, combiner: str) -> ir.Value:
    """Combines the elements along an axis with the op of that name."""
    op = tile.ReduceOp([value], axis=axis)
    block = append_block(op.body, [element_type(value)] * 2)
    with ir.InsertionPoint(block):
        a, b = map(Expr, block.arguments)
        tile.YieldOp([a.apply(combiner, b).value])
    return op.outputs[0]
