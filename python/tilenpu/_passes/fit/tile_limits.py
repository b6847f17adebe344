"""How large a tile may be in each buffer, and the size of the chunks that follows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._analysis.axes import Axis, Dimension
from tilenpu._analysis.control_flow import Use
from tilenpu._ir import is_elementwise, is_splat, is_tile, producer
from tilenpu._ir.shapes import elements, power_of_two_below, unpacked_bytes
from tilenpu._passes.fit.spaces import Space, is_bias, is_loadable, space_of_result, space_of_use
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LONG_ROW = 64
"""Elements of a last axis that fill whole blocks in any type, and one vector instruction in f32."""


def is_lazy(op: ir.OpView | None) -> bool:
    """Whether it is cheap to run the op for each chunk that a consumer asks for."""
    if op is None or isinstance(op, tile.GatherOp):
        return False
    kinds = (tile.LoadOp, tile.ArangeOp, tile.RearrangeOp, tile.JoinOp, tile.MapOp)
    return isinstance(op, kinds) or is_elementwise(op) or any(map(is_splat, op.results))


class Excess(NamedTuple):
    """An axis of a tile that has more than the `limit` of elements for its space."""

    axis: Axis
    space: Space
    limit: int
    op: ir.OpView
    """What needs it there."""

    @property
    def fitting_length(self) -> int:
        """How much of the axis fits, with the other axes whole."""
        return self.limit // (elements(self.axis.value) // self.axis.size)

    @property
    def efficient_length(self) -> int:
        """The length below which it is better to cut another axis."""
        from_end = len(shape_of(self.axis.value)) - self.axis.number
        side = power_of_two_below(math.isqrt(self.limit))
        if self.space is Space.UB:
            return min(side, _LONG_ROW) if from_end == 1 else 1
        if from_end > 2:
            return 1
        # Square accumulators reload the least of their operands.
        return side if self.space is Space.L0C else min(side, FRACTAL_ROWS)


@dataclass(frozen=True)
class Limits:
    """The most elements of a tile in UB and in L0C, and the most bytes in L1. 0 is no limit."""

    ub: int = 0
    l0c: int = 0
    l1: int = 0
    pipelined: bool = True
    """Whether there is room for the buffers that overlapping the cores takes."""
    across_programs: bool = True
    """And for those that last from one program to the next while they do."""
    merged: int = 0
    """The most elements of a tile that merged programs share. 1 keeps programs apart."""
    products: bool = True
    """Whether there is room for programs to share their products."""
    steps: int = 0
    """The most steps of a loop with dots that are taken at once."""
    hoisted: bool = True
    """Whether there is room to keep what is invariant through a loop."""

    def elements(self, value: ir.Value, space: Space) -> int:
        """How many elements the tile may have there."""
        if space is Space.L1 and self.l1:
            return max(1, self.l1 * elements(value) // unpacked_bytes(value))
        return {Space.UB: self.ub, Space.L0C: self.l0c}.get(space) or elements(value)

    def exceeds(self, value: ir.Value, space: Space = Space.UB) -> bool:
        return is_tile(value) and elements(value) > self.elements(value, space)

    def exceeds_as_operand(self, use: Use) -> bool:
        return is_tile(use.value) and self.exceeds(use.value, space_of_use(use))

    def exceeds_as_result(self, value: ir.Value) -> bool:
        return is_tile(value) and self.exceeds(value, space_of_result(value))

    def is_recomputed(self, value: ir.Value, for_cube: bool) -> bool:
        """Whether a chunk of the tile is computed afresh, and not sliced from the whole in UB."""
        return (for_cube and (is_loadable(value) or is_bias(value))) or (
            self.exceeds(value) and is_lazy(producer(value))
        )

    def excesses(self, dimension: Dimension) -> Iterator[Excess]:
        """The results of a lazy op are judged where they are used."""
        placed = [(Axis(use.value, k), space_of_use(use)) for use, k in dimension.inputs]
        if not is_lazy(dimension.op):
            placed += [(axis, space_of_result(axis.value)) for axis in dimension.outputs]
        for axis, space in placed:
            if self.exceeds(axis.value, space):
                yield Excess(axis, space, self.elements(axis.value, space), dimension.op)


def chunk_size(excesses: Iterable[Excess], total: int, shortest: int | None = None) -> int:
    """How many of an axis class's `total` parts make a chunk; `total` if it is best left whole.

    A chunk is at least `shortest` long, which by default is the efficient length.
    """
    lengths = [
        (each.fitting_length, shortest or each.efficient_length, each.axis.size // total)
        for each in excesses
    ]
    if not lengths:
        return total
    fitting = min(length // unit for length, _, unit in lengths)
    efficient = max(length // unit for _, length, unit in lengths)
    return total if efficient >= total else power_of_two_below(max(fitting, efficient))
