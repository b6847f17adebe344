"""Builds a kernel's expressions as `tile` ops."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tilenpu._arith import Expr, Index, index_expr, index_value, maximum, minimum, sub, to_index
from tilenpu._frontends.graph import expressions as nodes
from tilenpu._frontends.graph.expressions import ONE, Axis, Kernel, Load, Node, Polynomial
from tilenpu._frontends.graph.function import KernelFunction, count_of, from_memory, to_memory
from tilenpu._frontends.graph.scopes import Scopes
from tilenpu._frontends.graph.shapes import evaluate
from tilenpu._frontends.graph.tiling import Tiling
from tilenpu._ir import broadcast, build, constant, element_type, is_tile, reshape, shaped, splat
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


def build_tiled(kernel: Kernel, tiling: Tiling, function: KernelFunction) -> None:
    with function.building():
        builder = _Builder(tiling, function)
        by_axes: dict[frozenset[Axis], dict[Load, Node]] = defaultdict(dict)
        for place, node in kernel.stores.items():
            by_axes[place.axes][place] = node
        for axes, stores in by_axes.items():
            builder.store_all(axes, stores)


class _Builder:
    """A node's value has a tile axis for each of its wide axes, and is a scalar if it has none."""

    def __init__(self, tiling: Tiling, function: KernelFunction) -> None:
        self._tiling, self._function = tiling, function
        starts: dict[Axis, Index] = dict.fromkeys(filter(tiling.is_one_tile, tiling.sizes), 0)
        grid = [axis for axis in tiling.grid if axis not in starts]
        shares = function.share_out([(tiling.sizes[axis], tiling.tile(axis)) for axis in grid])
        self._scopes = Scopes(starts | dict(zip(grid, shares, strict=True)))

    def store_all(self, axes: frozenset[Axis], stores: dict[Load, Node]) -> None:
        def store(_: Sequence[ir.Value]) -> list[ir.Value]:
            # Everything is read before anything is written, as a memref may be both.
            values = [self._over(node, self._tiling.wide(axes)) for node in stores.values()]
            for place, value in zip(stores, values, strict=True):
                self._store(place, to_memory(Expr(value)))
            return []

        looped = [axis for axis in self._tiling.sizes if axis in axes - set(self._tiling.grid)]
        self._scopes.loops(self._ranges(looped), [], store)

    def _ranges(self, axes: Iterable[Axis]) -> list[tuple[Axis, Index, int]]:
        return [
            (axis, self._function.index(self._tiling.sizes[axis]), self._tiling.tile(axis))
            for axis in axes
            if not self._tiling.is_one_tile(axis)
        ]

    def _shape(self, axes: Iterable[Axis]) -> list[int]:
        return list(map(self._tiling.tile, axes))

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
        return self._widen(self._value(node), node.axes, axes)

    def _widen(self, value: ir.Value, own: Iterable[Axis], axes: Sequence[Axis]) -> ir.Value:
        if not is_tile(value):
            return splat(value, self._shape(axes))
        return broadcast(self._aligned(value, own, axes), self._shape(axes))

    def _aligned(self, value: ir.Value, own: Iterable[Axis], axes: Sequence[Axis]) -> ir.Value:
        return reshape(value, [self._tiling.tile(axis) if axis in own else 1 for axis in axes])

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
                type = shaped(self._shape(axes), node.type)
                return build(node.name, operands, type, **node.attributes)
            case nodes.IndexValue():
                return self._polynomial(node.polynomial, axes, node.type.width)
            case Load():
                return from_memory(self._load(node), node.type)
            case nodes.Assertion():
                return self._assert(node, axes)
            case nodes.Checked():
                return self._over(node.operands[0], axes)
            case nodes.Fold():
                return self._fold(node, axes)
        assert isinstance(node, nodes.Reduce)
        return self._reduce(node, axes)

    def _polynomial(self, polynomial: Polynomial, axes: Sequence[Axis], bits: int = 64) -> ir.Value:
        terms, type = [], ir.IntegerType.get_signless(bits)
        for monomial, factor in polynomial.terms or [((), 0)]:
            factors = [
                Expr(self._widen(self._atom(atom, type), atom.axes, axes)) for atom in monomial
            ]
            if factor != 1 or not factors:
                factors.append(Expr(constant(factor, shaped(self._shape(axes), type))))
            terms.append(functools.reduce(Expr.__mul__, factors))
        return functools.reduce(Expr.__add__, terms).value

    def _atom(self, atom: Node, type: ir.Type) -> ir.Value:
        if not isinstance(atom, Axis):
            return Expr(self._value(atom)).cast("trunci", type).value
        start = index_expr(self._scopes.start(atom))
        if atom not in self._tiling.tiles:
            return start.cast("index_cast", type).value
        positions = shaped(self._shape([atom]), "i32")
        arange = tile.ArangeOp(start.cast("index_cast", "i32").value, result=positions)
        return Expr(arange.result).cast("extsi", type).value

    def _index(self, polynomial: Polynomial) -> Index:
        """A polynomial's value at the tile's first element. No atom but an axis may be wide."""

        def index_of(atom: Node) -> Index:
            return (
                self._scopes.start(atom) if isinstance(atom, Axis) else to_index(self._value(atom))
            )

        return evaluate(polynomial, index_of)

    def _left(self, axis: Axis) -> Index:
        """How many of the tile's elements along the axis exist, at least."""
        if not self._tiling.is_partial(axis):
            return self._tiling.tile(axis)
        return sub(self._function.index(self._tiling.sizes[axis]), self._scopes.start(axis))

    def _address(self, place: Load, axes: Sequence[Axis]) -> dict[str, Any]:
        """Terms that are an axis times something uniform are strides, and the rest is indirect."""

        def is_regular(monomial: nodes.Monomial) -> bool:
            wide = [atom for atom in monomial if self._tiling.wide(atom.axes)]
            return not wide or (len(wide) == 1 and isinstance(wide[0], Axis))

        regular = place.offset.where(is_regular)
        address = {
            "base": self._function.argument(place.buffer),
            "offset": index_value(self._index(regular)),
            "strides": [index_value(self._index(regular.factor_of(axis))) for axis in axes],
        }
        if any(map(self._tiling.is_partial, axes)):
            address["upper"] = [index_value(self._left(axis)) for axis in axes]
        if (irregular := place.offset - regular).terms:
            offsets = self._polynomial(irregular, self._tiling.wide(irregular.axes))
            address["indirect"] = self._aligned(offsets, irregular.axes, axes)
        return address

    def _is_transposed(self, place: Load, axes: Sequence[Axis]) -> bool:
        """Whether memory runs down the tile's columns, and a whole block at a time."""
        strides = list(map(place.offset.stride, axes))
        return (
            len(axes) == 2
            and None not in strides
            and strides[0] == ONE != strides[1]
            and self._tiling.is_whole_blocks(axes[0])
        )

    def _load(self, node: Load) -> ir.Value:
        axes = self._tiling.wide(node.axes)
        is_transposed = self._is_transposed(node, axes) and not node.padding
        order = axes[::-1] if is_transposed else axes
        address = self._address(node, order)
        element = element_type(address["base"])
        if node.padding:
            return self._load_padded(node.padding, address, axes)
        if not axes:
            return build("memref.load", [address["base"], address["offset"]], element)
        other = constant(0, element) if "upper" in address else None
        type = shaped(self._shape(order), element)
        value = tile.LoadOp(result=type, other=other, **address).result
        return _transposed(value) if is_transposed else value

    def _load_padded(
        self, padding: nodes.Padding, address: dict[str, Any], axes: Sequence[Axis]
    ) -> ir.Value:
        """A coordinate that moves forwards along one axis bounds that axis. Others are a mask."""
        lower: list[Index] = [0] * len(axes)
        upper, masks = list(map(self._left, axes)), []
        for at, size in padding.bounds:
            moving = self._tiling.wide(at.axes)
            stride = at.stride(moving[0]) if len(moving) == 1 else None
            if stride is not None and (step := stride.number or 0) > 0:
                k, first = axes.index(moving[0]), self._index(at)
                lower[k] = maximum(lower[k], count_of(sub(0, first), step))
                upper[k] = minimum(upper[k], count_of(sub(self._index(size), first), step))
            else:
                position, limit = (Expr(self._polynomial(each, moving)) for each in (at, size))
                masks.append((position.compare("ult", limit).value, moving))
        varying = self._tiling.wide(axis for _, moving in masks for axis in moving)
        if masks:
            inside = (Expr(self._widen(mask, moving, varying)) for mask, moving in masks)
            mask = functools.reduce(Expr.__and__, inside).value
            address["mask"] = (
                self._aligned(mask, varying, axes)
                if varying
                else splat(mask, [1] * max(len(axes), 1))
            )
        address["lower"], address["upper"] = (
            list(map(index_value, each)) for each in (lower, upper)
        )
        address["strides"] = address["strides"] or [index_value(1)]
        other = to_memory(Expr(self._value(padding.filler)))
        type = shaped(self._shape(axes) or [1], other.type)
        value = tile.LoadOp(result=type, other=other, **address).result
        return value if axes else build("tensor.extract", [value, index_value(0)], other.type)

    def _store(self, place: Load, value: ir.Value) -> None:
        axes = self._tiling.wide(place.axes)
        if self._is_transposed(place, axes):
            axes, value = axes[::-1], _transposed(value)
        address = self._address(place, axes)
        if axes:
            tile.StoreOp(value=value, **address)
        else:
            ir.Operation.create("memref.store", [], [value, address["base"], address["offset"]])

    def _masked(
        self, value: ir.Value, axes: Sequence[Axis], masked: Iterable[Axis], other: float
    ) -> ir.Value:
        """Puts `other` in the elements past the end of the `masked` axes."""
        for axis in filter(self._tiling.is_partial, masked):
            [size] = shape = self._shape([axis])
            positions = tile.ArangeOp(constant(0, "i32"), result=shaped(shape, "i32")).result
            left = index_expr(minimum(self._left(axis), size)).cast("index_cast", "i32")
            exists = Expr(positions) < Expr(splat(left.value, shape))
            value = Expr(self._widen(exists.value, [axis], axes)).select(Expr(value), other).value
        return value

    def _assert(self, node: nodes.Assertion, axes: Sequence[Axis]) -> ir.Value:
        holds = self._masked(self._value(node.operands[0]), axes, axes, 1)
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
        identity = nodes.IDENTITIES[node.combiner](node.type.width)

        def term() -> ir.Value:
            return self._masked(self._over(node.operands[0], axes), axes, reduced, identity)

        def step(total: Sequence[ir.Value]) -> list[ir.Value]:
            return [Expr(total[0]).apply(node.combiner, Expr(term())).value]

        if ranges := self._ranges(node.over):
            start = constant(identity, shaped(self._shape(axes), node.type))
            [total] = self._scopes.loops(ranges, [start], step)
        else:
            total = term()
        for axis in reduced:
            total = _reduced(total, axes.index(axis), node.combiner)
        if reduced and not kept:
            return build("tensor.extract", [total, *[index_value(0)] * len(axes)], node.type)
        return reshape(total, self._shape(kept))

    def _multiply(
        self, node: nodes.Reduce, lhs: Load, rhs: Load, kept: Sequence[Axis], depth: Axis
    ) -> ir.Value:
        """Both factors are padded with zeros, so nothing is masked."""

        def matrix(factor: Load, axes: list[Axis]) -> ir.Value:
            value = self._value(factor)
            return value if self._tiling.wide(axes) == axes else _transposed(value)

        def step(total: Sequence[ir.Value]) -> list[ir.Value]:
            factors = matrix(lhs, [kept[0], depth]), matrix(rhs, [depth, kept[1]])
            return [tile.DotOp(*factors, total[0]).result]

        zero = constant(0, shaped(self._shape(kept), node.type))
        return self._scopes.loops(self._ranges(node.over), [zero], step)[0]


def _transposed(matrix: ir.Value) -> ir.Value:
    return tile.TransposeOp(matrix, permutation=[1, 0]).result


def _reduced(value: ir.Value, axis: int, combiner: str) -> ir.Value:
    op, element = tile.ReduceOp(inputs=[value], axis=axis), element_type(value)
    block = op.body.blocks.append(element, element, arg_locs=[op.location] * 2)
    with ir.InsertionPoint(block):
        a, b = map(Expr, block.arguments)
        tile.YieldOp([a.apply(combiner, b).value])
    return op.outputs[0]
