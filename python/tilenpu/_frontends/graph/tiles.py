"""Builds a kernel's expressions as `tile` ops."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

from tilenpu._frontends.graph import accesses
from tilenpu._frontends.graph import expressions as nodes
from tilenpu._frontends.graph.expressions import Axis, Kernel, Load, Node, Polynomial, Summary
from tilenpu._frontends.graph.function import KernelFunction, count_of
from tilenpu._frontends.graph.geometry import Geometry, transposed
from tilenpu._frontends.graph.scopes import Scopes
from tilenpu._frontends.graph.summaries import combine_parts, store_parts
from tilenpu._frontends.graph.tiling import Tiling
from tilenpu._ir import broadcast, build, constant, reshape, shaped, splat
from tilenpu._ir.arith import IDENTITIES, Expr, Index, index_expr, index_value, mul
from tilenpu._ir.control import branch, carrying_loop
from tilenpu._ir.reductions import reduce_along
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_LEAST_F32 = -3.4028234663852886e38
"""A first maximum that a tile of masked scores can be subtracted from."""


def build_tiled(
    kernel: Kernel, tiling: Tiling, function: KernelFunction, summaries: Sequence[Summary] = ()
) -> None:
    grid = [axis for axis in tiling.grid if not tiling.is_one_tile(axis)]
    sizes = [(tiling.sizes[axis], tiling.tile(axis)) for axis in grid]
    by_axes: dict[frozenset[Axis], dict[Load, Node]] = defaultdict(dict)
    for place, node in kernel.stores.items():
        by_axes[place.axes][place] = node

    def build_one(starts: Sequence[Index]) -> _Builder:
        builder = _Builder(kernel, tiling, function, dict(zip(grid, starts, strict=True)))
        for axes, stores in by_axes.items():
            builder.store_all(axes, stores)
        return builder

    def summarise(number: ir.Value, so_far: Sequence[ir.Value]) -> list[ir.Value]:
        builder = build_one(function.starts_of(number, sizes))
        return builder.summarised(summaries, so_far)

    with function.building():
        if not (summaries or tiling.loops_over_tiles):
            build_one(function.share_out(sizes))
            return
        # Each core has one program, which carries the extremes through its tiles.
        [core] = function.share_out([(Polynomial.of(tiling.cores), 1)])
        count = reduce(mul, (count_of(function.index(size), step) for size, step in sizes), 1)
        shape = list(map(tiling.tile, tiling.wide(kernel.axes)))
        initial = [constant(_identity(each), shaped(shape, each.type)) for each in summaries]
        found = carrying_loop(core, count, initial, summarise, tiling.cores)
        for summary, value in zip(summaries, found, strict=True):
            store_parts(value, summary, function, tiling.uses_the_cube)


def _identity(summary: Summary) -> float:
    return IDENTITIES[summary.combiner](summary.type.width)


class _Builder:
    def __init__(
        self, kernel: Kernel, tiling: Tiling, function: KernelFunction, starts: dict[Axis, Index]
    ) -> None:
        self._kernel, self._tiling, self._function = kernel, tiling, function
        self._scopes = Scopes(dict.fromkeys(filter(tiling.is_one_tile, tiling.sizes), 0) | starts)
        self._geometry = Geometry(tiling, function, self._scopes, self._value)
        self._written = {place.buffer for place in kernel.stores}

    def store_all(self, axes: frozenset[Axis], stores: dict[Load, Node]) -> None:
        def store(_: Sequence[ir.Value]) -> list[ir.Value]:
            # Everything is read before anything is written, as a memref may be both.
            values = [self._over(node, self._tiling.wide(axes)) for node in stores.values()]
            for place, value in zip(stores, values, strict=True):
                accesses.store(place, value, self._geometry)
            return []

        looped = [axis for axis in self._tiling.sizes if axis in axes - set(self._tiling.grid)]
        self._scopes.loops(self._ranges(looped), [], store)

    def summarised(
        self, summaries: Sequence[Summary], so_far: Sequence[ir.Value]
    ) -> list[ir.Value]:
        """Only a tile that reaches past the end pays for a mask."""
        if not self._kernel.summarised or not summaries:
            return []
        axes, geometry = self._tiling.wide(self._kernel.axes), self._geometry
        value = self._over(self._kernel.summarised, axes)

        def combined(masked: Sequence[Axis]) -> list[ir.Value]:
            return [
                Expr(old)
                .apply(each.combiner, Expr(geometry.masked(value, axes, masked, _identity(each))))
                .value
                for each, old in zip(summaries, so_far, strict=True)
            ]

        partial = list(filter(self._tiling.is_partial, axes))
        if not partial:
            return combined([])
        tests = (index_expr(geometry.left(axis)) < self._tiling.tile(axis) for axis in partial)
        is_cut, types = reduce(Expr.__or__, tests).value, [each.type for each in so_far]
        return branch(is_cut, types, lambda: combined(partial), lambda: combined([]))

    def _ranges(self, axes: Iterable[Axis]) -> list[tuple[Axis, Index, int]]:
        return [
            (axis, self._function.index(self._tiling.sizes[axis]), self._tiling.tile(axis))
            for axis in axes
            if not self._tiling.is_one_tile(axis)
        ]

    def _value(self, root: Node) -> ir.Value:
        def is_new(node: Node) -> bool:
            return node not in self._scopes.values_beside(node)

        def expands(node: Node) -> bool:
            """Loops and indices ask for their operands themselves."""
            return is_new(node) and not isinstance(node, nodes.Loop | nodes.IndexValue | Load)

        for node in filter(is_new, nodes.in_order([root], expands)):
            with self._scopes.at(node):
                self._scopes.values_beside(node)[node] = [self._build(node)]
        return self._scopes.values_beside(root)[root][0]

    def _over(self, node: Node, axes: Sequence[Axis]) -> ir.Value:
        """The node's value, repeated along those of the wide axes that it lacks."""
        return self._geometry.widen(self._value(node), node.axes, axes)

    def _build(self, node: Node) -> ir.Value:
        axes = self._tiling.wide(node.axes)
        match node:
            case nodes.Constant():
                value = node.attribute
                is_index = isinstance(value.type, ir.IndexType)
                return (
                    constant(value.value, node.type)
                    if is_index
                    else build("arith.constant", [], node.type, value=value)
                )
            case nodes.Symbol():
                return self._function.argument(node.value)
            case nodes.Apply():
                operands = [self._over(operand, axes) for operand in node.operands]
                type = shaped(self._geometry.shape(axes), node.type)
                return build(node.name, operands, type, **node.attributes)
            case nodes.IndexValue():
                return self._geometry.polynomial(node.polynomial, axes, node.type.width)
            case Load():
                return accesses.load(node, self._geometry, node.buffer in self._written)
            case nodes.Assertion():
                return self._assert(node, axes)
            case nodes.Checked():
                return self._over(node.operands[0], axes)
            case nodes.Attend():
                return self._attend(node, axes)
            case Summary():
                return combine_parts(node, self._function)
            case nodes.Fold():
                return self._fold(node, axes)
        assert isinstance(node, nodes.Reduce)
        return self._reduce(node, axes)

    def _assert(self, node: nodes.Assertion, axes: Sequence[Axis]) -> ir.Value:
        holds = self._geometry.masked(self._value(node.operands[0]), axes, axes, 1)
        tile.AssertOp(holds, message=node.message)
        return holds

    def _fold(self, node: nodes.Fold, axes: Sequence[Axis]) -> ir.Value:
        recurrence, known = node.recurrence, self._scopes.values_beside(node)

        def step(values: Sequence[ir.Value]) -> list[ir.Value]:
            for carried, value in zip(recurrence.carried, values, strict=True):
                self._scopes.values_beside(carried)[carried] = [value]
            return [self._over(updated, axes) for updated in recurrence.updated]

        if recurrence not in known:
            initial = [self._over(start, axes) for start in recurrence.initial]
            known[recurrence] = self._scopes.loops(self._ranges(node.over), initial, step)
        return known[recurrence][node.position]

    def _reduce(self, node: nodes.Reduce, kept: Sequence[Axis]) -> ir.Value:
        """Tiles are combined element by element, so that only the last one has to be reduced."""
        axes, reduced = self._tiling.wide({*kept, *node.over}), self._tiling.wide(node.over)
        if node.factors and len(kept) == 2 and len(reduced) == 1:
            sides = {tuple(self._tiling.wide(f.axes - {*reduced})): f for f in node.factors}
            if set(sides) == {(axis,) for axis in kept}:
                return self._multiply(node, sides[kept[0],], sides[kept[1],], kept, reduced[0])
        identity = IDENTITIES[node.combiner](node.type.width)

        def term() -> ir.Value:
            return self._geometry.masked(
                self._over(node.operands[0], axes), axes, reduced, identity
            )

        def step(total: Sequence[ir.Value]) -> list[ir.Value]:
            return [Expr(total[0]).apply(node.combiner, Expr(term())).value]

        if ranges := self._ranges(node.over):
            start = constant(identity, shaped(self._geometry.shape(axes), node.type))
            [total] = self._scopes.loops(ranges, [start], step)
        else:
            total = term()
        for axis in reduced:
            total = reduce_along(total, axes.index(axis), node.combiner)
        if reduced and not kept:
            return build("tensor.extract", [total, *[index_value(0)] * len(axes)], node.type)
        return reshape(total, self._geometry.shape(kept))

    def _multiply(
        self, node: nodes.Reduce, lhs: Node, rhs: Node, kept: Sequence[Axis], depth: Axis
    ) -> ir.Value:
        """A factor that is loaded is padded with zeros, so nothing is masked."""

        def matrix(factor: Node, axes: list[Axis]) -> ir.Value:
            value = self._value(factor)
            return value if self._tiling.wide(axes) == axes else transposed(value)

        def step(total: Sequence[ir.Value]) -> list[ir.Value]:
            factors = matrix(lhs, [kept[0], depth]), matrix(rhs, [depth, kept[1]])
            return [tile.DotOp(*factors, total[0]).result]

        zero = constant(0, shaped(self._geometry.shape(kept), node.type))
        return self._scopes.loops(self._ranges(node.over), [zero], step)[0]

    def _attend(self, node: nodes.Attend, kept: Sequence[Axis]) -> ir.Value:
        """The sums so far are rescaled whenever a row's greatest score grows."""
        (scores, values), [keys], (rows, columns) = node.operands, node.over, kept
        shape, square = self._geometry.shape(kept), self._geometry.shape([rows, keys])

        def across(column: Expr, shape: Sequence[int]) -> Expr:
            return Expr(broadcast(column.value, shape))

        def step(so_far: Sequence[ir.Value]) -> list[ir.Value]:
            top, total, mixed = map(Expr, so_far)
            wide = Expr(self._over(scores, [rows, keys])).cast("extf", "f32").value
            wide = self._geometry.masked(wide, [rows, keys], [keys], -math.inf)
            peak = top.maximum(Expr(reduce_along(wide, 1, "arith.maximumf")))
            weights = (Expr(wide) - across(peak, square)).apply("math.exp")
            sums = Expr(reduce_along(weights.value, 1, "arith.addf"))
            if ranges:
                fading = (top - peak).apply("math.exp")
                sums, mixed = total * fading + sums, mixed * across(fading, shape)
            factors = weights.cast("truncf", values.type).value, self._over(values, [keys, columns])
            return [peak.value, sums.value, tile.DotOp(*factors, mixed.value).result]

        ranges, column = self._ranges([keys]), shaped([shape[0], 1], "f32")
        start = [
            constant(_LEAST_F32, column),
            constant(0, column),
            constant(0, shaped(shape, "f32")),
        ]
        _, total, mixed = map(Expr, self._scopes.loops(ranges, start, step))
        if keys.size.number is None:  # Without keys, the result is 0.
            is_empty = index_expr(self._function.index(keys.size)).equals(0)
            total += Expr(splat(is_empty.cast("uitofp", "f32").value, [shape[0], 1]))
        return (mixed / across(total, shape)).value
