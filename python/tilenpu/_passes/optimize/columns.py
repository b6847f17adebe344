"""Transposes a tile on the chip if it is stored to a matrix whose columns are contiguous."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._builders.views import transposed
from tilenpu._driver import Pass
from tilenpu._ir import before, constant_of, element_type, kernels, walk
from tilenpu._targets import target_of
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_SQUARE = 16
"""The vector unit transposes squares of this side."""


@dataclass(frozen=True)
class StoreColumns(Pass, name="tile-store-columns"):
    """Stores whole columns in place of single elements, where DMA only moves contiguous rows.

    Expects: `tile` kernels.
    Guarantees: a store of a large matrix under bounds alone, whose first stride is 1 and whose
    last is not, stores the transposed tile. A chip with registers has no need of that.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in (each for each in kernels(module) if not target_of(each).registers):
            for op in [op for op in walk(kernel) if _has_contiguous_columns(op)]:
                with before(op):
                    turned = {
                        name: getattr(op, name)[::-1] for name in ("strides", "lower", "upper")
                    }
                    op.rebuild(value=transposed(op.value), **turned)
                erase(op)


def _has_contiguous_columns(op: ir.OpView) -> bool:
    if not isinstance(op, tile.StoreOp) or len(op.strides) != 2:
        return False
    down, across = map(constant_of, op.strides)
    return (
        down == 1
        and across not in (0, 1)
        and op.mask is None
        and op.indirect is None
        and element_type(op.value).width in (16, 32)
        and all(size % _SQUARE == 0 for size in shape_of(op.value))
    )
