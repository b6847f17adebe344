"""Where in its source an op that moves elements finds each, for every lowering."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilenpu._analysis.layout import slice_of
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._ir.arith import Index
from tilenpu._ir.shapes import dense_strides
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ZERO = Symbolic()


def coordinates(flat: Symbolic, shape: Sequence[int]) -> list[Symbolic]:
    """The index along each axis, of the element at a row-major position."""
    found = [_ZERO] * len(shape)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    for axis in reversed(long[1:]):
        flat, found[axis] = divmod(flat, shape[axis])
    if long:
        found[long[0]] = flat
    return found


def flatten(indices: Sequence[Symbolic], shape: Sequence[int]) -> Symbolic:
    """Undoes `coordinates`. Axes of size 1 ignore their index, so this also broadcasts."""
    axes = zip(indices, shape, dense_strides(shape), strict=True)
    return sum((index * stride for index, size, stride in axes if size > 1), _ZERO)


def source_indices(
    view: ir.OpResult, indices: Sequence[Symbolic], read: Callable[[Index, int], Symbolic]
) -> list[Symbolic]:
    """For the result of a `tile.RearrangeOp` or of a `tensor.extract_slice`.

    `read` gives the expression for an offset or a step of a slice, along an axis of that size.
    """
    op = view.owner.opview
    source = shape_of(op.operands[0])
    if not isinstance(op, tile.RearrangeOp):
        return in_whole(op, view, source, indices, read)
    if (origins := op.source_indices(view.result_number)) is None:
        return coordinates(flatten(indices, shape_of(view)), source)
    return [(_ZERO if k is None else indices[k] * step) + start for k, step, start in origins]


def in_whole(
    op: ir.OpView,
    part: ir.Value,
    whole: Sequence[int],
    indices: Sequence[Symbolic],
    read: Callable[[Index, int], Symbolic],
) -> list[Symbolic]:
    """Where an element of the slice that the op extracts or inserts is in the whole tile."""
    offsets, sizes, steps = slice_of(op)
    if len(indices) < len(sizes):  # it has lost axes of size 1
        long = (index for index, size in zip(indices, shape_of(part), strict=True) if size > 1)
        indices = [_ZERO if isinstance(size, int) and size == 1 else next(long) for size in sizes]
    axes = zip(offsets, indices, steps, whole, strict=True)
    return [read(offset, size) + index * read(step, size) for offset, index, step, size in axes]
