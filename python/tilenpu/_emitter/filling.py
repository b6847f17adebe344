"""Fills, copies and broadcasts within UB, for any type and at any address."""

from __future__ import annotations

from tilenpu._emitter.elements import c_type
from tilenpu._emitter.function import Function, Scalar, rule, unknown
from tilenpu._emitter.instructions import (
    MOST_REPEATS,
    are_aligned,
    issue,
    matrices,
    pitch_of,
)
from tilenpu._emitter.numbers import Binding, Index, Number, ceil_div, factor, high, spell
from tilenpu._emitter.views import View, in_rows
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import AddressSpace
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.hivm.scratch import SPREAD_ELEMENTS

_WIDEST_COPY_STRIDE = 4095


def in_lanes(views: list[View]) -> list[View] | None:
    """Rows of any type as those of 16 or 32 bits, if no bit that matters is added."""
    bits = views[0].bits
    if bits in (16, 32):
        return views
    if any(view.strides[-1] != 1 for view in views):
        return None
    if bits < 16 and not views[0].may_round_up(16 // bits):
        return None
    return [view.typed("ui16" if bits < 16 else "ui32") for view in views]


def fetch(f: Function, view: View) -> Scalar:
    """Has the scalar unit read an element, once the vector unit has written it."""
    f.hand_over("V", "S")
    return unknown(f.code.variable(c_type(view.element), "element", f.read(view)), view.element)


def as_16_bits(value: Scalar, bits: int) -> str:
    """A bit or a byte, repeated."""
    assert not isinstance(value, str)
    return f"uint16_t({spell(value % 2**bits * (0xFFFF // (2**bits - 1)))})"


def fill(f: Function, tile: View, value: Scalar) -> None:
    [view] = in_rows([tile])
    lanes = in_lanes([view])
    for is_aligned in f.code.either(view.is_aligned if lanes else 0):
        if not (is_aligned and lanes):
            with f.by_scalar_unit():
                for indices in f.code.nest(view.sizes):
                    f.write(view.at(indices), value)
        elif view.bits < 16:
            issue(f, "Duplicate", lanes, as_16_bits(value, view.bits))
        elif view.bits < 64:
            issue(f, "Duplicate", lanes, f.typed(value, view.element))
        elif value in (0, -1):
            issue(f, "Duplicate", lanes, f"uint32_t({value})")
        else:
            for indices in f.code.nest(view.sizes[:-1]):
                row = lanes[0].at(indices)
                f.code.call("fillPairs", f.tensor(row), value, view.sizes[-1])


def copy(f: Function, target: View, source: View) -> None:
    """The source has any strides, and none along the axes that it is repeated on."""
    views = in_rows([target, source])
    if views[1].strides[-1] == 0:
        return _repeat_along_rows(f, *views)
    lanes = in_lanes(views)
    for is_aligned in f.code.either(are_aligned(views) if lanes else 0):
        if is_aligned and lanes:
            _copy_rows(f, lanes)
        else:
            copy_elements(f, *views)
    return None


def copy_elements(f: Function, target: View, source: View) -> None:
    with f.by_scalar_unit():
        for indices in f.code.nest(target.sizes):
            f.write(target.at(indices), f.read(source.at(indices)))


def _copy_rows(f: Function, views: list[View]) -> None:
    for matrix in matrices(f, views):
        rows, length = matrix[0].sizes
        pitches = [pitch_of(view, _WIDEST_COPY_STRIDE) for view in matrix]
        steps = f"{{1, {matrix[1].strides[1]}, {pitches[0] or 0}, {pitches[1] or 0}}}"
        for row, repeats in f.code.runs(rows, 1 if None in pitches else MOST_REPEATS):
            to, source = (f.tensor(view.at([row])) for view in matrix)
            f.code.call("copyRows", to, source, repeats, length, steps)


def can_spread(column: View) -> Index:
    """Whether `spread` takes a view with one axis."""
    is_packed = column.bits in (16, 32) and column.strides == (1,)
    return column.is_aligned if is_packed and isinstance(column.sizes[0], int) else 0


def spread(f: Function, blocks: View, column: View, pitch: int = 1) -> None:
    """Each element fills a block, and their number is rounded up to eight."""
    most = SPREAD_ELEMENTS * (MOST_REPEATS - 1)  # An even number keeps the next start aligned.
    for first, count in f.code.runs(column.sizes[0], most):
        to, source = blocks.shifted(first * pitch * blocks.block), column.shifted(first)
        steps = f"{{{pitch}, {SPREAD_ELEMENTS * pitch}}}"
        f.code.call("Brcb", f.tensor(to), f.tensor(source), ceil_div(count, SPREAD_ELEMENTS), steps)


def _repeat_along_rows(f: Function, target: View, source: View) -> None:
    is_first = True
    for to, matrix in matrices(f, [target, source]):
        (rows, length), column = to.sizes, matrix.shaped(matrix.sizes[:1], matrix.strides[:1])
        pitch = pitch_of(to, MOST_REPEATS)
        is_direct = length == to.block and factor(rows) % SPREAD_ELEMENTS == 0 and bool(pitch)
        room = round_up(high(rows), SPREAD_ELEMENTS) * to.block
        has_room = is_direct or f.scratch_room(to.element) >= room
        is_quick = has_room and to.is_aligned == 1 and rows != 1
        for spreads in f.code.either(can_spread(column) if is_quick else 0):
            if spreads and is_direct:
                spread(f, to, column, pitch or 1)
            elif spreads:
                if len(target.sizes) > 2 or not is_first:
                    f.barrier()
                spread(f, blocks := f.scratch(to.element, room), column)
                f.barrier()
                _copy_rows(f, [to, blocks.shaped(to.sizes, [to.block, 0])])
            else:
                fill_rows(f, to, column)
        is_first = False


def fill_rows(f: Function, matrix: View, column: View) -> None:
    """The scalar unit reads the element of each row."""
    if matrix.bits not in (16, 32) and high(matrix.sizes[1]) <= 2 * matrix.block:
        return copy_elements(f, matrix, column.shaped(matrix.sizes, [column.strides[0], 0]))
    f.hand_over("V", "S")
    for row in f.code.loop("row", matrix.sizes[0]):
        name = f.code.variable(c_type(column.element), "element", f.read(column.at([row])))
        fill(f, matrix.at([row]), unknown(name, column.element))
    return None


@rule(hivm.VBrcOp)
def _broadcast(f: Function, op: hivm.VBrcOp) -> None:
    target = f.views[op.dst]
    if target.buffer.space is AddressSpace.L1:
        _fill_l1(f, target, f.scalars[op.src])
    elif op.src in f.views:
        copy(f, target, f.views[op.src].repeated(target.sizes))
    else:
        fill(f, target, f.scalars[op.src])


def _fill_l1(f: Function, target: View, value: Scalar) -> None:
    [view] = in_rows([target])
    length = view.sizes[-1]
    if view.bits not in (8, 16, 32) or (isinstance(length, int) and length % view.block):
        raise f.refusal("in L1 unless it fills whole blocks with elements of 8 to 32 bits")
    pattern = as_16_bits(value, 8) if view.bits == 8 else f.typed(value, view.element)
    blocks = ceil_div(length, view.block)
    view = view.typed("ui16") if view.bits == 8 else view
    parameters = f"InitConstValueParams<{c_type(view.element)}>(1, {blocks}, 0, {pattern})"
    for indices in f.code.nest(view.sizes[:-1]):
        f.code.call("Fill", f.tensor(view.at(indices)), parameters)


@rule(hivm.CopyOp)
def _copy(f: Function, op: hivm.CopyOp) -> None:
    if op.pad_mode not in (None, hivm.PadMode.NULL):
        raise f.refusal("with padding")
    source, target = f.views[op.src], f.views[op.dst]
    copy(f, target.shaped(source.sizes, target.strides), source)


def count_up(f: Function, row: View, first_block: list[Index], step: Index) -> None:
    """The scalar unit writes one block. Then each block is `step` above the one before."""
    length = row.sizes[0]
    with f.by_scalar_unit():
        for lane, value in enumerate(first_block[: high(length)]):
            f.write(row.shifted(lane), value)
    if high(length) > row.block:
        f.code.call("countOn", f.tensor(row), length, step)


@rule(hivm.VArangeOp)
def _arange(f: Function, op: hivm.VArangeOp) -> None:
    view, start = f.views[op.dst], f.code.keep("start", f.integer(op.offset))
    steps = [f.integer(stride) for stride in op.strides]
    if view.element in ("i16", "i32") and view.strides == (1,) and view.is_aligned == 1:
        first_block = [start + lane * steps[0] for lane in range(view.block)]
        return count_up(f, view, first_block, steps[0] * view.block)
    with f.by_scalar_unit():
        for indices in f.code.nest(view.sizes):
            value = sum((i * step for i, step in zip(indices, steps, strict=True)), start)
            is_float = view.element.startswith("f")
            text = f"float({spell(value)})" if is_float else spell(value, Binding.ATOM)
            f.write(view.at(indices), Number(text))
    return None
