"""What the cube core can read, keep and write without the vector core's help."""

from __future__ import annotations

from itertools import islice
from typing import TypeGuard

from tilenpu._analysis.control_flow import FOR_BOUNDS
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._analysis.layout import block_elements
from tilenpu._ir import (
    ancestors,
    block_of,
    blocks_of,
    constant_of,
    element_type,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu._ir.arith import predicate_of
from tilenpu._passes.cube.row_indices import recipe_of
from tilenpu._support.errors import CompileError
from tilenpu._targets import Target, target_of
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.cube import ACCUMULATORS
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS, round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ACCUMULATOR_BYTES = 4
_FILLED = ("f16", "bf16", "f32")
"""The types of which L1 can be filled with any value."""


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


def choosers_of(op: tile.AccessOp) -> list[ir.Value]:
    """The tiles that say which elements it reaches."""
    return [each for each in (op.indirect, op.mask) if each is not None]


def is_contiguous_along(op: tile.AccessOp, axis: int) -> bool:
    """Whether the elements along the axis are one stretch of memory, from the first on."""
    return (
        constant_of(op.strides[axis]) == 1
        and (not op.lower or is_zero(op.lower[axis]))
        and all(shape_of(each)[axis] == 1 for each in choosers_of(op))
    )


def loads_directly(op: ir.OpView | None) -> TypeGuard[tile.LoadOp]:
    """`nd2nz` takes rows or columns that are contiguous."""
    return isinstance(op, tile.LoadOp) and _is_plain(op) and _fits_nd2nz(op)


def gathers_directly(op: ir.OpView | None) -> TypeGuard[tile.LoadOp]:
    """Whether it is a matrix whose rows or columns the cube's scalar unit can find.

    That unit reads the indices anew, so nothing may write them.
    """
    if not isinstance(op, tile.LoadOp) or _is_plain(op) or len(op.strides) != 2:
        return False
    if not _fits_nd2nz(op) or (recipe := recipe_of(choosers_of(op))) is None:
        return False
    if not (reads := accesses_in(recipe)):
        return True
    kernel = next(each for each in ancestors(op) if tile.KERNEL in each.attributes)
    return not any(map(Hazards(kernel).may_be_written, reads))


def indices_of_operands(kernel: ir.OpView) -> set[ir.OpView]:
    """The ops that lead to the rows which the cube can gather."""
    found: set[ir.OpView] = set()
    for dot in filter(is_cube_dot, walk(kernel)):
        for op in map(producer, (dot.lhs, dot.rhs)):
            while swaps_rows_and_columns(op):
                op = producer(op.source)
            if gathers_directly(op):
                found.update(recipe_of(choosers_of(op)) or ())
    return found


def reaches_l1(op: ir.OpView | None) -> TypeGuard[tile.LoadOp]:
    """Whether it is a load that the cube can do, in one copy or in several."""
    return loads_directly(op) or gathers_directly(op)


def _fits_nd2nz(op: tile.LoadOp) -> bool:
    """It pads a ragged row with zeros, so any other padding is only for whole rows."""
    shape = shape_of(op.result)
    along = [axis for axis in range(len(shape))[-2:] if is_contiguous_along(op, axis)]
    if not along or op.other is None or is_zero(op.other):
        return bool(along)
    return (
        len(shape) > 1
        and str(op.other.type) in _FILLED
        and all(size % FRACTAL_ROWS == 0 for size in shape[-2:])
        and (not op.upper or (constant_of(op.upper[along[-1]]) or 0) >= shape[along[-1]])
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
