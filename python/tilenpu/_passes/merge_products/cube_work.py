"""Finds the cube's part of a program, and how its tiles would grow with more programs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import TypeAlias

from tilenpu._analysis.control_flow import FOR_BOUNDS, enclosing_loop, terminator
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._ir import (
    ancestors,
    blocks_of,
    constant_of,
    is_elementwise,
    is_memref,
    is_splat,
    is_tile,
    long_axes,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu._passes.merge.variation import UnmergeableError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


class Side(IntEnum):
    """A way in which programs are neighbours: the next has the next rows, or columns."""

    ROWS = 0
    COLUMNS = 1


Sides: TypeAlias = tuple[Side | None, ...]
"""For each axis of a tile, the side along which the programs' tiles lie in a row on it."""

RESULT: Sides = (Side.ROWS, Side.COLUMNS)
_NOT_SHARED = "a product needs this, which they can neither share nor lay side by side"


class CubeWork:
    """The cube's stores and all that they need. Raises UnmergeableError."""

    def __init__(self, kernel: ir.OpView, hazards: Hazards) -> None:
        self._kernel, self._hazards = kernel, hazards
        self.stores = [
            op for op in walk(kernel) if isinstance(op, tile.StoreOp) and tile.CUBE in op.attributes
        ]
        self.feeds: list[tile.StoreOp] = []
        """Those of operands that the vector cores prepare. Programs can only share such a one."""
        self.tiles: defaultdict[ir.Value, list[Sides]] = defaultdict(list)
        """An index may serve both rows and columns, so a tile can grow in several ways."""
        self.scalars: set[ir.Value] = set()
        self.structure: dict[ir.OpView, None] = {}
        """The loops and branches around the work."""
        self._pending: list[tuple[ir.Value, Sides]] = []
        for store in self.stores:
            self._add_store(store)
        while self._pending:
            value, sides = self._pending.pop()
            if is_tile(value):
                self._add_tile(value, sides)
            elif value not in self.scalars:
                self._add_scalar(value)

    def accesses(self) -> Iterator[tuple[tile.AccessOp, Sides]]:
        for value, ways in self.tiles.items():
            if isinstance(op := producer(value), tile.LoadOp):
                yield from ((op, sides) for sides in ways)
        yield from ((store, RESULT) for store in self.stores)
        yield from ((store, whole(store.value)) for store in self.feeds)

    def _add_store(self, store: tile.StoreOp) -> None:
        if len(shape_of(store.value)) != len(RESULT):
            raise UnmergeableError(store, "each has a batch of products")
        if is_crossing(store) and enclosing_loop(store) is not None:
            raise UnmergeableError(store, "this product passes to the vector core in a loop")
        self._add_op(store, RESULT)

    def _add_op(self, op: ir.OpView, sides: Sides) -> None:
        if is_whole(sides):
            self._pending += ((value, whole(value)) for value in captured_by(op))
        else:
            self._pending += zip(op.operands, operand_sides(op, sides), strict=True)
        for outer in ancestors(op)[1:]:
            if outer == self._kernel or outer in self.structure:
                break
            self.structure[outer] = None
            self._pending += ((value, ()) for value in controls_of(outer))

    def _add_tile(self, value: ir.Value, sides: Sides) -> None:
        if sides in self.tiles[value]:
            return
        self.tiles[value].append(sides)
        if (carried := carried_by_loop(value)) is not None:
            self._pending += ((each, sides) for each in carried)
            return
        if (op := producer(value)) is None:
            raise UnmergeableError(owner_of(value), "their products are in this loop")
        if isinstance(op, tile.LoadOp) and is_crossing(op):
            self._add_feeds(op)
        else:
            self._require_unchanged(op)
        self._add_op(op, sides)

    def _add_feeds(self, load: tile.LoadOp) -> None:
        for op in users(load.base):
            if op == load or op in self.feeds:
                continue
            if not isinstance(op, tile.StoreOp) or tile.CUBE in op.attributes:
                raise UnmergeableError(load, _NOT_SHARED)
            self.feeds.append(op)
            self._add_op(op, whole(op.value))

    def _add_scalar(self, value: ir.Value) -> None:
        self.scalars.add(value)
        op = producer(value)
        if (carried := carried_by_loop(value)) is not None and _holds_tiles(owner_of(value)):
            self._pending += ((each, ()) for each in carried)
            self._pending += ((each, ()) for each in controls_of(owner_of(value)))
        elif op is not None and not isinstance(op, tile.WorkspaceOp):
            if _holds_tiles(op):
                raise UnmergeableError(op, _NOT_SHARED)
            if is_memref(value):
                raise UnmergeableError(op, "this chooses an array for the cube")
            self._require_unchanged(op)
            self._pending += ((each, ()) for each in captured_by(op))

    def _require_unchanged(self, op: ir.OpView) -> None:
        """A group's products run ahead of all else that its programs do."""
        for access in accesses_in([op]):
            if access.base is not None and isinstance(producer(access.base), tile.WorkspaceOp):
                raise UnmergeableError(op, _NOT_SHARED)
            if access.writes or self._hazards.may_be_written(access):
                raise UnmergeableError(op, "the kernel may write the array that this reads")


def whole(value: ir.Value) -> Sides:
    """For a tile that all programs of a group share, or for a scalar."""
    return (None,) * (len(shape_of(value)) if is_tile(value) else 0)


def is_whole(sides: Sides) -> bool:
    return all(side is None for side in sides)


def is_crossing(op: tile.AccessOp) -> bool:
    """Whether its tile passes between the cube and the vector cores."""
    return isinstance(producer(op.base), tile.WorkspaceOp)


def controls_of(op: ir.OpView) -> list[ir.Value]:
    """What decides how often the op's regions run."""
    if name_of(op) not in ("scf.for", "scf.if"):
        raise UnmergeableError(op, f"their products are in this '{name_of(op)}'")
    return list(op.operands[:FOR_BOUNDS])


def owner_of(value: ir.Value) -> ir.OpView:
    return producer(value) or value.owner.owner.opview


def carried_by_loop(value: ir.Value) -> list[ir.Value] | None:
    """For what an `scf.for` carries: its first value, that in the body, the next and the last."""
    loop = owner_of(value)
    if name_of(loop) != "scf.for":
        return None
    [body] = blocks_of(loop)
    is_result = producer(value) is not None
    position = ir.OpResult(value).result_number if is_result else value.arg_number - 1
    if position < 0:
        return None
    first, following = loop.operands[FOR_BOUNDS + position], terminator(body).operands[position]
    return [first, body.arguments[1 + position], following, loop.results[position]]


def captured_by(op: ir.OpView) -> list[ir.Value]:
    """Its operands, and the values from outside that its regions use."""
    if not op.regions:
        return list(op.operands)
    ops = [op, *walk(op)]
    own = {value for each in ops for value in each.results}
    own.update(value for each in ops for block in blocks_of(each) for value in block.arguments)
    return [value for each in ops for value in each.operands if value not in own]


def _holds_tiles(op: ir.OpView) -> bool:
    ops = (op, *walk(op))
    return any(is_tile(value) for each in ops for value in (*each.operands, *each.results))


def operand_sides(op: ir.OpView, sides: Sides) -> list[Sides]:
    """How the operands grow if the op's tile grows like this."""
    if isinstance(op, tile.DotOp):
        return [(sides[0], None), (None, sides[1]), sides]
    if isinstance(op, tile.TransposeOp):
        order = list(op.permutation)
        return [tuple(sides[order.index(axis)] for axis in range(len(sides)))]
    if isinstance(op, tile.ReshapeOp) and long_axes(shape_of(op.source)) == long_axes(
        shape := shape_of(op.result)
    ):
        if any(side is not None and size == 1 for side, size in zip(sides, shape, strict=True)):
            raise UnmergeableError(op, "their products have a single row or column")
        long = iter(side for side, size in zip(sides, shape, strict=True) if size > 1)
        return [tuple(next(long) if size > 1 else None for size in shape_of(op.source))]
    is_known = isinstance(op, tile.AccessOp | tile.BroadcastOp | tile.ArangeOp)
    if not (is_known or is_elementwise(op) or (len(op.results) == 1 and is_splat(op.result))):
        raise UnmergeableError(op, f"their products need this '{name_of(op)}'")
    largest = shape_of(op.tile if isinstance(op, tile.AccessOp) else op.result)
    return [
        tuple(
            side if size == full else None
            for side, size, full in zip(sides, shape_of(operand), largest, strict=True)
        )
        if is_tile(operand)
        else ()
        for operand in op.operands
    ]


def loose_bound(op: tile.AccessOp, axis: int) -> ir.Value | None:
    """The upper bound of an axis, not yet cut to the tile. None if it leaves nothing out."""
    if not op.upper:
        return None
    size = shape_of(op.tile)[axis]

    def is_beyond(value: ir.Value) -> bool:
        return (constant_of(value) or 0) >= size

    bound = op.upper[axis]
    if name_of(cut := owner_of(bound)) == "arith.minsi" and is_beyond(cut.operands[1]):
        bound = cut.operands[0]
    return None if is_beyond(bound) else bound
