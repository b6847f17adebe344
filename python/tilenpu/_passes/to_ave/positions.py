"""Which element of a tile each point of a loop nest needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.rearrangement import flatten, source_indices
from tilenpu._analysis.symbolic import Atom, Symbolic
from tilenpu._ir import long_axes, name_of
from tilenpu._ir.arith import Index
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class NestIndex(Atom):
    """The index of one loop of the nest. The other atoms of a position are the kernel's scalars."""

    axis: int


def step_along(offset: Symbolic, axis: int) -> int:
    return offset.terms.get((NestIndex(axis),), 0)


class Position(NamedTuple):
    """An index for each axis of `shape`: any shape of the tile's size, without unit axes."""

    shape: tuple[int, ...]
    indices: tuple[Symbolic, ...]

    @staticmethod
    def everywhere(shape: tuple[int, ...]) -> Position:
        """Of a tile that has the shape of the nest."""
        return Position(shape, tuple(Symbolic.of(NestIndex(axis)) for axis in range(len(shape))))

    @staticmethod
    def at(shape: Sequence[int], indices: Sequence[Symbolic]) -> Position:
        kept = (index for size, index in zip(shape, indices, strict=True) if size > 1)
        return Position(long_axes(shape), tuple(kept))

    def spread_over(self, shape: Sequence[int]) -> list[Symbolic]:
        """An index for each axis of a shape that differs by unit axes."""
        assert long_axes(shape) == self.shape, "what a reshape hides is stored first"
        indices = iter(self.indices)
        return [next(indices) if size > 1 else Symbolic() for size in shape]

    def offset(self) -> Symbolic:
        """In the dense tile."""
        return flatten(self.indices, self.shape)


def in_source(view: ir.OpResult, position: Position) -> Position:
    """Where an op that moves elements finds one. For a gather, where its line starts."""
    op = view.owner.opview
    source = shape_of(op.operands[0])
    if name_of(op) == "tile.reshape":
        return position
    if not long_axes(source):
        return Position((), ())
    indices = position.spread_over(shape_of(view))
    return Position.at(source, source_indices(view, indices, _as_scalar))


def _as_scalar(index: Index, size: int) -> Symbolic:
    """The function is passed the value itself, so what it is computed from does not matter."""
    return symbolic(index, is_opaque=lambda value: True)
