"""Covers tiles with vector instructions, within the limits of their repeats and strides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilenpu._emitter.elements import c_type, per_repeat
from tilenpu._emitter.function import Function
from tilenpu._emitter.numbers import Index, both, high, less, minimum, spell
from tilenpu._emitter.views import View, in_rows

MOST_REPEATS = 255
_WIDEST_STRIDE = 255
_UNALIGNED = "unless its rows are contiguous, and each starts a 32-byte block"


def are_aligned(views: Sequence[View]) -> Index:
    aligned: Index = 1
    for condition in dict.fromkeys(view.is_aligned for view in views):
        aligned = both(aligned, condition)
    return aligned


def require_aligned(f: Function, views: Sequence[View]) -> None:
    """What is not known now is left to the chip, which faults at an address that is misaligned."""
    if are_aligned(views) == 0:
        raise f.refusal(_UNALIGNED)


def matrices(f: Function, views: Sequence[View]) -> Iterator[list[View]]:
    """Loops over all axes but the last, and the longest of the others."""
    if len(views[0].sizes) == 1:
        yield [view.shaped([1, *view.sizes], [0, *view.strides]) for view in views]
        return
    *outer, last = range(len(views[0].sizes))
    order = [*sorted(outer, key=lambda axis: high(views[0].sizes[axis])), last]
    views = [view.permuted(order) for view in views]
    for indices in f.code.nest(views[0].sizes[:-2]):
        yield [view.at(indices) for view in views]


def pitch_of(matrix: View, most: int) -> int | None:
    """The blocks from row to row, if a field with that limit can hold them."""
    stride = 0 if matrix.sizes[0] == 1 else matrix.strides[0]
    is_held = isinstance(stride, int) and 0 <= stride <= most * matrix.block
    return stride // matrix.block if is_held and isinstance(stride, int) else None


@contextmanager
def counting(f: Function, element: str, count: Index) -> Iterator[None]:
    """The mask is a number of lanes, for the instructions that do not set it themselves."""
    f.code.call(f"countLanes<{c_type(element)}>", count)
    yield
    f.code.call("stopCounting")


def issue(f: Function, name: str, tiles: Sequence[View], *extra: str) -> None:
    """An instruction that works lane by lane, with its result first.

    A tile whose last stride is 0 holds its element in all the lanes of a block.
    """
    views = in_rows(tiles)
    require_aligned(f, views)
    lanes = min(per_repeat(view.element) for view in views)
    for matrix in matrices(f, views):
        rows, length = matrix[0].sizes
        pitches = [
            pitch for view in matrix if (pitch := pitch_of(view, _WIDEST_STRIDE)) is not None
        ]
        by_columns = -(-high(length) // lanes) * -(-high(rows) // MOST_REPEATS)
        if by_columns >= high(rows) or len(pitches) < len(matrix):
            # The address of an empty row may be any.
            for _ in f.code.when(are_aligned(matrix) == 1 or less(0, length)):
                for row in f.code.loop("row", rows):
                    along_row(f, name, [view.at([row]) for view in matrix], *extra)
            continue
        for row, repeats in f.code.runs(rows, MOST_REPEATS):
            for column, mask in f.code.runs(length, lanes):
                corners = [view.at([row, column]) for view in matrix]
                steps = _strides(name, matrix, pitches)
                for _ in f.code.when(less(0, mask)):
                    f.code.call(name, *map(f.tensor, corners), *extra, mask, repeats, steps)


def along_row(
    f: Function, name: str, rows: Sequence[View], *extra: str, pitches: Sequence[int] = ()
) -> None:
    """One instruction over views with one axis, whose repeats may be given other `pitches`."""
    tensors, length = [f.tensor(view) for view in rows], rows[0].sizes[0]
    if not pitches and all(view.strides == (1,) for view in rows):
        return f.code.call(name, *tensors, *extra, length)
    widest = max(rows, key=lambda view: view.bits).element
    lanes = per_repeat(widest)
    pitches = pitches or [lanes // view.block * (view.strides != (0,)) for view in rows]
    steps = _strides(name, rows, pitches)
    if isinstance(length, int) and length <= MOST_REPEATS * lanes:
        repeats, rest = divmod(length, lanes)
        if not (repeats and rest):
            mask = minimum(length, lanes)
            return f.code.call(name, *tensors, *extra, mask, max(repeats, 1), steps)
    types = ", ".join(c_type(view.element) for view in rows[: 1 + (name == "Cast")])
    with counting(f, widest, length):
        return f.code.call(
            f"{name}<{types}, false>", *tensors, *extra, "MASK_PLACEHOLDER", 1, steps
        )


def _strides(name: str, views: Sequence[View], pitches: Sequence[int]) -> str:
    listed = ", ".join(map(spell, [*(view.strides[-1] for view in views), *pitches]))
    return listed if name == "Duplicate" else f"{{{listed}}}"
