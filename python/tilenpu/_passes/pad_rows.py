"""Lengthens short rows, since vector instructions can only start a row on a 32-byte block."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tilenpu._analysis.axes import (
    Axis,
    AxisClass,
    Dimension,
    Role,
    axis_classes,
    generated_tiles,
    is_control,
    is_pointwise,
)
from tilenpu._analysis.layout import block_elements
from tilenpu._builders.views import part_of
from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    constant,
    element_type,
    erase_dead_ops,
    is_elementwise,
    is_tile,
    kernels,
    long_axes,
    producer,
    replace,
    walk,
)
from tilenpu._ir.arith import index_value, known, minimum
from tilenpu._ir.shapes import around_axis, merge_axes
from tilenpu._passes import buffer_instructions
from tilenpu._passes.fit.narrowing import Window, narrow_together
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class PadRows(Pass, name="tile-pad-rows"):
    """Rounds up an axis whose rows are not whole 32-byte blocks, to save a scalar loop.

    Expects: legalised `tile` kernels.
    Guarantees: the added elements are neither stored nor reduced. An axis keeps its size if an op
    needs exactly its elements, as a sort does, or would compute the added ones on the scalar unit.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if any(_has_short_rows(value) for op in walk(kernel) for value in op.results):
                _pad(kernel)
                erase_dead_ops(kernel)


def _has_short_rows(value: ir.Value) -> bool:
    long = long_axes(shape_of(value)) if is_tile(value) else ()
    return len(long) > 1 and long[-1] % _block_of(value) != 0


def _block_of(value: ir.Value) -> int:
    """Masks are moved as halves."""
    element = element_type(value)
    return block_elements(ir.F16Type.get() if str(element) == "i1" else element)


def _pad(kernel: ir.OpView) -> None:
    generated = generated_tiles(kernel)
    ops = [op for op in walk(kernel) if generated.isdisjoint(op.results)]
    accesses = [(op, shape_of(op.tile)) for op in ops if isinstance(op, tile.AccessOp)]
    reductions = [(op, shape_of(op.inputs[0])) for op in ops if isinstance(op, tile.ReduceOp)]
    for axes in axis_classes(ops):
        blocks = [_block_of(axis.value) for each in axes.dimensions for axis in _misfits(each)]
        if blocks and _can_pad(axes):
            padded = Window(0, round_up(axes.size, max(blocks)), axes.size)
            narrow_together(axes.dimensions, padded, recompute=lambda generated: True)
    for op, shape in accesses:
        if shape_of(op.tile) != shape:
            with before(op):
                _bound(op, shape)
    for op, shape in reductions:
        if shape_of(op.inputs[0])[op.axis] != shape[op.axis]:
            with before(op):
                _trim(op, shape[op.axis])


def _misfits(dimension: Dimension) -> Iterator[Axis]:
    """The axes of this dimension that keep its op off the vector unit."""
    op = dimension.op
    for axis in dimension.axes:
        is_last = math.prod(shape_of(axis.value)[axis.number + 1 :]) == 1
        if is_last and _has_short_rows(axis.value) and _works_by_row(op, axis):
            yield axis


def _works_by_row(op: ir.OpView, axis: Axis) -> bool:
    shape = shape_of(axis.value)
    if isinstance(op, tile.AccessOp):
        outer = max(k for k in range(axis.number) if shape[k] > 1)
        strides = [known(op.strides[k]) for k in (outer, axis.number)]
        bounds = [known(each[axis.number]) for each in (op.lower, op.upper) if each]
        is_fixed = all(isinstance(each, int) for each in (*strides, *bounds))
        is_irregular = op.indirect is not None or op.mask is not None
        return is_irregular or not is_fixed or strides[0] != strides[1] * axis.size
    if isinstance(op, tile.BroadcastOp):
        return merge_axes(shape_of(op.result), shape_of(op.source))[0][-1] == axis.size
    if isinstance(op, tile.CombineOp):
        return around_axis(shape_of(op.inputs[0]), op.axis)[0][-1] == axis.size
    if is_elementwise(op):
        return isinstance(producer(axis.value), tile.BroadcastOp)  # one of indices, say
    return isinstance(op, tile.TransposeOp)


def _can_pad(axes: AxisClass) -> bool:
    return axes.self_crossing() is None and all(map(_ignores_padding, axes.dimensions))


def _ignores_padding(dimension: Dimension) -> bool:
    op, role = dimension.op, dimension.role
    if isinstance(op, tile.CombineOp):
        return op.combiner is not None and not (role is Role.SCANNED and op.reverse)
    if is_elementwise(op):
        return buffer_instructions.executes(op)
    is_known = isinstance(op, tile.AccessOp) or is_control(op) or is_pointwise(op)
    return is_known and role is Role.PARALLEL


def _bound(op: tile.AccessOp, shape: list[int]) -> None:
    upper = map(minimum, map(known, op.upper), shape) if op.upper else shape
    changes = {"upper": list(map(index_value, upper))}
    if isinstance(op, tile.LoadOp):
        other = constant(0, element_type(op.result)) if op.other is None else op.other
        replace(op, op.rebuild(**changes, other=other, result=op.result.type).result)
    else:
        replace(op, list(op.rebuild(**changes).results))


def _trim(op: tile.ReduceOp, length: int) -> None:
    shape = shape_of(op.inputs[0])
    shape[op.axis] = length
    for position, source in enumerate(op.inputs):
        op.operands[position] = part_of(source, [0] * len(shape), shape)
