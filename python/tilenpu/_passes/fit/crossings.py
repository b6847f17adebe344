"""Separates the cube's tiles from the vector unit's, so that each can have chunks of its own size.

The two cores exchange tiles through the workspace in any case, so this adds no traffic.
"""

from __future__ import annotations

from tilenpu._analysis.control_flow import uses_of
from tilenpu._ir import before, constant, is_tile, producer, replace, walk
from tilenpu._ir.arith import Expr
from tilenpu._passes.cube.capabilities import is_cube_dot, swaps_rows_and_columns
from tilenpu._passes.fit.spaces import (
    Space,
    is_loadable,
    space_of_result,
    space_of_use,
    starts_on_cube,
)
from tilenpu._passes.fit.spilling import spill
from tilenpu._passes.fit.tile_limits import Limits
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


def separate_cores(kernel: ir.OpView, limits: Limits) -> bool:
    """Spills each tile that passes between the cores and does not fit UB. True if any was."""
    changed = False
    for dot in list(filter(is_cube_dot, walk(kernel))):
        for position in (0, 1):
            changed |= _spill_operand(dot.operands[position], limits)
        if limits.exceeds(dot.acc) and not starts_on_cube(dot.acc):
            with before(dot):
                replace(dot, [_product_then_sum(dot)])
            changed = True
    for value in _tiles(kernel):
        if limits.exceeds(value) and space_of_result(value) is Space.L0C:
            uses = [use for use in uses_of(value) if space_of_use(use) is Space.UB]
            if uses:
                spill(value, "it passes from the cube to the vector unit", uses)
                changed = True
    return changed


def _tiles(kernel: ir.OpView) -> list[ir.Value]:
    return [result for op in walk(kernel) for result in op.results if is_tile(result)]


def _spill_operand(value: ir.Value, limits: Limits) -> bool:
    if is_loadable(value) or not limits.exceeds(value):
        return False
    while swaps_rows_and_columns(producer(value)):
        value = value.owner.operands[0]
    spill(value, "it passes from the vector unit to the cube")
    return True


def _product_then_sum(dot: tile.DotOp) -> ir.Value:
    product = dot.rebuild(acc=constant(0, dot.acc.type)).result
    return (Expr(dot.acc) + Expr(product)).value
