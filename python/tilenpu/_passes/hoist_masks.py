"""A mask takes several instructions to make on a 910B, and only a bit an element to keep."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.control_flow import is_loop
from tilenpu._driver import Pass
from tilenpu._ir import (
    ancestors,
    before,
    clone,
    erase_dead_ops,
    find,
    is_elementwise,
    is_inside,
    is_tile,
    kernels,
    name_of,
    producer,
)
from tilenpu._ir.shapes import elements
from tilenpu._targets import target_of
from tilenpu_dialects.mlir import ir

_SOURCES = ("arith.constant", "tensor.splat", "tile.arange", "tile.broadcast", "tile.reshape")
_MOST_OPS = 48
_SHARE_OF_UB = 48
"""The masks that are kept take this fraction of UB at most, inverted."""


@dataclass(frozen=True)
class HoistMasks(Pass, name="tile-hoist-masks"):
    """Makes a selection's mask ahead of the loops in which it does not change.

    Expects: legalised `tile` kernels, for a chip that packs masks into bits.
    Guarantees: a mask that comes from indices and scalars alone, as `columns < n` does, is
    computed once. It alone is kept through the loop, not the tiles that it was made from.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            selections = find(kernel, "arith.select")
            room, hoisted = 8 * target_of(kernel).ub_size // _SHARE_OF_UB, False
            for mask in dict.fromkeys(op.operands[0] for op in selections):
                if is_tile(mask) and elements(mask) <= room and _hoist(mask):
                    room, hoisted = room - elements(mask), True
            if hoisted:
                erase_dead_ops(kernel)


def _hoist(mask: ir.Value) -> bool:
    maker = producer(mask)
    for loop in reversed(list(filter(is_loop, ancestors(maker)[1:]))) if maker else ():
        recipe: dict[ir.Value, ir.OpView] = {}
        if _collect(mask, loop, recipe, _MOST_OPS):
            copies: dict[ir.Value, ir.Value] = {}
            with before(loop):
                for op in recipe.values():
                    clone(op, copies)
            mask.replace_all_uses_with(copies[mask])
            return True
    return False


def _collect(
    value: ir.Value, loop: ir.OpView, recipe: dict[ir.Value, ir.OpView], depth: int
) -> bool:
    """Adds the loop's ops that make the value, in order. False if it may change in the loop."""
    if value in recipe or not is_inside(value, loop):
        return True
    op = producer(value)
    if op is None or not (is_elementwise(op) or name_of(op) in _SOURCES) or len(recipe) >= depth:
        return False
    if not all(_collect(operand, loop, recipe, depth - 1) for operand in op.operands):
        return False
    recipe[value] = op
    return True
