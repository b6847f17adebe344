"""What is known of the regions of reductions and scans."""

from __future__ import annotations

from tilenpu._ir import constant
from tilenpu._ir.arith import IDENTITIES
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


def has_identity(op: tile.CombineOp) -> bool:
    """Such a combiner also commutes. Any other is given its operands in the order of the axis."""
    return op.combiner in IDENTITIES


def identity(op: tile.CombineOp, type: ir.Type) -> ir.Value:
    if op.combiner == "arith.addf":
        return constant(-0.0, type)  # which keeps the sign of a sum of negative zeros
    return constant(IDENTITIES[str(op.combiner)](type.width), type)
