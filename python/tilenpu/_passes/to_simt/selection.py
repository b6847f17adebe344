"""Which ops each compile mode gives to the threads."""

from __future__ import annotations

from collections.abc import Iterator

from tilenpu._analysis.layout import fills_blocks
from tilenpu._builders.addresses import axes_of, merge_contiguous, without_unit_axes
from tilenpu._driver import remark
from tilenpu._ir import (
    before,
    blocks_of,
    element_type,
    is_elementwise,
    is_splat,
    is_tile,
    is_used,
    name_of,
    users,
)
from tilenpu._ir.shapes import elements
from tilenpu._passes.buffer_instructions import FLOATS, ON_SCALARS, SHORTEST_DMA_ROW
from tilenpu._passes.to_ave import instructions as register_instructions
from tilenpu._passes.to_hivm.access import has_atomic_dma
from tilenpu._passes.to_hivm.scalar_loops import missing_instruction
from tilenpu._passes.to_simt.regions import moves_elements
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_FEWEST_ELEMENTS = 16
"""A scalar loop takes some 34 cycles an element, and entering a SIMT function 450."""


def vector_work(parent: ir.OpView) -> Iterator[ir.OpView]:
    """The ops that make or consume tiles, apart from control flow and what only prints them."""
    for block in blocks_of(parent):
        for op in block.operations:
            name = name_of(op)
            if name.startswith("scf."):
                yield from vector_work(op)
            elif name == "arith.constant":
                yield from [op] if is_splat(op.result) else []
            elif (
                (is_elementwise(op) or name.startswith(("tile.", "tensor.")))
                and name not in ("tile.print", "tensor.empty")
                and any(map(is_tile, (*op.operands, *op.results)))
            ):
                yield op


def irregular_work(kernel: ir.OpView) -> set[ir.OpView]:
    """What would otherwise be a scalar loop, and the ops that only compute addresses for it."""
    chosen: set[ir.OpView] = set()
    addresses: set[ir.Value] = set()
    for op in reversed(list(vector_work(kernel))):
        reason = _lacks_dma(op) if isinstance(op, tile.AccessOp) else _lacks_instruction(op)
        if reason:
            remark(op, f"this runs as SIMT code, beside the kernel's SIMD code: {reason}")
            chosen.add(op)
            if isinstance(op, tile.AccessOp):
                addresses.update(each for each in (op.indirect, op.mask) if each is not None)
        elif (is_elementwise(op) or moves_elements(op)) and all(
            result in addresses
            and all(u in chosen and u.operation.block == op.operation.block for u in users(result))
            for result in op.results
        ):
            chosen.add(op)
            addresses.update(filter(is_tile, op.operands))
    return chosen


def _lacks_instruction(op: ir.OpView) -> str | None:
    tiles = [value for value in (*op.operands, *op.results) if is_tile(value)]
    if max(map(elements, tiles)) < _FEWEST_ELEMENTS or register_instructions.executes(op):
        return None
    if ON_SCALARS in op.attributes:
        return None
    element = str(element_type(tiles[0]))
    if is_elementwise(op):
        return missing_instruction(op) if all(map(is_tile, op.operands)) else None
    is_missing = (
        isinstance(op, tile.MapOp | tile.DotOp | tile.HistogramOp)
        or (isinstance(op, tile.CombineOp) and (op.combiner is None or element == "f64"))
        or (isinstance(op, tile.SortOp) and element not in FLOATS)
    )
    return f"the vector unit has no such '{name_of(op)}' of {element}" if is_missing else None


def _lacks_dma(op: tile.AccessOp) -> str | None:
    if elements(op.tile) == 1:
        return None
    if isinstance(op, tile.AtomicOp) and (is_used(op.result) or not has_atomic_dma(op)):
        return "DMA has atomic add, max and min only, and does not return old values"
    element = element_type(op.tile)
    is_strided = op.indirect is None and op.mask is None
    if is_strided and fills_blocks(op.tile.type.shape[-1], element):
        return None
    with before(op):
        *rows, row = merge_contiguous(without_unit_axes(axes_of(op)))
    if row.irregular:
        return "each element has its own address or mask"
    if (
        not is_strided
        and rows
        and rows[-1].irregular
        and row.size * element.width < SHORTEST_DMA_ROW * 8
    ):
        return "each short row has its own address or mask"
    if rows and not fills_blocks(row.size, element):
        return "its rows are not a multiple of 32 bytes"
    return None
