"""Lowers `tile` to `hivm`: a vector or DMA instruction where the chip has one, else a loop."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from tilenpu._builders.reshapes import lower_reshapes
from tilenpu._driver import Pass, run_pipeline
from tilenpu._hivm.entry import mark_as_entry, place_in_global_memory
from tilenpu._hivm.levels import Level, update_level
from tilenpu._ir import (
    before,
    blocks_of,
    erase_dead_ops,
    is_dead,
    is_elementwise,
    is_tile,
    kernels,
    name_of,
    replace,
)
from tilenpu._passes.tails.marks import pass_bound_on
from tilenpu._passes.to_hivm import access, elementwise, movement, program, ranks, reductions
from tilenpu._passes.to_hivm.scalar_loops import Lowering
from tilenpu._passes.units import VectorUnit
from tilenpu._support.errors import UnsupportedError
from tilenpu._targets import target_of
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir

_RULES: Mapping[str, Lowering] = {
    **access.RULES,
    **movement.RULES,
    **program.RULES,
    **ranks.RULES,
    **reductions.RULES,
}
# Reshapes are lowered last, and a yield goes with its region.
_LEFT_FOR_NOW = (tile.ReshapeOp, tile.YieldOp)


@dataclass(frozen=True)
class ConvertTileToHivm(Pass, name="convert-tile-to-hivm"):
    """Chooses the instructions for the vector core.

    Expects: legalised `tile` kernels whose grid is folded and whose dots are lowered.
    Guarantees: `hivm` ops on dense tensors, each with element types and row alignment that the
    chip has. Everything else is a scalar loop, with a remark that says why. On a chip with
    vector registers, what they can compute is left for `convert-tile-to-ave`.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            unit = VectorUnit.of(target_of(kernel))
            place_in_global_memory(kernel)
            _lower_nested(kernel, unit)
            if not unit.has_registers:
                lower_reshapes(kernel)
            erase_dead_ops(kernel)
            mark_as_entry(kernel)
        run_pipeline(module, ["cse"])
        update_level(module, Level.UNFINISHED_HIVM)


def _lower_nested(parent: ir.OpView, unit: VectorUnit) -> None:
    """Goes backwards, so that an op can absorb its operands' producers, which are then dead."""
    for block in blocks_of(parent):
        for op in reversed(list(block.operations)):
            if is_dead(op):
                erase(op)
                continue
            if unit.has_registers and unit.executes(op):
                continue
            # First, as a scalar loop copies the region of the op that it is for.
            _lower_nested(op, unit)
            if rule := _rule_for(op):
                with before(op):
                    values = rule(unit, op)
                if values is not None:
                    pass_bound_on(op, [values] if isinstance(values, ir.Value) else values)
                    replace(op, values)


def _rule_for(op: ir.OpView) -> Lowering | None:
    if is_elementwise(op):
        return elementwise.lower if is_tile(op.results[0]) else None
    rule = _RULES.get(name_of(op))
    if rule is None and isinstance(op, tile.TileOp) and not isinstance(op, _LEFT_FOR_NOW):
        raise UnsupportedError.at(op, f"'{name_of(op)}' must be lowered before the vector code")
    return rule
