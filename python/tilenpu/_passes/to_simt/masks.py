"""Keeps masks as bytes outside the threads' functions, where SIMD code would have to pack them."""

from __future__ import annotations

from tilenpu._builders.masks import carry_as_bytes, is_mask, mask_to_bytes, stored_bytes
from tilenpu._ir import before, build, by_name, element_type, find, rewrite
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


def pass_as_bytes(kernel: ir.OpView) -> None:
    """Afterwards control flow, scalar code and prints take no tile of `i1`."""
    carry_as_bytes(kernel)
    rewrite(kernel, by_name({"tensor.extract": [_extract_byte]}))
    for op in find(kernel, tile.PrintOp):
        for position, value in enumerate(op.operands):
            if is_mask(value):
                with before(op):
                    op.operands[position] = mask_to_bytes(value)


def _extract_byte(op: ir.OpView) -> ir.Value | None:
    source, *indices = op.operands
    if not is_mask(source):
        return None
    stored = mask_to_bytes(source)
    return Expr(build("tensor.extract", [stored, *indices], element_type(stored))).differs(0).value


def skip_round_trips(kernel: ir.OpView) -> None:
    """A function takes the bytes of a mask as an earlier one left them."""
    rewrite(kernel, by_name({"arith.extui": [_original_bytes]}))


def _original_bytes(op: ir.OpView) -> ir.Value | None:
    [mask] = op.operands
    is_round_trip = str(element_type(op.result)) == "i8" and stored_bytes(mask) is not None
    return mask_to_bytes(mask) if is_round_trip else None
