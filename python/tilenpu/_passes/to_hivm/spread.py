"""DMA of elements that lie apart in global memory.

Each is a burst of its own, and a burst starts a 32-byte block of UB. So a tile is spread out, an
element to a block, or gathered from that form. It goes in pieces, which bounds the room it takes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from tilenpu._analysis.layout import block_elements
from tilenpu._builders import elements
from tilenpu._builders.addresses import Axis, global_view, is_partial
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import flat_view, strided_view
from tilenpu._ir import element_type
from tilenpu._ir.arith import (
    Index,
    add,
    div,
    dot,
    index_value,
    is_number,
    maximum,
    minimum,
    mul,
    sub,
)
from tilenpu._ir.control import loop, loop_nest, when
from tilenpu._ir.shapes import dense_strides
from tilenpu._passes.to_hivm.movement import SHUFFLED
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LARGEST_PIECE = 512
_ONE_ELEMENT = Axis(1, 1, 0, 1, irregular=False)


@dataclass(frozen=True)
class Piece:
    """A run of whole blocks of a dense buffer, and its part of an access."""

    buffer: ir.Value
    start: Index
    axes: list[Axis]
    """Their sizes are the piece's, and their bounds count from its start."""
    offset: Index
    """Of its start, in global memory."""

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    def new_blocks(self) -> ir.Value:
        element = element_type(self.buffer)
        return allocate([self.size, block_elements(element)], element)

    def run(self) -> ir.Value:
        return strided_view(self.buffer, self.start, [self.size], [1])

    @contextmanager
    def positions(self) -> Iterator[Index]:
        """Runs for each element within the bounds."""
        with loop_nest((axis.lower, axis.upper) for axis in self.axes) as indices:
            yield dot(indices, dense_strides([axis.size for axis in self.axes]))

    def bursts(self, blocks: ir.Value, base: ir.Value) -> tuple[ir.Value, ir.Value]:
        """The elements within the bounds as rows of one, in `blocks` and in global memory."""
        strides = dense_strides([*(axis.size for axis in self.axes), shape_of(blocks)[1]])[:-1]
        apart = [replace(axis, stride=n) for axis, n in zip(self.axes, strides, strict=True)]
        return (
            global_view(blocks, 0, [*apart, _ONE_ELEMENT]),
            global_view(base, self.offset, [*self.axes, _ONE_ELEMENT]),
        )


@contextmanager
def pieces(
    buffer: ir.Value, axes: Sequence[Axis], offset: Index, most: int = _LARGEST_PIECE
) -> Iterator[Piece]:
    """Runs for each piece that has elements within the bounds. Rows start blocks of `buffer`."""
    block = block_elements(element_type(buffer))
    *rows, length = shape_of(buffer)
    shape = [*rows, round_up(length, block)]
    start: Index = 0
    within = []
    with ExitStack() as loops:
        sizes = _piece_shape(shape, axes, block, most)
        for axis, whole, size, pitch in zip(axes, shape, sizes, dense_strides(shape), strict=True):
            if size == whole and size > 1:
                within.append(replace(axis, size=size))
                continue
            if is_number(axis.count(), 1) and size == 1:
                first = axis.lower
            else:
                numbers = div(axis.lower, size), div(add(axis.upper, size - 1), size)
                first = mul(loops.enter_context(loop(*numbers)), size)
            start, offset = add(start, mul(first, pitch)), add(offset, mul(first, axis.stride))
            if size > 1:
                lower = 0 if is_number(axis.lower, 0) else maximum(sub(axis.lower, first), 0)
                is_full = is_number(axis.upper, whole)
                upper = size if is_full else minimum(sub(axis.upper, first), size)
                within.append(Axis(size, axis.stride, lower, upper, irregular=False))
        yield Piece(buffer, start, within, offset)


def _piece_shape(shape: Sequence[int], axes: Sequence[Axis], block: int, most: int) -> list[int]:
    """The last axes whole, and a divisor of the one before them."""
    sizes = [1] * len(shape)
    for k in reversed(range(len(shape))):
        if axes[k].irregular:
            break
        step, room = block if k == len(shape) - 1 else 1, most // math.prod(sizes)
        sizes[k] = max(n for n in range(step, max(room, step) + 1, step) if shape[k] % n == 0)
        if sizes[k] < shape[k]:
            break
    return sizes


def spread_out(unit: VectorUnit, piece: Piece) -> ir.Value:
    """A buffer with a block for each element of the piece, which starts with that element."""
    blocks = piece.new_blocks()
    if str(element_type(blocks)) in SHUFFLED and not unit.has_registers:
        column = strided_view(piece.buffer, piece.start, [piece.size, 1], [1, 1])
        hivm.VBrcOp(src=column, dst=blocks, broadcast_dims=[1])
    else:
        run = piece.run()
        with piece.positions() as position:
            elements.store(elements.load(run, [position]), blocks, [position, 0])
    return blocks


def store(unit: VectorUnit, piece: Piece, base: ir.Value, kind: hivm.AtomicKind | None) -> None:
    source, destination = piece.bursts(spread_out(unit, piece), base)
    hivm.StoreOp(src=source, dst=destination, atomic_kind=kind)


def load(piece: Piece, base: ir.Value, other: ir.Value | None) -> None:
    """The piece's elements outside the bounds are left as they are, or become `other`."""
    blocks, run = piece.new_blocks(), piece.run()
    can_gather = str(element_type(blocks)) in SHUFFLED
    if can_gather and other is not None and (partial := is_partial(piece.axes)) is not None:
        with when(partial):
            hivm.VBrcOp(src=other, dst=flat_view(blocks))
    destination, source = piece.bursts(blocks, base)
    hivm.LoadOp(src=source, dst=destination)
    if can_gather:
        indices = allocate([piece.size], ir.IntegerType.get_signless(32))
        step = index_value(shape_of(blocks)[1])
        hivm.VArangeOp(dst=indices, offset=index_value(0), strides=[step])
        hivm.VGatherOp(src=flat_view(blocks), indices=indices, dst=run)
    else:
        with piece.positions() as position:
            elements.store(elements.load(blocks, [position, 0]), run, [position])
