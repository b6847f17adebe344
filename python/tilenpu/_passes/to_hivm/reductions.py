"""Lowers the ops that combine a tile's elements: reductions, scans, sorts and the like."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilenpu._analysis.layout import block_elements, fills_blocks, slice_of
from tilenpu._builders.elements import load, store
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import as_buffer, as_tile, empty, part_of, window
from tilenpu._ir import constant, element_type, inline, name_of, producer, reshape
from tilenpu._ir.arith import Expr, Index, index_expr, is_number, sub, to_index
from tilenpu._ir.control import carrying_loop, loop, loop_nest, when
from tilenpu._ir.shapes import around_axis
from tilenpu._passes.buffer_instructions import ARITHMETIC, FLOATS, NUMBERS, SORTED_RUN
from tilenpu._passes.to_hivm.movement import SHORT_ROWS, along_rows
from tilenpu._passes.to_hivm.scalar_loops import (
    Lowering,
    Output,
    everywhere,
    explain,
    generate,
    reader,
    replaced,
)
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.hivm.scratch import BLOCKS_PER_REPEAT
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_REDUCTIONS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), hivm.ReduceKind.SUM),
    **dict.fromkeys(("arith.mulf", "arith.muli"), hivm.ReduceKind.PROD),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), hivm.ReduceKind.MAX),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), hivm.ReduceKind.MIN),
}
_MOST_FOLDS = 3
_FEWEST_FOLDED_REPEATS = 64
_SCANS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), hivm.VCumsumOp),
    **dict.fromkeys(("arith.mulf", "arith.muli"), hivm.VCumprodOp),
}


def _untrimmed(op: tile.ReduceOp) -> ir.Value:
    """The input with the padding that was sliced off the reduced axis, which a view can skip."""
    source = op.inputs[0]
    if (trim := producer(source)) is None or name_of(trim) != "tensor.extract_slice":
        return source
    whole, (offsets, _, strides) = trim.operands[0], slice_of(trim)
    is_start = all(
        is_number(o, 0) and is_number(s, 1) for o, s in zip(offsets, strides, strict=True)
    )
    is_trim = is_start and op.output_shape(shape_of(whole), op.axis) == shape_of(op.outputs[0])
    return whole if is_trim else source


def _folded(source: ir.Value, axis: int, instruction: type[ir.OpView]) -> ir.Value:
    """Halves the axis a few times, by combining each repeat with the next.

    Those are in different banks. The library combines the halves of a row, which are not.
    """
    shape, element = shape_of(source), element_type(source)
    repeat, inner = BLOCKS_PER_REPEAT * block_elements(element), math.prod(shape[axis + 1 :])
    run = repeat if inner == 1 else inner
    for _ in range(_MOST_FOLDS if run % (2 * repeat) == repeat else 0):
        if shape[axis] * inner % (2 * run) or math.prod(shape) < _FEWEST_FOLDED_REPEATS * repeat:
            break
        shape[axis] //= 2
        half = [math.prod(shape) // run, run]
        pairs = reshape(source, [half[0], 2 * run])
        parts = [part_of(pairs, [0, start], half) for start in (0, run)]
        source = reshape(instruction(src=parts, dst=[empty(half, element)]).results[0], shape)
    return source


def _reduce(unit: VectorUnit, op: tile.ReduceOp) -> list[ir.Value]:
    source = _untrimmed(op)
    element, (shape, axis) = element_type(source), around_axis(shape_of(source), op.axis)
    if op.combiner not in _REDUCTIONS or str(element) not in NUMBERS:
        return _combine_in_loop(unit, op, f"the vector unit has no such reduction of {element}")
    if len(shape) > 1 and not fills_blocks(shape[-1], element):
        return _combine_in_loop(unit, op, SHORT_ROWS)
    source = reshape(source, shape)
    if (length := shape_of(op.inputs[0])[op.axis]) < shape[axis]:
        source = part_of(source, [0] * len(shape), [*shape[:axis], length, *shape[axis + 1 :]])
    elif not unit.has_registers:
        source = _folded(source, axis, ARITHMETIC[op.combiner].op)
    [result] = hivm.VReduceOp(
        src=source,
        dst=[empty(op.output_shape(shape, axis), element)],
        arith=_REDUCTIONS[op.combiner],
        reduce_dims=[axis],
    ).results
    return [reshape(result, shape_of(op.outputs[0]))]


def scan_obstacle(op: tile.ScanOp) -> str | None:
    """Why the vendor's library cannot do the scan, if it cannot."""
    source = op.inputs[0]
    element, (shape, axis) = element_type(source), around_axis(shape_of(source), op.axis)
    if op.combiner not in _SCANS or str(element) not in NUMBERS:
        return f"the vector unit has no such scan of {element}"
    if axis == len(shape) - 1:
        return "the vector unit cannot scan along the last axis"
    return None if fills_blocks(shape[-1], element) else SHORT_ROWS


def _scan(unit: VectorUnit, op: tile.ScanOp) -> list[ir.Value]:
    if reason := scan_obstacle(op):
        return _combine_in_loop(unit, op, reason)
    source = op.inputs[0]
    element, (shape, axis) = element_type(source), around_axis(shape_of(source), op.axis)
    [result] = _SCANS[op.combiner or ""](
        src=reshape(source, shape), dst=empty(shape, element), cum_dims=[axis], reverse=op.reverse
    ).results
    return [reshape(result, shape_of(source))]


def _lines(shape: Sequence[int], axis: int) -> list[tuple[Index, Index]]:
    """The ranges of a loop nest that visits the start of each line along an axis."""
    return everywhere(tile.ReduceOp.output_shape(list(shape), axis))


def _combine_in_loop(unit: VectorUnit, op: tile.CombineOp, reason: str) -> list[ir.Value]:
    explain(op, reason)
    shape, is_scan = shape_of(op.inputs[0]), isinstance(op, tile.ScanOp)
    readers, outputs = (
        [reader(unit, each) for each in op.inputs],
        [Output(unit, each.type) for each in op.outputs],
    )

    def write(values: Sequence[ir.Value], indices: Sequence[Index]) -> None:
        for output, value in zip(outputs, values, strict=True):
            output.write(value, indices)

    with loop_nest(_lines(shape, op.axis)) as line:

        def advance(step: Index, so_far: Sequence[ir.Value]) -> list[ir.Value]:
            position = sub(shape[op.axis] - 1, step) if is_scan and op.reverse else step
            indices = replaced(line, op.axis, position)
            values = [read(indices) for read in readers]
            combined = inline(op.block, [*so_far, *values]) if so_far else values
            if is_scan:
                write(combined, indices)
            return combined

        total = carrying_loop(1, shape[op.axis], advance(0, []), advance)
        if not is_scan:
            write(total, line)
    return [output.finish() for output in outputs]


def _sort(unit: VectorUnit, op: tile.SortOp) -> ir.Value:
    element, (shape, axis) = element_type(op.source), around_axis(shape_of(op.source), op.axis)
    if str(element) not in FLOATS:
        return _sort_in_loop(unit, op, "the vector unit sorts only f16 and f32")
    if reason := along_rows(op.source, op.axis):
        return _sort_in_loop(unit, op, reason)
    if shape[-1] % SORTED_RUN:
        return reshape(_sort_with_room(op, reshape(op.source, shape)), shape_of(op.source))
    [result] = hivm.VSortOp(
        src=reshape(op.source, shape),
        dst=[empty(shape, element)],
        descending=op.descending,
        sort_axis=axis,
    ).results
    return reshape(result, shape_of(op.source))


def _sort_with_room(op: tile.SortOp, source: ir.Value) -> ir.Value:
    """Sorts in buffers of its own, whose rows have room for the library's padding."""
    shape, element = shape_of(source), element_type(source)
    padded = [*shape[:-1], round_up(shape[-1], SORTED_RUN)]
    unsorted, ordered = (window(allocate(padded, element), [0] * len(shape), shape) for _ in "sd")
    hivm.CopyOp(src=as_buffer(source), dst=unsorted)
    hivm.VSortOp(src=unsorted, dst=[ordered], descending=op.descending, sort_axis=len(shape) - 1)
    result = allocate(shape, element)
    hivm.CopyOp(src=ordered, dst=result)
    return as_tile(result)


def _sort_in_loop(unit: VectorUnit, op: tile.SortOp, reason: str) -> ir.Value:
    """A bitonic network whose comparators all point one way, so that it sorts any length."""
    explain(op, reason)
    shape, output, read = shape_of(op.source), Output(unit, op.result.type), reader(unit, op.source)
    length = shape[op.axis]
    with loop_nest(everywhere(shape)) as indices:
        output.write(read(indices), indices)
    stages = (length - 1).bit_length()
    with loop_nest(_lines(shape, op.axis)) as line, loop(0, stages) as stage:
        one = index_expr(1)
        with loop(0, (index_expr(stage) + 1).value) as step, loop(0, length) as low:
            distance = one << index_expr(sub(stage, step))
            flips = index_expr(step).equals(0).select(distance * 2 - 1, distance)
            high = index_expr(low) ^ flips
            with when(((high > index_expr(low)) & (high < length)).value):
                pair = [replaced(line, op.axis, index) for index in (low, high.value)]
                _put_in_order(op, output.buffer, *pair)
    return output.finish()


def _put_in_order(
    op: tile.SortOp, buffer: ir.Value, first: Sequence[Index], second: Sequence[Index]
) -> None:
    small, large = (second, first) if op.descending else (first, second)
    a, b = Expr(load(buffer, small)), Expr(load(buffer, large))
    with when((a.compare("ugt", b) if op.unsigned and not a.is_float else a > b).value):
        store(b.value, buffer, small)
        store(a.value, buffer, large)


def _histogram(unit: VectorUnit, op: tile.HistogramOp) -> ir.Value:
    explain(op, "the vector unit has no histogram")
    [bins], [length] = shape_of(op.result), shape_of(op.source)
    counts, read = Output(unit, op.result.type), reader(unit, op.source)
    is_counted = reader(unit, constant(1, "i1") if op.mask is None else op.mask)
    hivm.VBrcOp(src=constant(0, "i32"), dst=counts.buffer)
    with loop(0, length) as index:
        bin = index_expr(to_index(read([index])))
        with when((bin.compare("ult", bins) & Expr(is_counted([index]))).value):
            counts.write((Expr(load(counts.buffer, [bin.value])) + 1).value, [bin.value])
    return counts.finish()


def _dot(unit: VectorUnit, op: tile.DotOp) -> ir.Value:
    """A product that was not placed on the cube."""
    explain(op, f"the cube cannot multiply {element_type(op.lhs)}")
    lhs, rhs = (reader(unit, factor, repeatedly=True) for factor in (op.lhs, op.rhs))
    start = reader(unit, op.acc)

    def element(indices: Sequence[Index]) -> ir.Value:
        *batch, row, column = indices

        def accumulate(k: Index, total: list[ir.Value]) -> list[ir.Value]:
            product = Expr(lhs([*batch, row, k])) * Expr(rhs([*batch, k, column]))
            return [(Expr(total[0]) + product).value]

        return carrying_loop(0, shape_of(op.lhs)[-1], [start(indices)], accumulate)[0]

    return generate(unit, op.result.type, element)


RULES: dict[str, Lowering] = {
    "tile.dot": _dot,
    "tile.histogram": _histogram,
    "tile.reduce": _reduce,
    "tile.scan": _scan,
    "tile.sort": _sort,
}
