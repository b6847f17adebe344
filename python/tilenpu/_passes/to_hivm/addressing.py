"""The addresses of a `tile` access, in the forms that DMA and scalar loops need."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tilenpu._builders.addresses import Axis, axes_of, merge_contiguous, without_unit_axes
from tilenpu._ir import APART, constant
from tilenpu._ir.arith import (
    Expr,
    Index,
    add,
    div,
    dot,
    index_expr,
    is_number,
    known,
    rem,
    to_index,
)
from tilenpu._ir.control import carrying_loop, loop_nest, when
from tilenpu._passes.to_hivm.scalar_loops import broadcast_reader
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir

_GOLDEN = 0x61C8864680B583EB
"""2 ** 64 over the square of the golden ratio."""


class Addressing:
    """Loops over an access: by element, or by the blocks that one DMA can move."""

    def __init__(self, unit: VectorUnit, op: tile.AccessOp) -> None:
        self._offset = known(op.offset)
        self._indirect = None if op.indirect is None else broadcast_reader(unit, op.indirect)
        self._mask = None if op.mask is None else broadcast_reader(unit, op.mask)
        self._axes = axes_of(op)
        self.block_axes = self._axes and merge_contiguous(without_unit_axes(self._axes))
        """The fewest axes that describe the access. The irregular ones keep their order."""

    @property
    def by_element(self) -> bool:
        """Whether no DMA could move more than one element."""
        return not self.block_axes or self.block_axes[-1].irregular or self.block_axes[-1].size == 1

    @contextmanager
    def _enabled(self, indices: Sequence[Index]) -> Iterator[Index]:
        with when(self._mask(indices) if self._mask else None):
            moved = to_index(self._indirect(indices)) if self._indirect else 0
            yield add(self._offset, moved)

    @contextmanager
    def elements(self) -> Iterator[tuple[list[Index], Index]]:
        """Runs for each element that is accessed, given its indices and its offset in the base."""
        with (
            loop_nest((axis.lower, axis.upper) for axis in self._axes) as indices,
            self._enabled(indices) as offset,
        ):
            yield indices, dot(indices, [axis.stride for axis in self._axes], offset)

    @contextmanager
    def element(self, position: Index) -> Iterator[Index]:
        """Runs if the element at that place in the flat tile is accessed, given its offset."""
        indices: list[Index] = []
        for axis in reversed(self._axes):
            indices.insert(0, rem(position, axis.size))
            position = div(position, axis.size)
        with ExitStack() as tests:
            for axis, index in zip(self._axes, map(index_expr, indices), strict=True):
                if not axis.is_whole:
                    is_inside = (index >= index_expr(axis.lower)) & (index < index_expr(axis.upper))
                    tests.enter_context(when(is_inside.value))
            offset = tests.enter_context(self._enabled(indices))
            yield dot(indices, [axis.stride for axis in self._axes], offset)

    @contextmanager
    def blocks(self) -> Iterator[tuple[list[Axis], Index]]:
        """Runs for each block that is accessed, given `block_axes` bounded to it and its offset."""
        irregular = [axis for axis in self.block_axes if axis.irregular]
        with loop_nest((axis.lower, axis.upper) for axis in irregular) as positions:
            in_tile, in_block = iter(positions), iter(positions)
            indices = [next(in_tile) if axis.irregular else 0 for axis in self._axes]
            with self._enabled(indices) as offset:
                yield (
                    [
                        _only(axis, next(in_block)) if axis.irregular else axis
                        for axis in self.block_axes
                    ],
                    offset,
                )

    @property
    def scatters_rows(self) -> bool:
        """Whether each block is one contiguous row, whose place an index chooses."""
        if self._indirect is None or len(self.block_axes) != 2:
            return False
        rows, row = self.block_axes
        return rows.irregular and is_number(row.stride, 1) and is_number(row.lower, 0)

    def write_rows(self, write: Callable[[Index, list[Axis]], None]) -> None:
        """As `blocks`, but a row waits for the earlier ones only if it may overlap one of them.

        A word has a bit for the hash of each stretch of memory written since the last wait.
        """
        rows, row = self.block_axes

        def write_row(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            assert self._indirect is not None
            index.owner.owner.attributes[APART] = ir.UnitAttr.get()
            indices = [index if axis.irregular else 0 for axis in self._axes]
            moved = to_index(self._indirect(indices))
            first = index_expr(dot([index], [rows.stride], moved)).cast("index_cast", "i64")
            stretch = (row.size - 1).bit_length()
            bits = _hashed(first >> stretch) | _hashed(first + (row.size - 1) >> stretch)
            written = Expr(carried[0])
            may_overlap = (written & bits).differs(0)
            with when(may_overlap.value):
                hivm.PipeBarrierOp(pipe=hivm.Pipe.MTE3)
            with when(self._mask(indices) if self._mask else None):
                write(add(self._offset, moved), [_only(rows, index), row])
            return [may_overlap.select(bits, written | bits).value]

        carrying_loop(rows.lower, rows.upper, [constant(0, "i64")], write_row)


def _hashed(number: Expr) -> Expr:
    """One of 64 bits. Evenly spaced numbers get different ones for as long as can be."""
    return number.like(1).apply("arith.shli", (number * _GOLDEN).apply("arith.shrui", 58))


@dataclass(frozen=True)
class _SingleIndex(Axis):
    def count(self) -> Index:
        return 1


def _only(axis: Axis, index: Index) -> Axis:
    return _SingleIndex(axis.size, axis.stride, index, add(index, 1), irregular=True)
