"""The addresses of a `tile` access, as the axes that DMA takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilenpu._builders.views import strided_view
from tilenpu._ir.arith import (
    Index,
    add,
    dot,
    index_expr,
    is_number,
    known,
    maximum,
    minimum,
    mul,
    sub,
)
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class Axis:
    """One axis of an access, with `0 <= lower <= upper <= size`."""

    size: int
    stride: Index
    lower: Index
    upper: Index
    irregular: bool
    """The indirect offsets or the mask vary along it."""

    @property
    def is_whole(self) -> bool:
        return is_number(self.lower, 0) and is_number(self.upper, self.size)

    def count(self) -> Index:
        return sub(self.upper, self.lower)


def axes_of(op: tile.AccessOp) -> list[Axis]:
    varying = [shape_of(each) for each in (op.indirect, op.mask) if each is not None]
    lowers, uppers, axes = op.lower, op.upper, []
    for k, (size, stride) in enumerate(zip(shape_of(op.tile), op.strides, strict=True)):
        lower = minimum(maximum(known(lowers[k]), 0), size) if lowers else 0
        upper = maximum(minimum(known(uppers[k]), size), lower) if uppers else size
        axes.append(Axis(size, known(stride), lower, upper, any(each[k] > 1 for each in varying)))
    return axes


def without_unit_axes(axes: Sequence[Axis]) -> list[Axis]:
    """An axis of size 1 only decides whether anything is accessed, which another can do."""
    first, *others = [axis for axis in axes if axis.size > 1] or axes[:1]
    count = first.count()
    for axis in axes:
        if axis.size == 1 and axis is not first:
            count = mul(count, axis.count())
    return [replace(first, upper=add(first.lower, count)), *others]


def merge_contiguous(axes: Sequence[Axis]) -> list[Axis]:
    """Whole rows that follow one another in memory are one long row."""
    merged = [axes[0]]
    for inner in axes[1:]:
        outer = merged[-1]
        if (
            inner.is_whole
            and isinstance(inner.stride, int)
            and is_number(outer.stride, inner.stride * inner.size)
            and not (outer.irregular or inner.irregular)
        ):
            bounds = mul(outer.lower, inner.size), mul(outer.upper, inner.size)
            merged[-1] = Axis(outer.size * inner.size, inner.stride, *bounds, irregular=False)
        else:
            merged.append(inner)
    return merged


def is_partial(axes: Sequence[Axis]) -> ir.Value | None:
    """Whether the bounds leave any element out; None if they are known not to."""
    tests = [index_expr(axis.count()) < axis.size for axis in axes if not axis.is_whole]
    for test in tests[1:]:
        tests[0] |= test
    return tests[0].value if tests else None


def global_view(base: ir.Value, offset: Index, axes: Sequence[Axis]) -> ir.Value:
    """The part of global memory within the bounds."""
    start = dot([axis.lower for axis in axes], [axis.stride for axis in axes], offset)
    return strided_view(base, start, [axis.count() for axis in axes], [a.stride for a in axes])
