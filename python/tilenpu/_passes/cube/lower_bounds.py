"""The cube's DMA starts each row at a whole block, so it cannot skip a row's first elements."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.signs import is_natural
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._driver import Pass
from tilenpu._ir import before, kernels, replace, walk
from tilenpu._ir.arith import index_expr, index_value, known
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class DropLowerBounds(Pass, name="tile-drop-lower-bounds"):
    """Removes the test of a block pointer or a descriptor for indices below zero, beside a dot.

    Expects: `tile` kernels.
    Guarantees: in one with a dot, a load or a store has no lower bound that cannot be positive.
    One that is a multiple of the tile's size leaves out all or nothing, and is in the upper bound.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            ops = list(walk(kernel))
            if any(isinstance(op, tile.DotOp) for op in ops):
                for op in ops:
                    if isinstance(op, tile.LoadOp | tile.StoreOp) and op.lower:
                        with before(op):
                            _drop_bounds(op)


def _drop_bounds(op: tile.AccessOp) -> None:
    shape, lower = shape_of(op.tile), list(map(known, op.lower))
    upper = list(map(known, op.upper)) or list(shape)
    for axis, size in enumerate(shape):
        bound = symbolic(lower[axis], wraps=False)
        if _is_never_positive(bound):
            lower[axis] = 0
        elif bound.factor % size == 0:
            is_reached = index_expr(lower[axis]) <= 0
            lower[axis], upper[axis] = 0, is_reached.select(index_expr(upper[axis]), 0).value
    bounds = {
        "lower": list(map(index_value, lower)) if any(each != 0 for each in lower) else [],
        "upper": list(map(index_value, upper)) if upper != shape else [],
    }
    results = {"result": op.result.type} if isinstance(op, tile.LoadOp) else {}
    replace(op, list(op.rebuild(**bounds, **results).results))


def _is_never_positive(bound: Symbolic) -> bool:
    return all(
        n < 0 and all(atom.range.low >= 0 or _is_natural(atom) for atom in monomial)
        for monomial, n in bound.terms.items()
    )


def _is_natural(atom: object) -> bool:
    value = getattr(atom, "value", None)
    return value is not None and is_natural(value)
