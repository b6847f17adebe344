"""How a bound gets from tiles to buffers, which have static shapes until they are planned.

A mark at the start of the kernel holds the number of parts that are needed, and each op that may
stop there names that mark.
"""

from __future__ import annotations

from collections.abc import Iterable

from tilenpu._ir import name_of, producer
from tilenpu_dialects import annotation, hivm
from tilenpu_dialects.mlir import ir

PART = 512
"""Elements. Three foldings of a reduction leave one repeat of them."""
BOUND = "tilenpu.bound"
PARTS = "tilenpu.parts"


def _number(number: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(32), number)


def declare_bound(needed: ir.Value, number: int, parts: int) -> None:
    annotation.MarkOp(needed, attributes={BOUND: _number(number), PARTS: _number(parts)})


def mark_bounded(op: ir.OpView, number: int) -> None:
    op.attributes[BOUND] = _number(number)


def pass_bound_on(op: ir.OpView, values: Iterable[ir.Value]) -> None:
    """To the instructions that give these values in its place. Its operands are not lowered yet."""
    for maker in filter(None, map(producer, values)) if BOUND in op.attributes else ():
        if isinstance(maker, hivm.ElementwiseOp | hivm.VReduceOp):
            maker.attributes[BOUND] = op.attributes[BOUND]
            pass_bound_on(op, maker.inputs)
        elif name_of(maker) in ("tile.reshape", "tensor.extract_slice"):
            pass_bound_on(op, [maker.operands[0]])
