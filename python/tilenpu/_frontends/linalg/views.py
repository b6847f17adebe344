"""What the memrefs of a kernel stand for: places in global memory, and parts of tiles.

A view with dynamic sizes is held in a frame: a static tile, of which it is a box. A view of rank 0
has one axis, of size 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from tilenpu import _ir
from tilenpu._analysis.integers import symbolic
from tilenpu._frontends.linalg import lifting, tensors
from tilenpu._frontends.linalg.reductions import is_undefined
from tilenpu._frontends.triton.forms import Form, Slot
from tilenpu._frontends.triton.tiles import positions
from tilenpu._ir.arith import Expr, Index, add, dot, index_value, is_number, known, mul, sub
from tilenpu._support import limits
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Slice = tuple[Sequence[Index], Sequence[Index], Sequence[Index]]
"""Offsets, sizes and steps."""


def unsupported(message: str) -> UnsupportedError:
    return UnsupportedError.at(ir.Location.current, message)


def upper_bound(size: Index) -> float:
    """The most that a size can be. Infinite if no tile could hold that."""
    if isinstance(number := known(size), int):
        return number
    most = symbolic(size).range.high
    return most if most <= limits.TILE_ELEMENTS else math.inf


class Frame(NamedTuple):
    shape: tuple[int, ...]
    lower: tuple[Index, ...]
    sizes: tuple[Index, ...]

    @classmethod
    def holding(cls, sizes: Sequence[Index], capacity: Sequence[float] = ()) -> Frame:
        """The smallest frame for these sizes, whose bounds are found unless they are given."""
        sizes = tuple(sizes) or (1,)
        capacity = capacity or list(map(upper_bound, sizes))
        if math.inf in capacity:
            raise unsupported("a view's size has no static bound, so that no tile can hold it")
        return cls(tuple(max(int(most), 1) for most in capacity), (0,) * len(sizes), sizes)

    @property
    def upper(self) -> list[Index]:
        return list(map(add, self.lower, self.sizes))

    @property
    def is_full(self) -> bool:
        return all(map(is_number, self.sizes, self.shape))

    def take(self, value: ir.Value, other: Frame) -> ir.Value:
        """A tile in another frame, moved into this one."""
        for axis, (size, start) in enumerate(zip(self.shape, self.lower, strict=True)):
            shape = shape_of(value)
            if shape[axis] != size or start != other.lower[axis]:
                last, shape[axis] = shape[axis] - 1, size
                shift = sub(other.lower[axis], start)
                index, by = lifting.indices_together(positions(shape, axis), shift)
                sources = _ir.broadcast((index + by).maximum(0).minimum(last).value, shape)
                value = tile.GatherOp(value, sources, axis=axis).result
        return value


@dataclass(frozen=True)
class Global(Form):
    """Element `i` is at `base[offset + sum(i[k] * strides[k])]`."""

    base: ir.Value
    offset: Index
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    # The most that each size can be.
    capacity: tuple[float, ...]

    @classmethod
    def strided(
        cls, base: ir.Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
    ) -> Self:
        sizes, strides = tuple(sizes) or (1,), tuple(strides) or (1,)
        return cls(base, offset, sizes, strides, tuple(map(upper_bound, sizes)))

    @classmethod
    def dense(cls, base: ir.Value, sizes: Sequence[int]) -> Self:
        return cls.strided(base, 0, sizes, [math.prod(sizes[k + 1 :]) for k in range(len(sizes))])

    def slots(self) -> list[Slot]:
        return [self.base, self.offset, *self.sizes, *self.strides]

    def with_slots(self, slots: Sequence[Slot]) -> Self:
        base, offset, *rest = slots
        return self.strided(base, offset, rest[: len(self.sizes)], rest[len(self.sizes) :])

    def likely_to_change(self) -> Sequence[int]:
        return (1,)

    def sliced(self, slice: Slice, kept: Sequence[int]) -> Self:
        offsets, sizes, steps = slice
        start = dot(offsets, self.strides[: len(offsets)], self.offset)
        strides = [mul(self.strides[k], steps[k]) for k in kept]
        view = self.strided(self.base, start, [sizes[k] for k in kept], strides)
        inherited = [self.capacity[k] for k in kept] or [1]
        return replace(view, capacity=tuple(map(min, view.capacity, inherited)))

    def address(self, indices: Sequence[Index]) -> list[ir.Value]:
        """The operands of a scalar access."""
        return [self.base, index_value(dot(indices, self.strides[: len(indices)], self.offset))]

    def frame(self) -> Frame:
        return Frame.holding(self.sizes, self.capacity)

    def operands(self, frame: Frame) -> dict[str, Any]:
        """The addressing operands of a `tile` access."""
        starts_late = not all(is_number(start, 0) for start in frame.lower)
        return {
            "base": self.base,
            "offset": index_value(sub(self.offset, dot(frame.lower, self.strides))),
            "strides": list(map(index_value, self.strides)),
            "lower": list(map(index_value, frame.lower)) if starts_late else [],
            "upper": [] if frame.is_full else list(map(index_value, frame.upper)),
        }

    def load(self, frame: Frame, other: ir.Value | None = None) -> ir.Value:
        type = _ir.shaped(frame.shape, _ir.element_type(self.base))
        return tile.LoadOp(**self.operands(frame), other=other, result=type).result


@dataclass(frozen=True)
class Local:
    """A slice of the tile that the old value `root` holds, with only the axes in `kept`."""

    root: ir.Value
    shape: tuple[int, ...]
    offsets: tuple[Index, ...]
    extents: tuple[Index, ...]
    steps: tuple[Index, ...]
    kept: tuple[int, ...]

    @classmethod
    def framed(cls, root: ir.Value, frame: Frame) -> Self:
        rank = len(frame.shape)
        return cls(root, frame.shape, frame.lower, frame.sizes, (1,) * rank, tuple(range(rank)))

    @classmethod
    def whole(cls, root: ir.Value, shape: Sequence[int]) -> Self:
        return cls.framed(root, Frame.holding(shape))

    @property
    def sizes(self) -> tuple[Index, ...]:
        return tuple(self.extents[axis] for axis in self.kept) or (1,)

    def sliced(self, slice: Slice, kept: Sequence[int]) -> Self:
        extents, steps = list(self.extents), list(self.steps)
        for axis, size, step in zip(self.kept, *slice[1:], strict=False):
            extents[axis], steps[axis] = size, mul(steps[axis], step)
        return replace(
            self,
            offsets=tuple(self.position(slice[0])),
            extents=tuple(extents),
            steps=tuple(steps),
            kept=tuple(self.kept[k] for k in kept),
        )

    def position(self, indices: Sequence[Index]) -> list[Index]:
        """Where in the tile an element is."""
        position = list(self.offsets)
        for axis, index in zip(self.kept, indices, strict=False):
            position[axis] = add(position[axis], mul(index, self.steps[axis]))
        return position

    def _cut(self) -> tuple[list[Index], list[int], list[Index]]:
        """The static slice that holds the view, which takes each dynamic axis whole."""
        axes = []
        for offset, size, step, full in zip(
            self.offsets, self.extents, self.steps, self.shape, strict=True
        ):
            is_static = isinstance(size, int) and size > 0
            if not is_static and not is_number(step, 1):
                raise unsupported("a slice of a tile cannot have both a dynamic size and a step")
            axes.append((offset, size, step) if is_static else (0, full, 1))
        offsets, sizes, steps = map(list, zip(*axes, strict=True))
        return offsets, sizes, steps

    def frame(self) -> Frame:
        starts, shape, _ = self._cut()
        lower = [0 if starts[k] == self.offsets[k] else self.offsets[k] for k in self.kept]
        return Frame(tuple(shape[k] for k in self.kept) or (1,), tuple(lower) or (0,), self.sizes)

    def read(self, contents: ir.Value) -> ir.Value:
        """The view's elements, in its frame."""
        part, shape = tensors.extract_slice(contents, *self._cut()), self.frame().shape
        if shape_of(part) != list(shape) and is_undefined(part):
            return _ir.build("tensor.empty", [], _ir.shaped(shape, _ir.element_type(part)))
        return lifting.reshaped(part, shape)

    def replaced(self, contents: ir.Value, framed: ir.Value) -> ir.Value:
        """The contents with all of the view's frame replaced."""
        offsets, shape, steps = self._cut()
        return tensors.insert_slice(lifting.reshaped(framed, shape), contents, offsets, steps)

    def written(self, contents: ir.Value, framed: ir.Value) -> ir.Value:
        """The contents with the view's own elements replaced."""
        frame = self.frame()
        if not frame.is_full and not is_undefined(contents):
            inside = tensors.within(frame.shape, frame.lower, frame.upper)
            framed = inside.select(Expr(framed), Expr(self.read(contents))).value
        return self.replaced(contents, framed)


def kept_axes(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The axes of a slice that its result, which may drop some of size 1, still has."""
    kept: list[int] = []
    for axis in reversed(range(len(sizes))):
        if len(kept) < len(shape) and sizes[axis] == shape[-1 - len(kept)]:
            kept.append(axis)
    return kept[::-1]
