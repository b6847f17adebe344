"""Rules for the vector ops that move elements between lanes."""

from __future__ import annotations

import math

from tilenpu._emitter.elements import c_type, float_literal, per_repeat
from tilenpu._emitter.filling import copy, copy_elements, count_up, fill
from tilenpu._emitter.function import Function, rule
from tilenpu._emitter.instructions import MOST_REPEATS, are_aligned, issue, require_aligned
from tilenpu._emitter.numbers import Index, high
from tilenpu._emitter.views import View, in_rows
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm.granules import BLOCK_BITS, round_up
from tilenpu_dialects.hivm.scratch import SORT_ELEMENTS

_BLOCK_BYTES = BLOCK_BITS // 8
_SQUARE = 16
"""The blocks that one repeat of a transposition takes."""
_MERGED = 4
_RECORD_BITS = 64
"""Of a score and its index, as the sorting instructions keep them."""


@rule(hivm.VFlipOp)
def _flip(f: Function, op: hivm.VFlipOp) -> None:
    source, target = f.views[op.src], f.views[op.dst]
    copy(f, target, source.reversed(op.flip_axis % len(source.sizes)))


@rule(hivm.VTransposeOp)
def _transpose(f: Function, op: hivm.VTransposeOp) -> None:
    original, target = f.views[op.src], f.views[op.dst]
    source, last = original.permuted(op.permutation), len(op.permutation) - 1
    across = list(op.permutation).index(last)
    if across == last:
        return copy(f, target, source)
    order = [*(axis for axis in range(last) if axis != across), last, across]
    target, source = target.permuted(order), source.permuted(order)
    rows, columns = source.sizes[-2:]
    is_regular = (
        source.bits in (8, 16, 32)
        and all(isinstance(n, int) for view in (source, target) for n in view.sizes + view.strides)
        and source.strides[-1] == target.strides[-2] == 1
        and rows % source.block == columns % source.block == 0
        and are_aligned([original, f.views[op.dst]]) != 0
    )
    if not is_regular:
        return copy_elements(f, target, source)
    for indices in f.code.nest(source.sizes[:-2]):
        _transpose_matrix(f, *(v.at(indices).typed(f"ui{v.bits}") for v in (target, source)))
    return None


def _transpose_matrix(f: Function, target: View, source: View) -> None:
    """Both are indexed by the source's rows and columns. A repeat takes 16 rows of one block."""
    (rows, columns), block = map(high, source.sizes), source.block
    down, up = (high(step) // block for step in (source.strides[0], target.strides[1]))
    rows_of_source, rows_of_target = (down, 2 * down, 8 * down), (up, 2 * up, 8 * up)

    def squares(
        corner: tuple[int, int],
        counts: tuple[int, int],
        size: tuple[int, int],
        lists: tuple[tuple[int, ...], tuple[int, ...]],
        halves: tuple[int, int] = (0, 0),
    ) -> None:
        """An instruction for each square along the shorter side, which repeats along the other."""
        along = int(counts[1] >= counts[0])
        steps = [high(v.strides[along]) * size[along] // block for v in (target, source)]
        for index in f.code.loop("square", counts[1 - along]):
            for first, repeats in f.code.runs(counts[along], MOST_REPEATS):
                at: list[Index] = [first, first]
                at[1 - along] = index
                at = [start + i * n for start, i, n in zip(corner, at, size, strict=True)]
                # A half of a block of bytes is chosen by a parameter, not by the address.
                to = target.at([at[0] - _SQUARE * halves[0], at[1] + _SQUARE * halves[1]])
                listed = f"<{', '.join(str(n * _BLOCK_BYTES) for n in (*lists[0], *lists[1]))}>"
                strides = (0, 0) if repeats == 1 else steps
                parameters = ", ".join(map(str, (*map(_truth, halves), repeats, *strides)))
                tensors = f.tensor(to), f.tensor(source.at(at))
                f.code.call(f"transposeBlocks{listed}", *tensors, f"{{{parameters}}}")

    if source.bits == 8:
        for halves in ((0, 0), (0, 1), (1, 0), (1, 1)):
            counts, lists = (rows // block, columns // block), (rows_of_target, rows_of_source)
            squares((_SQUARE * halves[0], 0), counts, (block, block), lists, halves)
        return
    # Of 32 bits, a row of the result is two blocks.
    written = rows_of_target if source.bits == 16 else (1, up, 4 * up)
    if rows >= _SQUARE:
        counts = rows // _SQUARE, columns // block
        squares((0, 0), counts, (_SQUARE, block), (written, rows_of_source))
    if rows % _SQUARE and columns >= _SQUARE:  # Eight rows are left: two blocks of each.
        lists = (8 * up, up, 4 * up), (down, 2 * down, 1)
        squares((rows - block, 0), (1, columns // _SQUARE), (block, _SQUARE), lists)
    if rows % _SQUARE and columns % _SQUARE:  # The last eight blocks are read and written twice.
        lists = (0, up, 4 * up), (down, 2 * down, 0)
        squares((rows - block, columns - block), (1, 1), (block, block), lists)


def _truth(bit: int) -> str:
    return "true" if bit else "false"


def _gather_row(f: Function, target: View, source: View, offsets: View) -> None:
    for first, count in f.code.runs(target.sizes[0], MOST_REPEATS * per_repeat(target.element)):
        tensors = map(
            f.tensor, (target.shifted(first), source, offsets.typed("ui32").shifted(first))
        )
        f.code.call("Gather", *tensors, 0, count)


@rule(hivm.VGatherOp)
def _gather(f: Function, op: hivm.VGatherOp) -> None:
    source, indices, target = (f.views[value] for value in (op.src, op.indices, op.dst))
    if op.gather_axis not in (-1, len(source.sizes) - 1):
        raise f.refusal("except along the last axis")
    if any(view.strides[-1] != 1 for view in (source, target)):
        raise f.refusal("unless its rows are contiguous")
    require_aligned(f, [source, indices, target])
    offsets = f.scratch_like(indices)
    issue(f, "Muls", [offsets, indices], str(source.bits // 8))
    f.barrier()
    for at in f.code.nest(target.sizes[:-1]):
        _gather_row(f, target.at(at), source.at(at), offsets.at(at))


def _are_plain_rows(views: list[View]) -> bool:
    is_contiguous = all(view.strides == (1,) for view in views)
    return is_contiguous and views[0].bits in (16, 32) and are_aligned(views) != 0


def _channel(whole: View, channel: int, channels: int, like: View) -> View:
    *outer, step = whole.strides
    return whole.shifted(channel * step).shaped(like.sizes, [*outer, step * channels])


@rule(hivm.VInterleaveOp)
def _interleave(f: Function, op: hivm.VInterleaveOp) -> None:
    """The inputs are put side by side, and gathered."""
    target, inputs = f.views[op.dst], [f.views[value] for value in op.src]
    length = inputs[0].sizes[-1]
    if len(inputs) != 2 or not _are_plain_rows([target, *inputs]) or not isinstance(length, int):
        for channel, source in enumerate(inputs):
            copy_elements(f, _channel(target, channel, len(inputs), source), source)
        return
    pitch, size = round_up(length, target.block), target.bits // 8
    both = f.scratch(target.element, 2 * pitch + round_up(2 * length, 8) * 4 // size)
    offsets = both.shifted(2 * pitch).typed("i32").shaped([2 * length])
    first_block: list[Index] = [(lane % 2 * pitch + lane // 2) * size for lane in range(8)]
    count_up(f, offsets, first_block, 4 * size)
    for channel, source in enumerate(inputs):
        copy(f, both.shifted(channel * pitch).shaped([length]), source)
    f.barrier()
    _gather_row(f, target, both, offsets)


def _keep_each(f: Function, target: View, source: View, channel: int, channels: int) -> None:
    """Of two or four channels."""
    pattern = (1 if channels == 2 else 3) + channel
    f.code.call(
        "keepLanes", f.tensor(target), f.tensor(source), pattern, target.sizes[0] * channels
    )


@rule(hivm.VDeinterleaveOp)
def _deinterleave(f: Function, op: hivm.VDeinterleaveOp) -> None:
    source, channels = f.views[op.src], op.channels_in_view
    first = int(op.index_mode is hivm.DeinterleaveMode.CHANNEL_1)
    for channel, target in enumerate(map(f.views.__getitem__, op.dst), first):
        if channels in (2, 4) and _are_plain_rows([target, source]):
            _keep_each(f, target, source, channel, channels)
        else:
            copy(f, target, _channel(source, channel, channels, target))


@rule(hivm.VSortOp)
def _sort(f: Function, op: hivm.VSortOp) -> None:
    """The chip sorts highest first, so an ascending sort is one of the negated numbers."""
    source, target = f.views[op.src], f.views[op.dst[0]]
    length, element = source.sizes[-1], source.element
    if len(op.dst) > 1 or not isinstance(length, int) or length > MOST_REPEATS * SORT_ELEMENTS:
        raise f.refusal(
            f"with indices, or with rows that may exceed {MOST_REPEATS * SORT_ELEMENTS}"
        )
    if length == 1:
        return copy(f, target, source)
    require_aligned(f, in_rows([source, target]))
    padded, record = round_up(length, SORT_ELEMENTS), _RECORD_BITS // source.bits
    work = f.scratch(element, padded * (2 * record + record // 2))
    first, second, indices = (work.shifted(k * padded * record).shaped([padded]) for k in range(3))
    indices, minus_one = indices.typed("ui32").shaped([padded]), float_literal(-1, element)
    fill(f, indices, 0)
    for at in f.code.nest(source.sizes[:-1]):
        scores, result = source.at(at), target.at(at)
        f.barrier()
        if length < padded:
            fill(f, second, float_literal(-math.inf, element))
            f.barrier()
        if length < padded or not op.descending:
            if op.descending:
                copy(f, second.shaped([length]), scores)
            else:
                issue(f, "Muls", [second.shaped([length]), scores], minus_one)
            f.barrier()
            scores = second
        f.code.call("Sort32", *map(f.tensor, (first, scores, indices)), padded // SORT_ELEMENTS)
        records, spare, run = first, second, SORT_ELEMENTS
        while run < padded:
            f.barrier()
            _merge(f, spare, records, padded, run)
            records, spare, run = spare, records, run * _MERGED
        f.barrier()
        _keep_each(f, result, records, 0, record)
        if not op.descending:
            f.barrier()
            issue(f, "Muls", [result, result], minus_one)
    return None


def _merge(f: Function, target: View, source: View, count: int, run: int) -> None:
    """Merges each four sorted runs of so many records."""
    record, (groups, rest) = _RECORD_BITS // source.bits, divmod(count, _MERGED * run)
    name = f"mergeRuns<{c_type(source.element)}>"
    if groups:
        f.code.call(name, f.tensor(target), f.tensor(source), run, _MERGED * run, groups)
    target, source = (view.shifted((count - rest) * record) for view in (target, source))
    if rest > run:
        f.code.call(name, f.tensor(target), f.tensor(source), run, rest, 1)
    elif rest:
        copy(f, target.shaped([rest * record]), source.shaped([rest * record]))
