"""Where the current tile is, and the values that follow from that alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tilenpu._frontends.graph.expressions import Axis, Node, Polynomial
from tilenpu._frontends.graph.function import KernelFunction
from tilenpu._frontends.graph.scopes import Scopes
from tilenpu._frontends.graph.tiling import Tiling
from tilenpu._ir import broadcast, constant, is_tile, reshape, shaped, splat
from tilenpu._ir.arith import Expr, Index, index_expr, minimum, sub, to_index
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class Geometry:
    """A value has a tile axis for each wide axis that it varies along, or else is a scalar."""

    tiling: Tiling
    function: KernelFunction
    scopes: Scopes
    value: Callable[[Node], ir.Value]

    def shape(self, axes: Iterable[Axis]) -> list[int]:
        return list(map(self.tiling.tile, axes))

    def widen(self, value: ir.Value, own: Iterable[Axis], axes: Sequence[Axis]) -> ir.Value:
        if not is_tile(value):
            return splat(value, self.shape(axes))
        return broadcast(self.aligned(value, own, axes), self.shape(axes))

    def aligned(self, value: ir.Value, own: Iterable[Axis], axes: Sequence[Axis]) -> ir.Value:
        return reshape(value, [self.tiling.tile(axis) if axis in own else 1 for axis in axes])

    def polynomial(self, polynomial: Polynomial, axes: Sequence[Axis], bits: int = 64) -> ir.Value:
        terms, type = [], ir.IntegerType.get_signless(bits)
        for monomial, factor in polynomial.terms.items() or [((), 0)]:
            factors = [
                Expr(self.widen(self._atom(atom, type), atom.axes, axes)) for atom in monomial
            ]
            if factor != 1 or not factors:
                factors.append(Expr(constant(factor, shaped(self.shape(axes), type))))
            terms.append(functools.reduce(Expr.__mul__, factors))
        return functools.reduce(Expr.__add__, terms).value

    def _atom(self, atom: Node, type: ir.Type) -> ir.Value:
        if not isinstance(atom, Axis):
            return Expr(self.value(atom)).cast("trunci", type).value
        start = index_expr(self.scopes.start(atom))
        if atom not in self.tiling.tiles:
            return start.cast("index_cast", type).value
        positions = shaped(self.shape([atom]), "i32")
        arange = tile.ArangeOp(start.cast("index_cast", "i32").value, result=positions)
        return Expr(arange.result).cast("extsi", type).value

    def index(self, polynomial: Polynomial) -> Index:
        """A polynomial's value at the tile's first element. No atom but an axis may be wide."""

        def index_of(atom: Node) -> Index:
            return self.scopes.start(atom) if isinstance(atom, Axis) else to_index(self.value(atom))

        return polynomial.build(index_of)

    def left(self, axis: Axis) -> Index:
        """How many of the tile's elements along the axis exist, at least."""
        if not self.tiling.is_partial(axis):
            return self.tiling.tile(axis)
        return sub(self.function.index(self.tiling.sizes[axis]), self.scopes.start(axis))

    def masked(
        self, value: ir.Value, axes: Sequence[Axis], masked: Iterable[Axis], other: float
    ) -> ir.Value:
        """Puts `other` in the elements past the end of the `masked` axes."""
        for axis in filter(self.tiling.is_partial, masked):
            [size] = shape = self.shape([axis])
            positions = tile.ArangeOp(constant(0, "i32"), result=shaped(shape, "i32")).result
            left = index_expr(minimum(self.left(axis), size)).cast("index_cast", "i32")
            exists = Expr(positions) < Expr(splat(left.value, shape))
            value = Expr(self.widen(exists.value, [axis], axes)).select(Expr(value), other).value
        return value


def transposed(matrix: ir.Value) -> ir.Value:
    return tile.TransposeOp(matrix, permutation=[1, 0]).result
