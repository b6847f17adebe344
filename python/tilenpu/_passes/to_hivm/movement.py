"""Lowers the ops that make tiles, or move their elements about."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.layout import fills_blocks, is_whole_blocks, slice_of
from tilenpu._builders.instructions import flat
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import as_buffer, as_tile, empty, window
from tilenpu._ir import (
    broadcast,
    constant,
    element_type,
    inline,
    is_splat,
    is_tile,
    reshape,
    splat_scalar,
)
from tilenpu._ir.arith import index_value, is_number, to_index
from tilenpu._ir.control import loop_nest
from tilenpu._ir.shapes import around_axis, merge_axes
from tilenpu._passes.buffer_instructions import LONGEST_INTERLEAVE, NUMBERS
from tilenpu._passes.to_hivm.scalar_loops import (
    Lowering,
    Output,
    as_loop,
    everywhere,
    explain,
    generate_all,
    inserted_indices,
    reader,
)
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import erase, hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

SHORT_ROWS = "its rows are not a multiple of 32 bytes"
SHUFFLED = NUMBERS | {"bf16"}


def _uniform(unit: VectorUnit, op: ir.OpView) -> ir.Value | None:
    if not is_tile(op.result):
        return None
    if is_splat(op.result):
        return unit.fill(splat_scalar(op.result), shape_of(op.result))
    numbers, element = op.attributes["value"], element_type(op.result)
    output = Output(unit, ir.RankedTensorType.get([len(numbers)], element))
    for index, number in enumerate(numbers):
        output.write(constant(number, element), [index])
    return reshape(output.finish(), shape_of(op.result))


def _arange(unit: VectorUnit, op: tile.ArangeOp) -> ir.Value:
    destination = empty(shape_of(op.result), "i32")
    start = index_value(to_index(op.start))
    return hivm.VArangeOp(dst=destination, offset=start, strides=[index_value(1)]).results[0]


def _broadcast(unit: VectorUnit, op: tile.BroadcastOp) -> ir.Value:
    """One instruction for each run of repeated axes, the innermost first."""
    element = element_type(op.result)
    full, shape = merge_axes(shape_of(op.result), shape_of(op.source))
    if len(full) > 1 and not fills_blocks(full[-1], element):
        return as_loop(unit, op, SHORT_ROWS)
    if shape[-1] == 1 and str(element) not in SHUFFLED | {"i64"}:
        return as_loop(unit, op, f"the vector unit cannot repeat single {element} elements")
    value = op.source
    for axis in reversed(range(len(full))):
        if shape[axis] != full[axis]:
            narrow, repeated = around_axis(shape, axis)
            shape[axis] = full[axis]
            destination = empty(around_axis(shape, axis)[0], element)
            source = reshape(value, narrow)
            [value] = hivm.VBrcOp(src=source, dst=destination, broadcast_dims=[repeated]).results
    return reshape(value, shape_of(op.result))


def repeated(unit: VectorUnit, value: ir.Value, shape: Sequence[int]) -> ir.Value:
    """A new broadcast. The pass lowers only ops that it started with, so it is lowered here."""
    op = broadcast(value, shape).owner.opview
    if unit.has_registers:
        return op.result
    lowered = _broadcast(unit, op)
    erase(op)
    return lowered


def _merged_permutation(shape: Sequence[int], order: Sequence[int]) -> tuple[list[int], list[int]]:
    """The same transposition, without unit axes and with axes that stay together merged."""
    long = [axis for axis in range(len(shape)) if shape[axis] > 1]
    runs: list[list[int]] = []
    for axis in (axis for axis in order if axis in long):
        if runs and long.index(axis) == long.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    in_source = sorted(runs)
    sizes = [math.prod(shape[axis] for axis in run) for run in in_source]
    return sizes, [in_source.index(run) for run in runs]


def _transpose(unit: VectorUnit, op: tile.TransposeOp) -> ir.Value:
    element = element_type(op.result)
    shape, order = _merged_permutation(shape_of(op.source), op.permutation)
    if len(order) not in (2, 3) or element.width == 64:
        return as_loop(
            unit, op, "the vector unit swaps two of up to three axes, of up to 32-bit elements"
        )
    swapped = [shape[axis] for axis in order]
    if not (fills_blocks(shape[-1], element) and fills_blocks(swapped[-1], element)):
        return as_loop(unit, op, SHORT_ROWS)
    if order == [2, 1, 0] and element.width == 32 and shape[0] % 16 and shape[-1] % 16:
        return as_loop(unit, op, "the vector unit transposes 32-bit elements in tiles of 8 by 16")
    source, destination = reshape(op.source, shape), empty(swapped, element)
    [result] = hivm.VTransposeOp(src=source, dst=destination, permutation=order).results
    return reshape(result, shape_of(op.result))


def along_rows(value: ir.Value, axis: int) -> str | None:
    """Why an instruction that works along the last axis cannot be used, if it cannot."""
    shape, merged_axis = around_axis(shape_of(value), axis)
    if merged_axis != len(shape) - 1:
        return "the vector unit does this only along the last axis"
    return None if len(shape) == 1 or fills_blocks(shape[-1], element_type(value)) else SHORT_ROWS


def _flip(unit: VectorUnit, op: tile.FlipOp) -> ir.Value:
    if reason := along_rows(op.source, op.axis):
        return as_loop(unit, op, reason)
    shape, axis = around_axis(shape_of(op.source), op.axis)
    source, destination = reshape(op.source, shape), empty(shape, element_type(op.source))
    [result] = hivm.VFlipOp(src=source, dst=destination, flip_axis=axis).results
    return reshape(result, shape_of(op.result))


def _gather(unit: VectorUnit, op: tile.GatherOp) -> ir.Value:
    element = element_type(op.result)
    if str(element) not in SHUFFLED or str(element_type(op.indices)) != "i32":
        return as_loop(unit, op, "the vector unit gathers 16- and 32-bit elements, by i32 indices")
    if reason := along_rows(op.source, op.axis) or along_rows(op.result, op.axis):
        return as_loop(unit, op, reason)
    source, indices = (
        reshape(value, around_axis(shape_of(value), op.axis)[0]) for value in op.operands
    )
    destination = empty(shape_of(indices), element)
    [result] = hivm.VGatherOp(src=source, indices=indices, dst=destination).results
    return reshape(result, shape_of(op.result))


def _join(unit: VectorUnit, op: tile.JoinOp) -> ir.Value:
    element, count = element_type(op.result), math.prod(shape_of(op.lhs))
    if str(element) in SHUFFLED and count <= LONGEST_INTERLEAVE:
        halves, destination = [flat(op.lhs), flat(op.rhs)], empty([2 * count], element)
        [result] = hivm.VInterleaveOp(
            src=halves, dst=destination, interleave_channel_nums=2
        ).results
        return reshape(result, shape_of(op.result))
    explain(op, f"the vector unit interleaves up to {LONGEST_INTERLEAVE} 16- or 32-bit elements")
    output, halves = Output(unit, op.result.type), [reader(unit, op.lhs), reader(unit, op.rhs)]
    with loop_nest(everywhere(shape_of(op.lhs))) as indices:
        for channel, read in enumerate(halves):
            output.write(read(indices), [*indices, channel])
    return output.finish()


def _split(unit: VectorUnit, op: tile.SplitOp) -> list[ir.Value]:
    element, shape = element_type(op.source), shape_of(op.lhs)
    if str(element) not in SHUFFLED:
        explain(op, "the vector unit separates only 16- and 32-bit elements")
        read = reader(unit, op.source)
        return generate_all(unit, [op.lhs.type] * 2, lambda at: [read([*at, 0]), read([*at, 1])])
    halves = []
    for channel in (hivm.DeinterleaveMode.CHANNEL_0, hivm.DeinterleaveMode.CHANNEL_1):
        destination = empty([math.prod(shape)], element)
        halves += hivm.VDeinterleaveOp(
            src=flat(op.source), dst=[destination], channel_num=2, index_mode=channel
        ).results
    return [reshape(half, shape) for half in halves]


def _extract_slice(unit: VectorUnit, op: ir.OpView) -> ir.Value | None:
    if is_whole_blocks(op, op.result, op.operands[0]):
        return None
    if _is_window_of_blocks(op, op.result, op.operands[0]):
        offsets, sizes, _ = slice_of(op)
        dense = allocate(shape_of(op.result), element_type(op.result))
        hivm.CopyOp(src=window(as_buffer(op.operands[0]), offsets, sizes), dst=dense)
        return as_tile(dense)
    return as_loop(unit, op, "the slice is not a run of whole 32-byte blocks")


def _is_window_of_blocks(op: ir.OpView, part: ir.Value, whole: ir.Value) -> bool:
    """Whether it takes the same whole blocks of each row of a matrix, as one copy can."""
    offsets, _, strides = slice_of(op)
    if len(offsets) != 2 or len(shape_of(part)) != 2 or not all(is_number(n, 1) for n in strides):
        return False
    lengths = symbolic(offsets[1]).factor, shape_of(part)[1], shape_of(whole)[1]
    element = element_type(part)
    return str(element) in SHUFFLED and all(fills_blocks(n, element) for n in lengths)


def _insert_slice(unit: VectorUnit, op: ir.OpView) -> ir.Value | None:
    part, whole = op.operands[0], op.operands[1]
    if is_whole_blocks(op, part, whole) or _is_window_of_blocks(op, part, whole):
        return None
    explain(op, "the slice is not a run of whole 32-byte blocks")
    output, read_part, read_whole = (
        Output(unit, whole.type),
        reader(unit, part),
        reader(unit, whole),
    )
    with loop_nest(everywhere(shape_of(whole))) as indices:
        output.write(read_whole(indices), indices)
    with loop_nest(everywhere(shape_of(part))) as indices:
        output.write(read_part(indices), inserted_indices(op, indices))
    return output.finish()


def _extract(unit: VectorUnit, op: ir.OpView) -> ir.Value | None:
    source, *indices = op.operands
    return reader(unit, source)(indices) if str(op.result.type) == "i1" else None


def _map(unit: VectorUnit, op: tile.MapOp) -> list[ir.Value]:
    explain(op, "it applies scalar code to each element")
    readers = [reader(unit, each) for each in op.inputs]
    return generate_all(
        unit,
        [output.type for output in op.outputs],
        lambda indices: inline(op.block, [read(indices) for read in readers]),
    )


RULES: dict[str, Lowering] = {
    "arith.constant": _uniform,
    "tensor.splat": _uniform,
    "tensor.extract": _extract,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
    "tile.arange": _arange,
    "tile.broadcast": _broadcast,
    "tile.flip": _flip,
    "tile.gather": _gather,
    "tile.join": _join,
    "tile.map": _map,
    "tile.split": _split,
    "tile.transpose": _transpose,
}
