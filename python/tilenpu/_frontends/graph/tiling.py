"""Chooses a kernel's tile along each axis, and the axes that its programs share out."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable

from tilenpu._frontends.graph.expressions import (
    ONE,
    Apply,
    Attend,
    Axis,
    IndexValue,
    Kernel,
    Load,
    Loop,
    Node,
    Reduce,
)
from tilenpu._frontends.graph.generics import WIDEST_NARROW_PRODUCT
from tilenpu._ir.shapes import power_of_two_below
from tilenpu._targets import Target
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS, round_up

_LIVE_TILES = 12
"""Tiles that UB should hold at once. If a kernel needs more, `tile-fit-to-chip` cuts them again."""
_MOST_WIDE_AXES = 3
_SMALLEST_SHARE = 1024
"""Elements. Below this, a core spends longer starting its instructions than running them."""
_SMALLEST_GATHER = 32
"""The same, where each element is a copy of its own."""
_WINDOW = 8
"""A reduced axis shorter than this, as in pooling, is a loop and leaves the tile to the others."""
_UNKNOWN_ROW = 512
_TRANSPOSED_ROW = 64
_MATRIX_SIDE = 128
_SHORT_EPILOGUE = 2
_COMPUTED_ROWS = 48


class Tiling:
    """An axis is wide if its tile is longer than 1. A node's tile has its wide axes."""

    def __init__(self, kernel: Kernel, target: Target, short: Axis | None = None) -> None:
        """`short` is an axis of dynamic size that the host has found to fit one tile."""
        self._kernel, self._target, self._short = kernel, target, short
        self._nodes = kernel.nodes
        self._loops = [node for node in self._nodes if isinstance(node, Loop)]
        self.sizes = {axis: axis.size for axis in kernel.all_axes}
        self._merge_axes()
        self.grid = self._long(kernel.independent_axes)
        self.tiles: dict[Axis, int] = {}
        """The wide axes, outermost first."""
        products = [node for node in self._loops if isinstance(node, Reduce) and node.factors]
        self.uses_the_cube = bool(products)
        self.cores = target.cube_cores if products else target.vector_cores
        self.dynamic_keys: Axis | None = None
        """Attention is faster if they fit one tile, so the host chooses between two kernels."""
        self.loops_over_tiles = False
        """Whether each core is to have one program, in whose loop the cores' work overlaps."""
        if attention := next((node for node in self._loops if isinstance(node, Attend)), None):
            self._tile_for_attention(attention, products[0])
            [keys] = attention.over
            self.dynamic_keys = keys if keys.size.number is None else None
            self.loops_over_tiles = self.is_one_tile(keys) and self._programs() > self.cores
        elif products:
            self._tile_for_cube(products[0])
        else:
            self._tile_for_vector()

    def tile(self, axis: Axis) -> int:
        return self.tiles.get(axis, 1)

    def wide(self, axes: Iterable[Axis]) -> list[Axis]:
        chosen = set(axes)
        return [axis for axis in self.tiles if axis in chosen]

    def is_one_tile(self, axis: Axis) -> bool:
        return axis is self._short or 0 < (self.sizes[axis].number or 0) <= self.tile(axis)

    @property
    def has_one_tile_each(self) -> bool:
        """Whether a program computes one tile of the result, and a tile is more than a scalar."""
        axes = self._long(self._kernel.axes)
        return bool(self.wide(axes)) and all(a in self.grid or self.is_one_tile(a) for a in axes)

    def is_partial(self, axis: Axis) -> bool:
        """Whether the last tile may reach past the end."""
        size = self.sizes[axis].number
        return self.tile(axis) > 1 and (size is None or size % self.tile(axis) > 0)

    def is_whole_blocks(self, axis: Axis) -> bool:
        return self.tile(axis) % min(self._block_elements(), FRACTAL_ROWS) == 0

    def _long(self, axes: Iterable[Axis]) -> list[Axis]:
        return [axis for axis in axes if self.sizes[axis] != ONE]

    def _merge_axes(self) -> None:
        """Where one axis always continues another, the inner runs on and the outer stays at 0."""
        indices = [node.polynomial for node in self._nodes if isinstance(node, IndexValue)]
        indices += [at for node in self._nodes if isinstance(node, Load) for at in node.indices]
        for axes in (self._kernel.axes, *(loop.over for loop in self._loops)):
            for outer, inner in itertools.pairwise(self._long(axes)):
                size = self.sizes[inner]
                if all(index.continues(outer, inner, size) for index in indices) and all(
                    (outer in loop.over) == (inner in loop.over) for loop in self._loops
                ):
                    self.sizes[outer], self.sizes[inner] = ONE, self.sizes[outer] * size

    def _length(self, axis: Axis, limit: int, multiple: int = 1) -> int:
        """The shortest tile that takes no more steps than one of `limit` would."""
        size, limit = self.sizes[axis].number, max(limit // multiple, 1) * multiple
        if size is None:  # Sizes are often multiples of a power of two.
            return max(power_of_two_below(limit), multiple)
        return round_up(math.ceil(size / math.ceil(size / limit)), multiple)

    def _programs(self) -> float:
        sizes = [(self.sizes[axis].number, self.tile(axis)) for axis in self.grid]
        return math.prod(math.inf if size is None else -(-size // tile) for size, tile in sizes)

    def _tile_for_cube(self, product: Reduce) -> None:
        assert product.factors
        lhs, rhs = product.factors
        outputs = self._long(axis for axis in self.sizes if axis in product.axes)
        sides = [
            [axis for axis in outputs if axis in own.axes - other.axes][-1]
            for own, other in ((lhs, rhs), (rhs, lhs))
        ]
        rows, columns = sorted(sides, key=outputs.index)
        depth = self._long(product.over)[-1]
        if not isinstance(lhs, Load):
            self._tile_for_computed_factor(sides[0], sides[1], depth)
            return
        area = self._product_area(product)
        height = self._length(rows, min(_MATRIX_SIDE, max(area // _MATRIX_SIDE, 64)), FRACTAL_ROWS)
        width = self._length(columns, min(area // height, 2 * _MATRIX_SIDE), FRACTAL_ROWS)
        self.tiles = {rows: height, depth: 1, columns: width}
        if (
            self.sizes[rows].number is None
            and 0 < (self.sizes[columns].number or 0) <= _UNKNOWN_ROW
        ):
            self.tiles[columns] = self._length(
                columns, _MATRIX_SIDE, FRACTAL_ROWS
            )  # Rows may be few.
        while self._programs() < self._target.cube_cores:
            longer = max((rows, columns), key=self.tile)
            if self.tile(longer) <= 2 * FRACTAL_ROWS:
                break
            self.tiles[longer] = self._length(
                longer, self.tile(longer) - FRACTAL_ROWS, FRACTAL_ROWS
            )
        # L1 holds two buffers of each factor, with as much again to spare.
        side = max(self.tile(rows), self.tile(columns)) * max(map(_bytes, product.factors))
        longest = min(self._target.l1_size // 8 // side, _UNKNOWN_ROW)
        self.tiles[depth] = self._length(depth, longest, 2 * FRACTAL_ROWS // min(_bytes(lhs), 2))

    def _tile_for_computed_factor(self, rows: Axis, columns: Axis, depth: Axis) -> None:
        """With all columns in one tile, the vector cores compute each element of it once."""
        share = math.ceil((self.sizes[rows].number or 1 << 20) / self._target.cube_cores)
        height = min(round_up(share, FRACTAL_ROWS), _COMPUTED_ROWS)
        steps = self._length(depth, _MATRIX_SIDE, 2 * FRACTAL_ROWS)
        width = self._length(columns, WIDEST_NARROW_PRODUCT, FRACTAL_ROWS)
        self.tiles = {rows: height, depth: steps, columns: width}

    def _tile_for_attention(self, attention: Attend, product: Reduce) -> None:
        """A head is one tile wide, and the keys are taken a tile at a time."""
        scores, values = attention.operands
        [keys], [depth] = attention.over, product.over
        keyed = next(factor for factor in product.factors or () if keys in factor.axes)
        rows = self._long(a for a in self.sizes if a in product.axes - keyed.axes - values.axes)[-1]
        [columns] = values.axes - scores.axes
        self.tiles = {axis: self._length(axis, _MATRIX_SIDE, FRACTAL_ROWS) for axis in (rows, keys)}
        for axis in (depth, columns):
            self.tiles[axis] = round_up(self.sizes[axis].number or 0, FRACTAL_ROWS)
        while self._programs() < self._target.cube_cores and self.tile(rows) > 2 * FRACTAL_ROWS:
            self.tiles[rows] = self._length(rows, self.tile(rows) // 2, FRACTAL_ROWS)

    def _product_area(self, product: Reduce) -> int:
        """The elements in a tile of the product. A larger one reads its factors fewer times."""
        after = [node for node in self._nodes if node.axes == product.axes and node is not product]
        steps = [node for node in after if node not in self._kernel.stores]
        if all(isinstance(node, Apply) and node.name == "arith.truncf" for node in steps):
            return 2 * _MATRIX_SIDE**2  # The cube stores it, and the smallest L0C holds this much.
        # Each vector core of the block has a share of the epilogue's tiles in its UB.
        area = self._vector_budget() * self._target.vector_cores_per_cube
        is_short = len(steps) <= _SHORT_EPILOGUE and not any(
            isinstance(node, Apply) and node.name.startswith("math.") for node in steps
        )
        return 2 * area if is_short else area

    def _vector_budget(self) -> int:
        """The elements in a tile."""
        rank = max(len(node.axes) for node in self._nodes)
        widest = max(4, *(_bytes(node) for node in self._nodes if len(node.axes) == rank))
        return power_of_two_below(self._target.ub_size // (_LIVE_TILES * widest))

    def _tile_for_vector(self) -> None:
        candidates = self._candidates()
        if not candidates:
            return
        votes = self._contiguous_axes(candidates)
        column = max(reversed(candidates), key=lambda axis: votes[axis])
        others = [axis for axis in reversed(candidates) if axis is not column]
        budget, block = self._vector_budget(), self._block_elements()
        if across := next((axis for axis in others if self._is_read_across(axis, column)), None):
            width = self._length(column, _TRANSPOSED_ROW, block)
            self.tiles = {across: self._length(across, budget // width, block), column: width}
            return
        is_known = self.sizes[column].number is not None or not others
        limit = budget if is_known else min(budget, _UNKNOWN_ROW)
        self.tiles = {column: self._length(column, limit, block)}
        for axis in others:
            room = budget // math.prod(self.tiles.values())
            is_regular = self._keeps_rows_aligned(axis) and self._keeps_padding_square(axis)
            if room > 1 and len(self.tiles) < _MOST_WIDE_AXES and is_regular:
                self.tiles = {axis: self._length(axis, room), **self.tiles}
        self._spread_over_cores(column, block)

    def _candidates(self) -> list[Axis]:
        """The axes that may be wide, outermost first."""
        ordered = self._kernel.ordered_axes
        axes = self._long(axis for axis in self.sizes if axis not in ordered)
        windows = [
            axis
            for axis in axes
            if axis not in self._kernel.axes and (self.sizes[axis].number or _WINDOW) < _WINDOW
        ]
        return [axis for axis in axes if axis not in windows] or axes

    def _contiguous_axes(self, candidates: list[Axis]) -> Counter[Axis]:
        """For each axis, a vote from each access that runs along it. Larger accesses count more."""
        votes: Counter[Axis] = Counter()
        for node in self._nodes:
            if isinstance(node, Load):
                for axis in candidates:
                    if node.offset.stride(axis) == ONE:
                        votes[axis] += 4 ** len(self._long(node.axes))
        return votes

    def _is_read_across(self, axis: Axis, column: Axis) -> bool:
        """Whether an access has both axes, and runs along the one that is not the tile's last."""
        return any(
            isinstance(node, Load)
            and column in node.axes
            and not node.padding
            and node.offset.stride(axis) == ONE != node.offset.stride(column)
            for node in self._nodes
        ) and all((self.sizes[each].number or _WINDOW) >= _WINDOW for each in (axis, column))

    def _keeps_rows_aligned(self, axis: Axis) -> bool:
        """Only the last axis is padded to blocks, so no tile of two axes may lack it."""
        *outer, column = self.tiles
        return not any(
            axis in node.axes and column not in node.axes and node.axes.intersection(outer)
            for node in self._nodes
        )

    def _keeps_padding_square(self, axis: Axis) -> bool:
        """DMA can bound each axis of a tile, but not a sum of two."""
        bounded = (at for node in self._nodes if isinstance(node, Load) for at in node.indices[1:])
        return not any(axis in at.axes and self.wide(at.axes) for at in bounded)

    def _block_elements(self) -> int:
        """A multiple of this makes rows of any of the kernel's types whole blocks of UB."""
        narrowest = min(map(_bytes, [node for node in self._nodes if node.axes] or self._nodes))
        widest = 2 if self._loops else 4  # A reduction masks the end of its rows.
        return self._target.ub_alignment // min(narrowest, widest)

    def _spread_over_cores(self, column: Axis, block: int) -> None:
        cores = self._target.vector_cores
        accesses = (node.offset for node in self._nodes if isinstance(node, Load))
        is_gather = any(offset.stride(column) is None for offset in accesses)
        smallest = _SMALLEST_GATHER if is_gather else _SMALLEST_SHARE
        for axis in self.wide(self.grid):
            size = self.sizes[axis].number
            if size is None or self._programs() == math.inf:
                break
            others = self._programs() // math.ceil(size / self.tile(axis))
            turns = math.ceil(self._programs() / cores)  # The last is to be as full as the others.
            share = math.ceil(size / max(turns * cores // others, 1))
            least = math.ceil(smallest * self.tile(axis) / math.prod(self.tiles.values()))
            multiple = block if axis is column else 1
            self.tiles[axis] = min(self.tile(axis), round_up(max(share, least), multiple))
            if self._programs() >= cores:
                break
        self.tiles = {axis: tile for axis, tile in self.tiles.items() if tile > 1}


def _bytes(node: Node) -> int:
    """Masks are stored as bytes, and moved about in UB as f16."""
    width: int = node.type.width
    return math.ceil(width / 8) if width > 1 or isinstance(node, Load) else 2
