"""Which element of a tile each point of a loop nest needs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tilenpu._analysis.layout import known_factor, slice_of
from tilenpu._ir import long_axes, name_of
from tilenpu._ir.arith import Index, known
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


class Affine(NamedTuple):
    """A constant, plus multiples of the nest's indices and of the kernel's scalars."""

    constant: int = 0
    steps: tuple[tuple[int, int], ...] = ()
    """Each is an axis of the nest, and its factor. No axis comes twice."""
    shifts: tuple[tuple[ir.Value, int], ...] = ()

    @staticmethod
    def of(index: Index) -> Affine:
        number = known(index)
        return Affine(number) if isinstance(number, int) else Affine(shifts=((number, 1),))

    def plus(self, other: Affine) -> Affine:
        steps = tuple(sorted(self.steps + other.steps))
        return Affine(self.constant + other.constant, steps, self.shifts + other.shifts)

    def times(self, factor: int) -> Affine:
        steps = tuple((axis, step * factor) for axis, step in self.steps)
        shifts = tuple((value, step * factor) for value, step in self.shifts)
        return Affine(self.constant * factor, steps, shifts)

    def step(self, axis: int) -> int:
        return dict(self.steps).get(axis, 0)

    def factor(self, axes: Iterable[int]) -> int:
        """A number that divides it, where only the indices of these axes are not zero."""
        shifts = (known_factor(value) * step for value, step in self.shifts)
        return math.gcd(self.constant, *map(self.step, axes), *shifts)


class Position(NamedTuple):
    """An index for each axis of `shape`: any shape of the tile's size, without unit axes."""

    shape: tuple[int, ...]
    indices: tuple[Affine, ...]

    @staticmethod
    def everywhere(shape: tuple[int, ...]) -> Position:
        """Of a tile that has the shape of the nest."""
        return Position(shape, tuple(Affine(steps=((axis, 1),)) for axis in range(len(shape))))

    @staticmethod
    def at(shape: Sequence[int], indices: Sequence[Affine]) -> Position:
        kept = (index for size, index in zip(shape, indices, strict=True) if size > 1)
        return Position(long_axes(shape), tuple(kept))

    def spread_over(self, shape: Sequence[int]) -> list[Affine]:
        """An index for each axis of a shape that differs by unit axes."""
        assert long_axes(shape) == self.shape, "what a reshape hides is stored first"
        indices = iter(self.indices)
        return [next(indices) if size > 1 else Affine() for size in shape]

    def offset(self) -> Affine:
        """In the dense tile."""
        total = Affine()
        for size, index in zip(self.shape, self.indices, strict=True):
            total = total.times(size).plus(index)
        return total


def in_source(view: ir.OpResult, position: Position) -> Position:
    """Where an op that moves elements finds one. For a gather, where its line starts."""
    op = view.owner.opview
    name, source = name_of(op), shape_of(op.operands[0])
    if name == "tile.reshape":
        return position
    if not long_axes(source):
        return Position((), ())
    indices = position.spread_over(shape_of(view))
    match name:
        case "tile.transpose":
            indices = [indices[list(op.permutation).index(axis)] for axis in range(len(source))]
        case "tile.flip":
            indices[op.axis] = indices[op.axis].times(-1).plus(Affine(source[op.axis] - 1))
        case "tile.gather":
            indices[op.axis] = Affine()
        case "tile.split":
            indices.append(Affine(view.result_number))
        case "tensor.extract_slice":
            offsets, _, steps = slice_of(op)
            axes = zip(indices, steps, offsets, strict=True)
            indices = [index.times(step).plus(Affine.of(start)) for index, step, start in axes]
    return Position.at(source, indices)
