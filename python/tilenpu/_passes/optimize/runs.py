"""Moves a tile whose offsets divide its index as runs of neighbouring elements."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tilenpu._analysis.layout import block_elements
from tilenpu._builders import elements
from tilenpu._builders.addresses import Axis, axes_of, is_partial
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import as_buffer, as_tile, strided_view
from tilenpu._driver import Pass, remark
from tilenpu._driver.remarks import retract
from tilenpu._hivm.entry import placed_cores
from tilenpu._ir import (
    APART,
    before,
    constant,
    element_type,
    erase_dead_ops,
    find,
    kernels,
    long_axes,
    replace,
    reshape,
)
from tilenpu._ir.arith import Expr, Index, dot, index_expr, index_value, known, to_index
from tilenpu._ir.control import carrying_while, either, loop, loop_nest, when
from tilenpu._ir.shapes import dense_strides
from tilenpu._passes.optimize.flat_indices import (
    BY_ELEMENTS,
    as_fallback,
    compute_indices_where_used,
)
from tilenpu._passes.optimize.pieces import Division, Pieces, pieces_of
from tilenpu._passes.to_hivm.movement import SHUFFLED
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ELEMENTS = ("f16", "bf16", "f32", "i8", "i16", "i32", "i64")
_LEAST_ELEMENTS = 32
_LONG_RUN = 64
"""Elements for which it pays to start a run, even if it begins within a block."""


@dataclass(frozen=True)
class CopyRuns(Pass, name="tile-copy-runs"):
    """Turns a gather or scatter through `i // n` and `i % n`, for any `n`, into a few copies.

    Expects: `tile` kernels whose tiles have their final sizes, and are not yet legalised.
    Guarantees: such an access is a loop that finds where the next quotient changes, and copies up
    to there. Equal runs at equal distances are one copy, and a load that repeats an element is a
    fill. The old access stays, with the index tiles that only it needs, for runs that turn out to
    be both short and not whole blocks.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            gathers = [op for op in find(kernel, tile.LoadOp, tile.StoreOp) if _is_candidate(op)]
            if placed_cores(kernel) is not hivm.FuncCoreType.AIV:
                # A product's operand that wraps has two copies already, and is seldom gathered.
                gathers = [op for op in gathers if len(long_axes(shape_of(op.tile))) == 1]
            plans = [plan for op in gathers if (plan := _plan(op))]
            for plan in plans:
                with before(plan.op):
                    replace(plan.op, plan.build())
            if plans:
                compute_indices_where_used(kernel)
                erase_dead_ops(kernel)


def _is_candidate(op: ir.OpView) -> bool:
    if not isinstance(op, tile.LoadOp | tile.StoreOp) or op.indirect is None or op.mask is not None:
        return False
    is_vector_work = tile.CUBE not in op.attributes and str(element_type(op.tile)) in _ELEMENTS
    return is_vector_work and shape_of(op.indirect)[-1] >= _LEAST_ELEMENTS


def _plan(op: tile.AccessOp) -> _Runs | None:
    shape, stride = shape_of(op.tile), known(op.strides[-1])
    along = pieces_of(op.indirect, len(shape) - 1)
    if along is None or not along.cuts or not isinstance(stride, int):
        return None
    step, element = along.step + stride, element_type(op.tile)
    can_fill = isinstance(op, tile.LoadOp) and str(element) in SHUFFLED
    if step not in (1, 0 if can_fill else 1) or any(cut.step not in (0, 1) for cut in along.cuts):
        return None
    divisors = [cut.divisor for cut in along.cuts if cut.step and cut.divisor is not None]
    if any(n < _LONG_RUN and (n < 1 or not step or n % block_elements(element)) for n in divisors):
        return None
    return _Runs(op, along, step, _continues_over_rows(op, along, step))


def _continues_over_rows(op: tile.AccessOp, along: Pieces, step: int) -> bool:
    """Whether each row goes on where the one before it ends, as those of merged programs do."""
    *rows, length = shape_of(op.tile)
    down = pieces_of(op.indirect, len(rows) - 1) if rows else None
    if down is None or not isinstance(stride := known(op.strides[-2]), int):
        return False
    by_rows = tuple(cut._replace(step=cut.step * length) for cut in along.cuts)
    return down.step + stride == step * length and down.cuts == by_rows


@dataclass(frozen=True)
class _Runs:
    op: tile.AccessOp
    pieces: Pieces
    step: int
    """In global memory, within a run."""
    is_flat: bool

    @property
    def block(self) -> int:
        return block_elements(element_type(self.op.tile))

    def build(self) -> list[ir.Value]:
        op, axes, shape = self.op, axes_of(self.op), shape_of(self.op.tile)
        retract(op, BY_ELEMENTS)
        is_long = all((cut.divisor or 0) >= _LONG_RUN for cut in self.pieces.cuts if cut.step)
        caveat = "" if is_long else f", unless those are below {_LONG_RUN} elements and ragged"
        remark(op, f"this access is a copy for each stretch in which no quotient changes{caveat}")
        is_load, size = isinstance(op, tile.LoadOp), [math.prod(shape)]
        flat = None if is_load else reshape(op.value, size)
        buffer = allocate(size, element_type(op.tile)) if flat is None else as_buffer(flat)

        def by_runs() -> None:
            if is_load and op.other is not None and (partial := is_partial(axes)) is not None:
                with when(partial):
                    hivm.VBrcOp(src=op.other, dst=buffer)
            self._each_row(axes, lambda *row: _Row(self, buffer, *row).move(flat))

        def as_written() -> None:
            with _apart():
                for loaded in as_fallback(op):
                    hivm.CopyOp(src=as_buffer(reshape(loaded, size)), dst=buffer)

        if is_long:
            by_runs()
        else:
            either(self._has_good_runs(), by_runs, as_written)
        return [reshape(as_tile(buffer), shape)] if is_load else []

    def mark_apart(self, loop: ir.OpView) -> None:
        """Loads share no block of UB, except for ragged heads, which are between barriers."""
        if isinstance(self.op, tile.LoadOp):
            loop.attributes[APART] = ir.UnitAttr.get()

    def _has_good_runs(self) -> ir.Value:
        _, divisions = self.at([0] * len(shape_of(self.op.tile)))
        tests = []
        for cut, (dividend, divisor) in zip(self.pieces.cuts, divisions, strict=True):
            if cut.step:
                is_blocks = ((dividend | divisor) & self.block - 1).equals(0) & (divisor > 0)
                is_long = divisor >= _LONG_RUN
                tests.append((is_long | is_blocks if self.step else is_long) & (dividend >= 0))
        return functools.reduce(operator.and_, tests).value

    def at(self, indices: Sequence[Index]) -> tuple[Expr, list[Division]]:
        """The offset of an element, and the divisions that went into it."""
        found: list[Division] = []
        moved = to_index(self.pieces.read(indices, found).value)
        offset = dot([*indices, moved], [*map(known, self.op.strides), 1], known(self.op.offset))
        as_indices = [Division(*(index_expr(to_index(x.value)) for x in each)) for each in found]
        return index_expr(offset), as_indices

    def _each_row(self, axes: list[Axis], move: Callable[[list[Index], Expr, Expr], None]) -> None:
        *outer, row = axes
        lower, upper = index_expr(row.lower), index_expr(row.upper)
        if not self.is_flat:
            with loop_nest((axis.lower, axis.upper) for axis in outer) as indices:
                return move(indices, lower, upper)
        *outer, rows = outer
        is_whole = index_expr(row.count()).equals(row.size)
        together = is_whole.select(index_expr(rows.count()).maximum(1), 1)
        with (
            loop_nest((axis.lower, axis.upper) for axis in outer) as indices,
            loop(index_value(rows.lower), rows.upper, together.value) as first,
        ):
            self.mark_apart(ir.InsertionPoint.current.block.owner)
            return move([*indices, first], lower, upper + (together - 1) * row.size)


class _Row:
    """The elements from `lower` to `upper` along the last axis, at these indices on the others."""

    def __init__(
        self, runs: _Runs, buffer: ir.Value, indices: list[Index], lower: Expr, upper: Expr
    ) -> None:
        self._runs, self._op, self._buffer = runs, runs.op, buffer
        self._indices, self._lower, self._upper = indices, lower, upper
        self._start = index_expr(dot(indices, dense_strides(shape_of(runs.op.tile))[:-1]))

    def move(self, stored: ir.Value | None) -> None:
        return self._load() if stored is None else self._store(stored)

    def _load(self) -> None:
        op = self._op
        pad = constant(0, element_type(op.result)) if op.other is None else op.other

        def head(position: Expr, offset: Expr, length: Expr) -> None:
            with loop(0, length.value) as index:
                at = offset + index_expr(index) * self._runs.step
                value = elements.load(op.base, [at.value])
                elements.store(value, self._buffer, [(position + index_expr(index)).value])

        def fill(position: Expr, offset: Expr, length: Expr, *_: Expr) -> None:
            run = strided_view(self._buffer, position.value, [length.value], [1])
            hivm.VBrcOp(src=elements.load(op.base, [offset.value]), dst=run)

        def copy(*place: Expr) -> None:
            near, far = self._views(*place)
            zero = index_value(0)
            hivm.LoadOp(
                src=far, dst=near, pad_mode=hivm.PadMode.VALUE, pad_value=pad, left_padding_num=zero
            )

        self._each_run(head, copy if self._runs.step else fill)

    def _store(self, flat: ir.Value) -> None:
        def head(position: Expr, offset: Expr, length: Expr) -> None:
            bounds: dict[str, Any] = {
                "lower": [position.value],
                "upper": [(position + length).value],
            }
            start, one = (offset - position).value, index_value(1)
            tile.StoreOp(value=flat, base=self._op.base, offset=start, strides=[one], **bounds)

        def copy(*place: Expr) -> None:
            near, far = self._views(*place)
            hivm.StoreOp(src=near, dst=far)

        self._each_run(head, copy)

    def _views(
        self, position: Expr, offset: Expr, length: Expr, count: Expr, distance: Expr
    ) -> tuple[ir.Value, ir.Value]:
        block = self._runs.block
        sizes, pitch = [count.value, length.value], (length + (block - 1)) & -block
        return (
            strided_view(self._buffer, position.value, sizes, [pitch.value, 1]),
            strided_view(self._op.base, offset.value, sizes, [distance.value, 1]),
        )

    def _each_run(self, head: Callable[..., None], body: Callable[..., None]) -> None:
        """`head` moves what comes before the first block of a run, and `body` the rest."""
        block = self._runs.block

        def next_run(value: ir.Value) -> ir.Value:
            index = Expr(value)
            position, left = self._start + index, self._upper - index
            offset, divisions = self._runs.at([*self._indices, value])
            length = left
            for cut, division in zip(self._runs.pieces.cuts, divisions, strict=True):
                length = length.minimum(_room(division)) if cut.step else length
            ahead = (0 - position) & block - 1
            is_ragged = ahead > 0
            length = is_ragged.select(length.minimum(ahead), length)
            count, distance = length.like(1), length
            if self._runs.step:
                count, distance = self._repetitions(index, offset, divisions, length)
                count = is_ragged.select(count.like(1), count)

            def ragged() -> None:
                with _apart():
                    head(position, offset, length)

            either(is_ragged.value, ragged, lambda: body(position, offset, length, count, distance))
            return (index + length * count).value

        end = carrying_while(self._lower.value, lambda at: (Expr(at) < self._upper).value, next_run)
        self._runs.mark_apart(end.owner)

    def _repetitions(
        self, index: Expr, offset: Expr, divisions: list[Division], length: Expr
    ) -> tuple[Expr, Expr]:
        """How many runs of this length follow one another at one distance, and that distance."""
        following, later = self._runs.at([*self._indices, (index + length).value])
        count, distance = (self._upper - index) / length, following - offset
        for cut, now, then in zip(self._runs.pieces.cuts, divisions, later, strict=True):
            room, growth = _room(now), then.dividend - now.dividend
            fitting = (room - cut.step * (length - 1) - 1) / growth.maximum(1) + 1
            limit = (growth > 0).select(fitting, growth.equals(0).select(count, 1))
            if cut.step:  # each run may be one whole period of this division
                is_period = room.equals(now.divisor) & room.equals(length) & growth.equals(length)
                limit = is_period.select(count, limit)
            count = count.minimum(limit)
        # Stores that overlap keep their order, and DMA cannot step backwards.
        least = length if isinstance(self._op, tile.StoreOp) else length.like(0)
        can_repeat = (length & self._runs.block - 1).equals(0) & (distance >= least) & (count > 1)
        return can_repeat.select(count, 1), can_repeat.select(distance, length)


@contextmanager
def _apart() -> Iterator[None]:
    """For a branch that seldom runs. Between barriers, it makes no other op wait for it."""
    hivm.PipeBarrierOp(pipe=hivm.Pipe.ALL)
    yield
    hivm.PipeBarrierOp(pipe=hivm.Pipe.ALL)


def _room(division: Division) -> Expr:
    """By how much the dividend must grow to change the quotient. 1 is always safe."""
    dividend, divisor = division
    is_natural = (dividend >= 0) & (divisor > 0)
    return is_natural.select(divisor - dividend.apply("arith.remsi", divisor.maximum(1)), 1)
