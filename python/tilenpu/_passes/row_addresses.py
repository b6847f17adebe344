"""The pass that keeps the addresses of gathered and scattered rows off the vector unit."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    clone,
    erase_dead_ops,
    find,
    is_elementwise,
    is_splat,
    is_tile,
    kernels,
    producer,
)
from tilenpu._ir.arith import Expr
from tilenpu._passes.buffer_instructions import ON_SCALARS, SHORTEST_DMA_ROW
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.granules import BLOCK_BITS
from tilenpu_dialects.mlir import ir

_MOST_OPS = 32
"""For each row. More would take longer than the row's DMA."""
_MOVES = (tile.BroadcastOp, tile.ReshapeOp)


@dataclass(frozen=True)
class ComputeRowsOnScalars(Pass, name="tile-compute-rows-on-scalars"):
    """Has the scalar unit compute each row's offset and mask, as it issues that row's DMA.

    Otherwise it would wait for the vector pipe to drain, and no load could run ahead.

    Expects: `tile` kernels, not yet legalised.
    Guarantees: short integer arithmetic that leads from loads to the `indirect` or the `mask` of
    an access by rows is a copy marked `tile.on_scalars`, which later passes leave to scalar code.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            accesses = find(kernel, tile.AccessOp)
            if sum(map(_mark_addresses, accesses)):
                erase_dead_ops(kernel)


def _mark_addresses(op: tile.AccessOp) -> bool:
    choosers = [each for each in (op.indirect, op.mask) if each is not None]
    if not choosers or not _moves_rows(op, choosers):
        return False
    recipe: list[ir.OpView] = []
    if not all(_collect(each, recipe) for each in choosers) or not any(map(is_elementwise, recipe)):
        return False
    copies: dict[ir.Value, ir.Value] = {}
    with before(op):
        for step in reversed(recipe):
            if step.result not in copies:
                copy = clone(step, copies)
                if is_elementwise(copy):
                    copy.attributes[ON_SCALARS] = ir.UnitAttr.get()
    for name in ("indirect", "mask"):
        for position in op.operand_indices(name):
            op.operands[position] = copies.get(op.operands[position], op.operands[position])
    return True


def _moves_rows(op: tile.AccessOp, choosers: list[ir.Value]) -> bool:
    """Whether each DMA moves many elements. Shorter rows go to the threads, if there are any."""
    if any(each.type.shape[-1] > 1 for each in choosers):
        return False
    least = 8 * SHORTEST_DMA_ROW if target_of(op).simt else BLOCK_BITS
    return bool(op.tile.type.shape[-1] * Expr(op.tile).width >= least)


def _collect(value: ir.Value, recipe: list[ir.OpView]) -> bool:
    """Adds the ops that make the tile, each before its operands. False if they do not qualify."""
    op = producer(value)
    if not is_tile(value) or is_splat(value) or isinstance(op, tile.ArangeOp):
        return True
    if isinstance(op, tile.LoadOp):
        return not Expr(value).is_float
    is_plain = isinstance(op, _MOVES) or is_elementwise(op)
    if op is None or not is_plain or len(op.results) > 1 or len(recipe) == _MOST_OPS:
        return False
    recipe.append(op)
    return not Expr(value).is_float and all(_collect(operand, recipe) for operand in op.operands)
