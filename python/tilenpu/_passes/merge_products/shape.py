"""Chooses how many programs' tiles may lie side by side."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

from tilenpu._analysis.layout import block_elements
from tilenpu._ir import element_type, name_of, producer, users
from tilenpu._passes.buffer_instructions import ON_SCALARS
from tilenpu._passes.cube.capabilities import choosers_of, longest_side
from tilenpu._passes.merge_products.cube_work import (
    RESULT,
    CubeWork,
    Side,
    Sides,
    is_crossing,
    owner_of,
)
from tilenpu._targets import Target
from tilenpu._targets.timing_figures import timing_of
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS, round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LONGEST = 256
"""A longer side would leave L1 too little room for long rows along k."""
_LONGEST_GATHERED = 128
"""Each gathered row is a copy of its own, so these have to be longer still."""
_MOST_PROGRAMS = 8, 16
"""Along each side. Tiles of 16 rows mostly mean that there are no more."""
_ROW_COSTS = 1.4
"""How much longer L2 takes for a tile's rows than for their bytes alone."""
_PREPARED = 4
_PADDED = 2 * FRACTAL_ROWS
"""No fractal has a longer side."""


@dataclass(frozen=True)
class Shape:
    programs: tuple[int, ...]
    """The most along each side."""
    loading: tuple[int, ...]
    """The cycles that L2 takes for one more program along each side."""
    multiplying: int
    """Those that the cube takes for each program."""

    def of(self, value: ir.Value, sides: Sides) -> list[int]:
        """That of a tile in the largest group."""
        sizes = zip(shape_of(value), sides, strict=True)
        return [size * (1 if side is None else self.programs[side]) for size, side in sizes]

    @property
    def cycles(self) -> float:
        """For each program of the largest group."""
        loading = sum(map(math.prod, zip(self.programs, self.loading, strict=True)))
        return max(loading / math.prod(self.programs), self.multiplying)


def choose_shape(work: CubeWork, sides: Collection[Side], target: Target) -> Shape:
    """The smallest group that keeps the cube busy, or else the best that fits."""
    timing = timing_of(target)
    dots = [op for op in map(producer, work.tiles) if isinstance(op, tile.DotOp)]
    operands = [
        (op.result, way)
        for op, way in work.accesses()
        if isinstance(op, tile.LoadOp)
        and tile.CUBE in op.attributes
        and ON_SCALARS not in op.attributes
    ]
    rate = min(timing.memory.l2_rate / target.cube_cores, timing.dma.to_l1.rate) / _ROW_COSTS
    loading = tuple(
        round(sum(_moved_bytes(value) for value, way in operands if side in way) / rate)
        for side in Side
    )
    multiplying = sum(_cube_cycles(dot, timing.cube.depth_of_f32) for dot in dots)
    counts = (range(1, _most(work, dots, side, target) * (side in sides) + 1) for side in Side)
    shapes = (
        Shape(programs, loading, multiplying)
        for programs in itertools.product(
            *([n for n in each if not n & n - 1] or [1] for each in counts)
        )
    )
    sums = [(value, RESULT) for value in _starts(work)]

    def fits(shape: Shape) -> bool:
        l0c, l1 = (
            sum(_bytes([round_up(n, _PADDED) for n in shape.of(*each)], each[0]) for each in tiles)
            for tiles in (sums, operands)
        )
        return l0c <= target.l0c_size and 2 * l1 <= target.l1_size

    # More columns make longer rows of the result, and a few rows have no others to merge with.
    return min(
        filter(fits, shapes),
        key=lambda shape: (shape.cycles, math.prod(shape.programs), shape.programs),
        default=Shape((1, 1), loading, multiplying),
    )


def _most(work: CubeWork, dots: list[tile.DotOp], side: Side, target: Target) -> int:
    longest = min(
        _LONGEST * (2 if work.feeds else 1),
        *(longest_side(target, element_type(dot.lhs)) for dot in dots),
    )
    if work.feeds and shape_of(dots[0].result)[Side.ROWS] <= FRACTAL_ROWS:
        return 1  # Decoding has no more rows, and its cores overlap better from program to program.
    starts = map(producer, _starts(work))
    if side is Side.COLUMNS and any(isinstance(op, tile.BroadcastOp) for op in starts):
        longest = min(longest, target.bias_table_size // 4)
    gathers = (way for op, way in work.accesses() if choosers_of(op) and len(way) == 2)
    if any(side in way for way in gathers):
        longest = min(longest, _LONGEST_GATHERED)
    return min(longest // max(shape_of(dot.result)[side] for dot in dots), _MOST_PROGRAMS[side])


def _starts(work: CubeWork) -> list[ir.Value]:
    """The first value of each accumulator."""
    return [
        value
        for value in work.tiles
        if name_of(op := owner_of(value)) in ("tensor.splat", "tile.broadcast")
        and tile.CUBE in op.attributes
        for user in users(value)
        if name_of(user) in ("scf.for", "tile.dot")
    ]


def _moved_bytes(operand: ir.Value) -> int:
    """Or as many as would take the time that the vector cores need to prepare it."""
    return _bytes(shape_of(operand), operand) * (_PREPARED if is_crossing(operand.owner) else 1)


def _bytes(shape: list[int], like: ir.Value) -> int:
    return math.prod(shape) * int(element_type(like).width) // 8


def _cube_cycles(dot: tile.DotOp, depth_of_f32: int) -> int:
    element = element_type(dot.lhs)
    depth = depth_of_f32 if element.width == 32 else block_elements(element)
    fractals = math.prod(math.ceil(size / FRACTAL_ROWS) for size in shape_of(dot.result))
    return fractals * math.ceil(shape_of(dot.lhs)[1] / depth)
