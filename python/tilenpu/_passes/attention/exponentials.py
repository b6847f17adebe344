"""The vector unit has `exp`, but an `exp2` that is exact at integers takes ten instructions."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilenpu._analysis.control_flow import slots_of
from tilenpu._driver import Pass
from tilenpu._ir import before, kernels, name_of, replace, walk
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_CONTINUOUS = {
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "negf", "extf", "truncf")),
    *(f"arith.{name}" for name in ("maximumf", "maxnumf", "minimumf", "minnumf", "select")),
    *(f"math.{name}" for name in ("exp", "exp2", "tanh", "fma")),
    *(f"tile.{name}" for name in ("reshape", "broadcast", "transpose", "reduce")),
}


@dataclass(frozen=True)
class CheapenExponentials(Pass, name="tile-cheapen-exponentials"):
    """Computes the `exp2` of scores as an `exp`.

    Expects: `tile` kernels.
    Guarantees: an `exp2` of f32 changes only if its argument comes from a product of floats, with
    no rounding to whole numbers between. Its relative error grows by 1e-7 times that argument.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            ops = list(walk(kernel))
            powers = [op for op in ops if name_of(op) == "math.exp2"]
            scores = _from_products(ops) if powers else set()
            for op in powers:
                if op.result in scores and (x := Expr(op.operands[0])).element == "f32":
                    with before(op):
                        replace(op, (x * math.log(2)).apply("math.exp").value)


def _from_products(ops: list[ir.OpView]) -> set[ir.Value]:
    reached: set[ir.Value] = set()
    for op in ops:
        if (isinstance(op, tile.DotOp) and Expr(op.result).is_float) or (
            name_of(op) in _CONTINUOUS and not reached.isdisjoint(op.operands)
        ):
            reached.update(op.results)
        elif name_of(op) == "scf.yield":
            for slot in slots_of(op.parent.opview):
                if any(source.value in reached for source in slot.sources):
                    reached.update(slot.targets)
    return reached
