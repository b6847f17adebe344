"""What is known of the regions of reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable

from tilenpu._ir import constant
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

# The commutative combiners, each with its identity for a given width.
_IDENTITIES: dict[str, Callable[[int], float]] = {
    **dict.fromkeys(("arith.addi", "arith.ori", "arith.xori", "arith.maxui"), lambda width: 0),
    **dict.fromkeys(("arith.muli", "arith.mulf"), lambda width: 1),
    **dict.fromkeys(("arith.andi", "arith.minui"), lambda width: -1),
    **dict.fromkeys(("arith.maxnumf", "arith.minnumf"), lambda width: math.nan),
    "arith.addf": lambda width: -0.0,
    "arith.maximumf": lambda width: -math.inf,
    "arith.minimumf": lambda width: math.inf,
    "arith.maxsi": lambda width: -(1 << width - 1),
    "arith.minsi": lambda width: (1 << width - 1) - 1,
}


def has_identity(op: tile.CombineOp) -> bool:
    """Such a combiner also commutes. Any other is given its operands in the order of the axis."""
    return op.combiner in _IDENTITIES


def identity(op: tile.CombineOp, type: ir.Type) -> ir.Value:
    return constant(_IDENTITIES[str(op.combiner)](type.width), type)
