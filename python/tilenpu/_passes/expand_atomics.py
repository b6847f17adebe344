"""Atomics on whole tiles that DMA lacks, as a load, vector arithmetic and a store."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._builders.elements import after_atomic
from tilenpu._driver import Pass, remark
from tilenpu._ir import before, find, is_used, kernels, replace
from tilenpu._ir.arith import Expr, known
from tilenpu._ir.shapes import elements
from tilenpu._ir.tickets import Ticket
from tilenpu._passes.to_hivm.access import LACKS_ATOMIC_DMA, has_atomic_dma
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class ExpandAtomics(Pass, name="tile-expand-atomics"):
    """Updates a tile at once, where no two of its elements can have one address.

    Expects: `tile` kernels that are not legalised yet.
    Guarantees: each such update stands between two barriers that are marked for
    `hivm-lock-atomics`. Other atomics stay, for DMA or a loop over their elements.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            for op in find(kernel, tile.AtomicOp):
                if (is_used(op.result) or not has_atomic_dma(op)) and _is_spread_out(op):
                    remark(op, f"this runs under a lock: {LACKS_ATOMIC_DMA}")
                    with before(op):
                        replace(op, _update(op))


def _is_spread_out(op: tile.AtomicOp) -> bool:
    """Whether it has several elements, and each axis steps over all that the finer ones reach."""
    axes = []
    for size, stride in zip(shape_of(op.value), map(known, op.strides), strict=True):
        if size > 1:
            axes.append((abs(stride) if isinstance(stride, int) else 0, size))
    reach = 0
    for step, size in sorted(axes):
        if step <= reach:
            return False
        reach += step * (size - 1)
    return op.indirect is None and elements(op.value) > 1


def _update(op: tile.AtomicOp) -> ir.Value:
    fields = ("base", "offset", "strides", "lower", "upper", "mask")
    address = {field: getattr(op, field) for field in fields}
    Ticket.INSIDE.mark(tile.BarrierOp())
    old = Expr(tile.LoadOp(result=op.result.type, **address).result)
    new = after_atomic(op.kind, old, Expr(op.value), op.expected)
    tile.StoreOp(value=new.value, **address)
    Ticket.LEAVING.mark(tile.BarrierOp())
    return old.value
