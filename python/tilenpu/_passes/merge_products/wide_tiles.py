"""Builds the cube's work once for a group of programs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tilenpu._analysis.control_flow import FOR_BOUNDS, terminator
from tilenpu._analysis.integers import symbolic
from tilenpu._ir import (
    before,
    blocks_of,
    clone,
    constant_of,
    element_type,
    is_splat,
    name_of,
    recreate,
    shaped,
    splat,
    splat_scalar,
    users,
)
from tilenpu._ir.arith import Expr, Index, index_value
from tilenpu._ir.control import carrying_loop, either
from tilenpu._passes.merge.variation import UnmergeableError
from tilenpu._passes.merge_products.cube_work import (
    RESULT,
    CubeWork,
    Sides,
    is_crossing,
    is_whole,
    loose_bound,
    operand_sides,
)
from tilenpu._passes.merge_products.shape import Shape
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


class WideTiles:
    """Scalars are those of the group's first program. Bounds leave out the programs it lacks."""

    def __init__(self, work: CubeWork, shape: Shape) -> None:
        self._work, self._shape = work, shape
        self._shared: dict[ir.Value, ir.Value] = {}
        self._tiles: dict[tuple[ir.Value, Sides], ir.Value] = {}
        self._workspaces = {
            store: self._workspace(store) for store in work.stores if is_crossing(store)
        }

    def build_group(
        self,
        ops: Sequence[ir.OpView],
        ids: Mapping[int, ir.Value],
        place: Sequence[Expr],
        programs: Sequence[Expr],
    ) -> None:
        self._ids, self._place, self._programs = ids, place, programs
        self._build_all(ops)

    def _build_all(self, ops: Sequence[ir.OpView]) -> None:
        for op in ops:
            with op.location:
                self._build(op)

    def redirect_readers(self, place: Sequence[Expr]) -> None:
        """Lets the kernel's own body read its part of the group's results."""
        for store, workspace in self._workspaces.items():
            (rows, columns), (_, pitch) = shape_of(store.value), self._shape.of(store.value, RESULT)
            for load in _readers_of(store):
                with before(load):
                    row = Expr(load.offset) / columns
                    column = Expr(load.offset) - row * columns + place[1] * columns
                    load.offset = ((row + place[0] * rows) * pitch + column).value
                    load.base = workspace
                    for position in load.operand_indices("strides"):
                        down, right = divmod(
                            int(constant_of(load.operands[position]) or 0), columns
                        )
                        load.operands[position] = index_value(down * pitch + right)

    def _workspace(self, store: tile.StoreOp) -> ir.Value:
        size = math.prod(self._shape.of(store.value, RESULT))
        return tile.WorkspaceOp(result=ir.MemRefType.get([size], element_type(store.value))).result

    def _build(self, op: ir.OpView) -> None:
        if op in self._work.structure and name_of(op) == "scf.for":
            self._loop(op)
        elif op in self._work.structure:
            chosen, otherwise = ([each for block in arm for each in block] for arm in op.regions)
            condition = self._value(op.operands[0])
            either(condition, lambda: self._build_all(chosen), lambda: self._build_all(otherwise))
        elif isinstance(op, tile.StoreOp) and op in self._work.stores:
            self._access(op, RESULT)
        elif isinstance(op, tile.ProgramIdOp):
            self._shared[op.result] = self._ids[op.axis]
        else:
            ways = [(each, way) for each in op.results for way in self._work.tiles.get(each, ())]
            is_shared = op in self._work.feeds or any(is_whole(way) for _, way in ways)
            if is_shared or not self._work.scalars.isdisjoint(op.results):
                clone(op, self._shared)
            for value, sides in (each for each in ways if not is_whole(each[1])):
                self._tiles[value, sides] = self._tile(op, sides)

    def _value(self, value: ir.Value, sides: Sides = ()) -> ir.Value:
        return self._shared.get(value, value) if is_whole(sides) else self._tiles[value, sides]

    def _bind(self, value: ir.Value, sides: Sides, built: ir.Value) -> None:
        if is_whole(sides):
            self._shared[value] = built
        else:
            self._tiles[value, sides] = built

    def _loop(self, op: ir.OpView) -> None:
        [body] = blocks_of(op)
        slots = [
            (position, sides)
            for position, value in enumerate(body.arguments[1:])
            for sides in self._work.tiles.get(value, [()] * (value in self._work.scalars))
        ]

        def iterate(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            for name, attribute in op.attributes.items():
                index.owner.owner.attributes[name] = attribute
            self._shared[body.arguments[0]] = index
            for (position, sides), value in zip(slots, carried, strict=True):
                self._bind(body.arguments[1 + position], sides, value)
            self._build_all(list(body.operations))
            return [self._value(terminator(body).operands[k], sides) for k, sides in slots]

        lower, upper, step = map(self._value, op.operands[:FOR_BOUNDS])
        initial = [self._value(op.operands[FOR_BOUNDS + k], sides) for k, sides in slots]
        results = carrying_loop(lower, upper, initial, iterate, step)
        for (position, sides), value in zip(slots, results, strict=True):
            self._bind(op.results[position], sides, value)

    def _tile(self, op: ir.OpView, sides: Sides) -> ir.Value:
        shape = self._shape.of(op.result, sides)
        if isinstance(op, tile.LoadOp):
            return self._access(op, sides).result
        if name_of(op) == "arith.constant" and is_splat(op.result):
            return splat(splat_scalar(op.result), shape)
        operands = list(map(self._value, op.operands, operand_sides(op, sides)))
        return recreate(op, operands, [shaped(shape, element_type(op.result))])[0]

    def _access(self, op: tile.AccessOp, sides: Sides) -> ir.OpView:
        shape = self._shape.of(op.tile, sides)
        fields: dict[str, Any] = {
            "upper": [index_value(self._bound(op, axis, side)) for axis, side in enumerate(sides)]
        }
        if op in self._workspaces:
            (rows, columns), (row, column) = shape_of(op.tile), self._place
            fields["offset"] = (row * (rows * shape[1]) + column * columns).value
            fields |= {"base": self._workspaces[op], "strides": [*map(index_value, (shape[1], 1))]}
        given = list(map(self._value, op.operands, operand_sides(op, sides)))
        for name in op.definition.fields:
            if name not in fields and name != "result":
                values = [given[position] for position in op.operand_indices(name)]
                is_list = name in ("strides", "lower")
                fields[name] = values if is_list else next(iter(values), None)
        if isinstance(op, tile.LoadOp):
            fields["result"] = shaped(shape, element_type(op.result))
        wide = type(op)(**fields)
        for name, attribute in op.attributes.items():
            if name.startswith("tile."):
                wide.attributes[name] = attribute
        return wide

    def _bound(self, op: tile.AccessOp, axis: int, side: int | None) -> Index:
        size, own = shape_of(op.tile)[axis], loose_bound(op, axis)
        if side is None or self._shape.programs[side] == 1:
            return self._value(op.upper[axis]) if op.upper else size
        present = self._programs[side] * size
        return (present if own is None else present.minimum(Expr(self._value(own)))).value


def require_plain_crossings(work: CubeWork) -> None:
    """A result must go to the workspace whole, and be read from there in windows."""
    for store in filter(is_crossing, work.stores):
        columns = shape_of(store.value)[1]
        address = list(map(constant_of, (store.offset, *store.strides)))
        is_whole = address == [0, columns, 1] and not (store.upper or store.lower)
        if not is_whole or not all(_is_window(op, columns) for op in _readers_of(store)):
            raise UnmergeableError(store, "this product passes to the vector core in parts")


def _readers_of(store: tile.StoreOp) -> list[ir.OpView]:
    return [op for op in users(store.base) if op != store]


def _is_window(op: ir.OpView, columns: int) -> bool:
    if not isinstance(op, tile.LoadOp) or op.indirect is not None:
        return False
    last = (symbolic(op.offset, wraps=False) % columns).range.high
    for size, stride in zip(shape_of(op.result), map(constant_of, op.strides), strict=True):
        if stride is None or stride < 0:
            return False
        last += (size - 1) * (stride % columns)
    return last < columns
