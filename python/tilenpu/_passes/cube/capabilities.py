"""What the cube core can read, keep and write without the vector core's help."""

from __future__ import annotations

from itertools import islice
from typing import TypeGuard

from tilenpu._analysis.control_flow import FOR_BOUNDS
from tilenpu._analysis.layout import block_elements
from tilenpu._ir import block_of, blocks_of, constant_of, element_type, name_of, producer, users
from tilenpu._ir.arith import predicate_of
from tilenpu._support.errors import CompileError
from tilenpu._targets import Target, target_of
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.cube import ACCUMULATORS
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS, round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ACCUMULATOR_BYTES = 4


class TooWideError(CompileError):
    """A product has more rows or columns than L0A and L0B take."""


def longest_side(target: Target, element: ir.Type) -> int:
    """The most rows or columns of a product: the library stages one step of k of all of them."""
    step = max(block_elements(element), FRACTAL_ROWS)
    return min(target.l0a_size, target.l0b_size) // (step * int(element.width) // 8) // step * step


def is_cube_dot(op: ir.OpView | None) -> TypeGuard[tile.DotOp]:
    return isinstance(op, tile.DotOp) and ACCUMULATORS.get(str(element_type(op.lhs))) == str(
        element_type(op.result)
    )


def is_fp8(element: ir.Type) -> bool:
    return isinstance(element, ir.FloatType) and element.width == 8


def takes_as_is(op: tile.DotOp, factor: ir.Value) -> bool:
    """Whether the cube multiplies this operand's fp8, rather than a wider type that holds it."""
    element = element_type(factor)
    return is_fp8(element) and str(element) in ACCUMULATORS and target_of(op).cube_takes_fp8


def is_zero(value: ir.Value | None) -> bool:
    return value is not None and constant_of(value) == 0


def swaps_rows_and_columns(op: ir.OpView | None) -> TypeGuard[tile.TransposeOp]:
    return isinstance(op, tile.TransposeOp) and tuple(op.permutation) in ((1, 0), (0, 2, 1))


def _is_plain(op: tile.AccessOp) -> bool:
    starts_at_zero = all(is_zero(bound) for bound in op.lower)
    return op.mask is None and op.indirect is None and starts_at_zero


def is_contiguous_along(op: tile.AccessOp, axis: int) -> bool:
    return constant_of(op.strides[axis]) == 1


def loads_directly(op: ir.OpView | None) -> TypeGuard[tile.LoadOp]:
    """`nd2nz` takes rows or columns that are contiguous, and pads them with zeros."""
    return (
        isinstance(op, tile.LoadOp)
        and _is_plain(op)
        and (op.other is None or is_zero(op.other))
        and any(is_contiguous_along(op, axis) for axis in range(len(op.strides))[-2:])
    )


def stores_directly(op: ir.OpView | None) -> bool:
    return isinstance(op, tile.StoreOp) and _is_plain(op) and is_contiguous_along(op, -1)


def bias_of(value: ir.Value) -> ir.Value | None:
    """The row that `value` repeats, which the cube can start an accumulator from."""
    op = producer(value)
    if isinstance(op, tile.BroadcastOp) and shape_of(op.source) == [1, shape_of(value)[-1]]:
        row_bytes = round_up(shape_of(value)[-1], 2 * FRACTAL_ROWS) * _ACCUMULATOR_BYTES
        return op.source if row_bytes <= target_of(op).bias_table_size else None
    return None


def epilogue_of(accumulator: ir.Value) -> list[ir.OpView]:
    """The ReLU and the narrowing that follow an accumulator, both of which `fixpipe` can do."""
    steps: list[ir.OpView] = []
    value = accumulator
    for find in (_relu_of, _narrowing_of):
        if found := find(value):
            steps += found
            value = steps[-1].result
    return steps


def _relu_of(value: ir.Value) -> list[ir.OpView]:
    uses = sorted(users(value), key=name_of)
    match [name_of(op) for op in uses]:
        case ["arith.maxnumf" | "arith.maxsi"] if any(map(is_zero, uses[0].operands)):
            return uses
        case ["arith.cmpf", "arith.select"]:
            compare, select = uses
            if (
                predicate_of(compare) == "ogt"
                and users(compare.result) == [select]
                and is_zero(compare.operands[1])
                and is_zero(select.operands[2])
            ):
                return uses
    return []


def _narrowing_of(value: ir.Value) -> list[ir.OpView]:
    uses = users(value)
    if [name_of(op) for op in uses] != ["arith.truncf"] or "roundingmode" in uses[0].attributes:
        return []
    return uses if str(element_type(uses[0].result)) in ("f16", "bf16") else []


def only_use(value: ir.Value) -> ir.OpOperand | None:
    """A value's one use, if that runs once for each time that the value is made."""
    uses = list(islice(value.uses, 2))
    return uses[0] if len(uses) == 1 and uses[0].owner.operation.block == block_of(value) else None


def accumulates_into(use: ir.OpOperand | None) -> ir.Value | None:
    """What a tile becomes if this use only adds products to it, which can be done in place."""
    if use is None:
        return None
    op = use.owner.opview
    if is_cube_dot(op) and use.operand_number == op.operand_indices("acc").start:
        return op.result
    if name_of(op) != "scf.for":
        return None
    position = use.operand_number - FOR_BOUNDS
    body = blocks_of(op)[0]
    inner = only_use(body.arguments[1 + position])
    has_dot = False
    while (value := accumulates_into(inner)) is not None:
        inner, has_dot = only_use(value), True
    if not has_dot or inner is None or name_of(inner.owner) != "scf.yield":
        return None
    return op.results[position] if inner.operand_number == position else None
