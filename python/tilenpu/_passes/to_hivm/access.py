"""Lowers loads, stores and atomics: to DMA where rows are regular, else element by element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.layout import block_elements
from tilenpu._builders.addresses import Axis, global_view, is_partial
from tilenpu._builders.elements import atomic_element, load, store
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import (
    as_buffer,
    as_tile,
    flat_view,
    indices_along,
    part_of,
    strided_view,
    window,
)
from tilenpu._ir import (
    constant,
    element_type,
    is_splat,
    is_tile,
    is_used,
    reshape,
    shaped,
    splat_scalar,
)
from tilenpu._ir.arith import (
    Expr,
    Index,
    add,
    div,
    dot,
    index_expr,
    index_value,
    is_number,
    known,
    minimum,
    mul,
    rem,
)
from tilenpu._ir.control import either, loop_nest, when
from tilenpu._ir.shapes import dense_strides
from tilenpu._ir.tickets import Ticket
from tilenpu._passes.scalar_access.elements import element_view, send_element
from tilenpu._passes.to_hivm import scalar_loops, spread
from tilenpu._passes.to_hivm.addressing import Addressing
from tilenpu._passes.to_hivm.movement import SHORT_ROWS, SHUFFLED, repeated
from tilenpu._passes.to_hivm.scalar_loops import (
    Lowering,
    Output,
    everywhere,
    explain,
    generate,
    reader,
)
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import AtomicKind, shape_of

_DMA_ATOMICS: dict[AtomicKind | None, hivm.AtomicKind] = {
    AtomicKind.ADD: hivm.AtomicKind.ADD,
    AtomicKind.MAX: hivm.AtomicKind.MAX,
    AtomicKind.MIN: hivm.AtomicKind.MIN,
}
_DMA_ATOMIC_ELEMENTS = {"f16", "bf16", "f32", "i8", "i16", "i32"}
LACKS_ATOMIC_DMA = "DMA has atomic add, max and min only, and does not return old values"
_MOST_SPREAD = 2048
"""Each value of a scatter takes 32 bytes of UB, so that more go in pieces."""
_Move: TypeAlias = Callable[[list[Axis]], None]


def _staged_shape(axes: Sequence[Axis], element: ir.Type) -> list[int]:
    """The shape of the buffer that DMA reaches, in which each row starts a 32-byte block."""
    *rows, length = (axis.size for axis in axes)
    return [*rows, round_up(length, block_elements(element)) if rows else length]


def _part(buffer: ir.Value, axes: Sequence[Axis]) -> ir.Value:
    return window(buffer, [axis.lower for axis in axes], [axis.count() for axis in axes])


def _is_empty(axes: Sequence[Axis]) -> bool:
    """Whether nothing is left at compile time. Such a part may start past its buffer's end."""
    return any(is_number(axis.count(), 0) for axis in axes)


def _fill_gaps(op: tile.LoadOp, buffer: ir.Value, axes: Sequence[Axis]) -> None:
    partial = None if op.mask is not None else is_partial(axes)
    if op.other is not None and (op.mask is not None or partial is not None):
        with when(partial):
            hivm.VBrcOp(src=op.other, dst=flat_view(buffer))


def _fills_in_parts(buffer: ir.Value) -> bool:
    """Whether the 910B's library fills a view of this buffer with vector instructions."""
    return buffer.type.rank <= 3 and str(element_type(buffer)) in SHUFFLED


def _with_padded_rows(axes: Sequence[Axis], pitch: int, element: ir.Type) -> list[Axis]:
    """What a DMA writes, which pads each row to the end of its last block."""
    *rows, row = axes
    end = pitch if row.is_whole else minimum(_block_end(row.upper, element), pitch)
    return [*rows, replace(row, size=pitch, upper=end)]


def _block_end(index: Index, element: ir.Type) -> Index:
    block = block_elements(element)
    return mul(div(add(index, block - 1), block), block)


def _fill_margins(other: ir.Value, buffer: ir.Value, axes: Sequence[Axis]) -> None:
    """Fills all but the bounded part. That follows the load, which need not wait for it."""
    for k, axis in enumerate(axes):
        whole = [replace(each, lower=0, upper=each.size) for each in axes[k + 1 :]]
        for lower, upper in ((0, axis.lower), (axis.upper, axis.size)):
            margin = [*axes[:k], replace(axis, lower=lower, upper=upper), *whole]
            if not _is_empty(margin):
                with when((index_expr(lower) < index_expr(upper)).value):
                    hivm.VBrcOp(src=other, dst=_part(buffer, margin))


def _load(unit: VectorUnit, op: tile.LoadOp) -> ir.Value:
    addressing, element = Addressing(unit, op), element_type(op.result)
    if addressing.by_element:
        output = Output(unit, op.result.type)
        _fill_gaps(op, output.buffer, addressing.block_axes)
        with addressing.elements() as (indices, offset):
            output.write(load(op.base, [offset]), indices)
        return output.finish()

    buffer = allocate(_staged_shape(addressing.block_axes, element), element)
    written, row = addressing.block_axes, addressing.block_axes[-1]
    # Registers store at any address. Other vector instructions start where a DMA's padding ends.
    pads_rows = not unit.has_registers and is_number(row.stride, 1) and is_number(row.lower, 0)
    if pads_rows:
        written = _with_padded_rows(written, shape_of(buffer)[-1], element)
    fills_last = op.mask is None and (unit.has_registers or (pads_rows and _fills_in_parts(buffer)))
    if not fills_last:
        _fill_gaps(op, buffer, written)
    with addressing.blocks() as (axes, offset):
        if not _is_empty(axes):
            _by_last_stride(
                unit,
                axes,
                lambda axes: _load_rows(op, buffer, axes, offset),
                lambda axes: _load_apart(op, buffer, axes, offset),
            )
    if fills_last and op.other is not None:
        _fill_margins(op.other, buffer, written)
    value, shape = as_tile(buffer), [axis.size for axis in addressing.block_axes]
    if shape_of(value) != shape and unit.has_registers:
        value = part_of(value, [0] * len(shape), shape)
    elif shape_of(value) != shape:
        explain(op, SHORT_ROWS)
        value = generate(unit, shaped(shape, element), scalar_loops.stored(value))
    return reshape(value, shape_of(op.result))


def _by_last_stride(
    unit: VectorUnit, axes: list[Axis], move_rows: _Move, move_apart: _Move
) -> None:
    """Only a chip with registers has DMA between elements that lie apart and a dense row."""
    *rows, row = axes
    if unit.has_registers or is_number(row.stride, 1):
        move_rows(axes)
    elif isinstance(row.stride, int) or symbolic(row.stride).factor > 1:
        move_apart(axes)
    else:
        either(
            index_expr(row.stride).equals(1).value,
            lambda: move_rows([*rows, replace(row, stride=1)]),
            lambda: move_apart(axes),
        )


def _load_rows(op: tile.LoadOp, buffer: ir.Value, axes: list[Axis], offset: Index) -> None:
    source = global_view(op.base, offset, axes)
    hivm.LoadOp(src=source, dst=_part(buffer, axes), **_padding(op, axes[-1]))


def _load_apart(op: tile.LoadOp, buffer: ir.Value, axes: list[Axis], offset: Index) -> None:
    with spread.pieces(buffer, axes, offset) as piece:
        spread.load(piece, op.base, op.other)


def _padding(op: tile.LoadOp, row: Axis) -> dict[str, Any]:
    """DMA writes whole blocks, so that it must be told what goes beside a row's ends."""
    if row.is_whole or (op.other is None and is_number(row.lower, 0)):
        return {}
    element = element_type(op.result)
    return {
        "pad_mode": hivm.PadMode.VALUE,
        "pad_value": constant(0, element) if op.other is None else op.other,
        "left_padding_num": index_value(rem(row.lower, block_elements(element))),
    }


def _is_one_vector_result(unit: VectorUnit, op: tile.StoreOp) -> bool:
    """DMA takes it from the vector pipe without holding up the scalar unit."""
    is_plain = op.indirect is None and op.mask is None and not op.lower
    is_row = unit.has_registers or is_number(known(op.strides[0]), 1)
    return is_plain and is_row and not is_splat(op.value)


def _store(unit: VectorUnit, op: tile.StoreOp) -> list[ir.Value]:
    addressing = Addressing(unit, op)
    if addressing.by_element and _has_several(op):
        _store_elements(unit, op, addressing, None)
    elif addressing.by_element and not _is_one_vector_result(unit, op):
        read = reader(unit, op.value)
        with addressing.elements() as (indices, offset):
            store(read(indices), op.base, [offset])
    else:
        _store_blocks(unit, op, addressing, None)
    return []


def _store_blocks(
    unit: VectorUnit, op: tile.AccessOp, addressing: Addressing, kind: AtomicKind | None
) -> None:
    element = element_type(op.value)
    value = reshape(op.value, [axis.size for axis in addressing.block_axes])
    staged = _staged_shape(addressing.block_axes, element)
    if staged != shape_of(value) and unit.has_registers:
        last = len(staged) - 1
        columns = Expr(indices_along(staged, last)).minimum(shape_of(value)[last] - 1)
        value = tile.GatherOp(value, columns.value, axis=last).result
    elif staged != shape_of(value):
        explain(op, SHORT_ROWS)
        padded, read = Output(unit, shaped(staged, element)), scalar_loops.stored(value)
        with loop_nest(everywhere(shape_of(value))) as indices:
            padded.write(read(indices), indices)
        value = padded.finish()
    buffer, atomic = as_buffer(value), _DMA_ATOMICS.get(kind)

    def store_apart(offset: Index, axes: list[Axis]) -> None:
        with spread.pieces(buffer, axes, offset) as piece:
            spread.store(unit, piece, op.base, atomic)

    def store_rows(offset: Index, axes: list[Axis]) -> None:
        *rows, row = axes
        if not is_number(row.lower, 0):
            # DMA reads from the start of a block, so what comes before the first goes apart.
            aligned = minimum(_block_end(row.lower, element), row.upper)
            heads = [*rows, replace(row, upper=aligned)]
            with spread.pieces(buffer, heads, offset, block_elements(element)) as piece:
                spread.store(unit, piece, op.base, atomic)
            axes = [*rows, replace(row, lower=aligned)]
        if not _is_empty(axes):
            destination = global_view(op.base, offset, axes)
            hivm.StoreOp(src=_part(buffer, axes), dst=destination, atomic_kind=atomic)

    moves = store_rows, store_apart
    if kind is None and addressing.scatters_rows:
        addressing.write_rows(store_rows)
        return
    with addressing.blocks() as (axes, offset):
        if not _is_empty(axes):
            _by_last_stride(unit, axes, *(functools.partial(f, offset) for f in moves))


def has_atomic_dma(op: tile.AtomicOp) -> bool:
    return op.kind in _DMA_ATOMICS and str(element_type(op.value)) in _DMA_ATOMIC_ELEMENTS


def _has_several(op: tile.AccessOp) -> bool:
    return math.prod(shape_of(op.value)) > 1


def _store_elements(
    unit: VectorUnit, op: tile.AccessOp, addressing: Addressing, kind: AtomicKind | None
) -> None:
    """A DMA for each element, from a block of its own. Unlike scalar accesses, these overlap."""
    shape, block = shape_of(op.value), block_elements(element_type(op.value))
    count = math.prod(shape)

    def send(blocks: ir.Value, position: Index, offset: Index) -> None:
        source = window(blocks, [position, 0], [1, 1])
        destination = strided_view(op.base, offset, [1, 1], [1, 1])
        hivm.StoreOp(src=source, dst=destination, atomic_kind=_DMA_ATOMICS.get(kind))

    if is_splat(op.value):
        blocks = as_buffer(unit.fill(splat_scalar(op.value), [1, block]))
        with addressing.elements() as (_, offset):
            send(blocks, 0, offset)
    elif count <= _MOST_SPREAD:
        blocks = as_buffer(repeated(unit, reshape(op.value, [count, 1]), [count, block]))
        with addressing.elements() as (indices, offset):
            send(blocks, dot(indices, dense_strides(shape)), offset)
    else:
        values, everything = as_buffer(reshape(op.value, [count])), Axis(count, 0, 0, count, False)
        with spread.pieces(values, [everything], 0) as piece:
            blocks = spread.spread_out(unit, piece)
            with piece.positions() as at, addressing.element(add(piece.start, at)) as offset:
                send(blocks, at, offset)


def _send_atomically(unit: VectorUnit, op: tile.AtomicOp, addressing: Addressing) -> None:
    """One word, which may be a signal that the work of both kinds of core is done."""
    read = reader(unit, op.value)
    if not op.relaxed:
        Ticket.NONE.mark(hivm.PipeBarrierOp(pipe=hivm.Pipe.ALL))
    with addressing.elements() as (at, offset):
        send_element(read(at), element_view(op.base, [offset]), _DMA_ATOMICS[op.kind])


def _atomic(unit: VectorUnit, op: tile.AtomicOp) -> ir.Value:
    addressing, needs_old = Addressing(unit, op), is_used(op.result)
    if has_atomic_dma(op) and not needs_old:
        if not _has_several(op):
            _send_atomically(unit, op, addressing)
            return op.value
        if not op.relaxed:
            hivm.PipeBarrierOp(pipe=hivm.Pipe.MTE3)
        (_store_elements if addressing.by_element else _store_blocks)(unit, op, addressing, op.kind)
        return op.value  # Nothing uses the result, which only needs the right type.

    if not addressing.by_element:
        explain(op, LACKS_ATOMIC_DMA)
    read, expect = (
        reader(unit, op.value),
        None if op.expected is None else reader(unit, op.expected),
    )
    output = Output(unit, op.result.type) if needs_old and is_tile(op.result) else None
    with addressing.elements() as (at, offset):
        old = atomic_element(op.kind, op.base, offset, read(at), expect(at) if expect else None)
        if output:
            output.write(old, at)
    return output.finish() if output else old if needs_old else op.value


RULES: dict[str, Lowering] = {"tile.atomic": _atomic, "tile.load": _load, "tile.store": _store}
