"""The pass that keeps what a reduction gives on the vector unit."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    broadcast,
    erase_dead_ops,
    is_elementwise,
    is_tile,
    kernels,
    name_of,
    recreate,
    replace,
    reshape,
    shaped,
    splat,
    walk,
)
from tilenpu._passes.to_ave.instructions import ELEMENTS
from tilenpu._passes.to_ave.positions import long_axes
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class KeepScalarsInTiles(Pass, name="tile-keep-scalars-in-tiles"):
    """Computes on tiles of one element what would go to the scalar unit and come back.

    Expects: `tile` kernels, not yet legalised.
    Guarantees: no tile is filled with a scalar that arithmetic made from the only element of
    another. One vector function can then both reduce a tile and use the result.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            tiles: dict[ir.Value, ir.Value] = {}
            for op in list(walk(kernel)):
                if name_of(op) == "tensor.splat" and op.operands[0] in tiles:
                    with before(op):
                        shape = shape_of(op.result)
                        single = reshape(tiles[op.operands[0]], [1] * len(shape))
                        replace(op, broadcast(single, shape))
                elif (twin := _as_tile(op, tiles)) is not None:
                    tiles[op.result] = twin
            if tiles:
                erase_dead_ops(kernel)


def _as_tile(op: ir.OpView, tiles: dict[ir.Value, ir.Value]) -> ir.Value | None:
    """Builds the op's scalar result again as a tile, if it comes from one."""
    operands = list(op.operands)
    is_extracted = name_of(op) == "tensor.extract" and not long_axes(shape_of(operands[0]))
    is_derived = any(value in tiles for value in operands) and is_elementwise(op)
    if not (is_extracted or is_derived) or len(op.results) != 1 or is_tile(op.result):
        return None
    scalars = [op.result] if is_extracted else [op.result, *operands]
    if any(str(value.type) not in ELEMENTS for value in scalars):
        return None
    with before(op):
        if is_extracted:
            return reshape(operands[0], [1])
        twins = [tiles[value] if value in tiles else splat(value, [1]) for value in operands]
        return recreate(op, twins, [shaped([1], op.result.type)])[0]
