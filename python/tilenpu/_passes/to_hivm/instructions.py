"""Builds single vector instructions on tiles of any shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tilenpu._ir import constant, element_type, is_tile, reshape, splat, with_element
from tilenpu._ir.arith import Expr
from tilenpu._passes.to_hivm.views import empty
from tilenpu._targets import target_of
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def flat(value: ir.Value) -> ir.Value:
    return reshape(value, [math.prod(shape_of(value))]) if is_tile(value) else value


def on_elements(
    instruction: type[ir.OpView], operands: Sequence[ir.Value], result: ir.Type, **fields: Any
) -> ir.Value:
    """An element-wise instruction. It runs over one axis, where rows need no alignment."""
    destination = empty([math.prod(result.shape)], result.element_type)
    op = instruction(src=list(map(flat, operands)), dst=[destination], **fields)
    return reshape(op.results[0], result.shape)


def bitcast(value: ir.Value, element: ir.Type | str) -> ir.Value:
    return hivm.BitcastOp(value, result=with_element(value, element)).result


def has_registers() -> bool:
    """Whether vector work that is built here must stay upstream's, for a vector function."""
    return target_of(ir.InsertionPoint.current.block.owner).registers is not None


def unpacked(mask: ir.Value, element: str) -> ir.Value:
    """The scalar unit cannot address the bits of a mask, so it reads zeros and ones."""
    if has_registers():
        return Expr(mask).cast("uitofp" if element == "f16" else "extui", element).value
    return on_elements(hivm.VCastOp, [mask], with_element(mask, element))


def halves_to_mask(halves: ir.Value) -> ir.Value:
    if has_registers():
        return Expr(halves).differs(0).value
    operands, mode = [halves, constant(0, "f16")], hivm.CompareMode.NE
    return on_elements(hivm.VCmpOp, operands, with_element(halves, "i1"), compare_mode=mode)


def fill(scalar: ir.Value, shape: Sequence[int]) -> ir.Value:
    match str(scalar.type):
        case "i1":
            return halves_to_mask(fill(Expr(scalar).cast("uitofp", "f16").value, shape))
        case "f64":
            return bitcast(fill(Expr(scalar).cast("bitcast", "i64").value, shape), "f64")
    if has_registers():
        return splat(scalar, shape)
    destination = empty([math.prod(shape)], element_type(scalar))
    return reshape(hivm.VBrcOp(src=scalar, dst=destination).results[0], shape)


def merge_axes(shape: Sequence[int], *narrower: Sequence[int]) -> list[list[int]]:
    """`shape` and shapes that broadcast to it, each with as few axes as keeps that so."""
    merged: list[list[int]] = []
    for sizes in zip(shape, *narrower, strict=True):
        if sizes[0] == 1:
            continue
        if merged and [size == 1 for size in merged[-1]] == [size == 1 for size in sizes]:
            merged[-1] = [a * b for a, b in zip(merged[-1], sizes, strict=True)]
        else:
            merged.append(list(sizes))
    return [list(each) for each in zip(*merged or [[1] * (1 + len(narrower))], strict=True)]


def around_axis(shape: Sequence[int], axis: int) -> tuple[list[int], int]:
    """The shape with the axes on either side of `axis` merged, and where that axis then is."""
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    leading = [outer] if outer > 1 else []
    return [*leading, shape[axis], *([inner] if inner > 1 else [])], len(leading)
