"""The work that a kernel's source asks of one launch, counted on its `tile` IR."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilenpu_dialects
from tilenpu._ir import (
    blocks_of,
    constant_of,
    element_type,
    is_elementwise,
    is_memref,
    is_splat,
    is_tile,
    kernels,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu._ir.arith import predicate_of
from tilenpu._support.errors import CompileError
from tilenpu_dialects import syntax, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_MOST_POINTS = 1 << 20
_RELATIONS = {"eq": "eq", "ne": "ne"} | {s + r: r for s in "su" for r in ("lt", "le", "gt", "ge")}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("index_cast", "index_castui", "extsi", "extui", "trunci"), np.int64),
    **dict.fromkeys(("divsi", "divui"), lambda a, b: (a - np.fmod(a, b)) // b),
    **dict.fromkeys(("remsi", "remui"), np.fmod),
    **dict.fromkeys(("shrsi", "shrui"), np.right_shift),
    **dict.fromkeys(("minsi", "minui"), np.minimum),
    **dict.fromkeys(("maxsi", "maxui"), np.maximum),
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "shli": np.left_shift,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "select": np.where,
    "floordivsi": np.floor_divide,
    "ceildivsi": lambda a, b: -(-a // b),
}

_Known = dict[ir.Value, Any]
"""Scalar integers: one number, or one for each point of the grid and the loops around."""


@dataclass
class Asked:
    vector_bytes: float = 0
    """For each op on values, the bytes of its widest operand. Addresses and masks do not count."""
    products: float = 0
    """Multiplications of the dots, times the bytes of a factor."""
    f32_products: float = 0
    is_whole: bool = True
    """False if data decides how often some code runs. Such a loop counts once, a branch not."""


def work_asked(
    text: str, name: str, grid: Sequence[int], scalars: Sequence[int | None]
) -> Asked | None:
    """`scalars` are the launch's arguments, with None for all but integers."""
    with tilenpu_dialects.context(), np.errstate(all="ignore"):
        try:
            module = syntax.parse(text, "tile")
        except CompileError:  # A saved program may be of a release that wrote it otherwise.
            return None
        for kernel in kernels(module.operation):
            if kernel.attributes["sym_name"].value == name:
                return _Count(kernel, grid, scalars).asked
    return None


class _Count:
    """Runs the scalar code that steers loops and branches, for all programs at once."""

    def __init__(self, kernel: ir.OpView, grid: Sequence[int], scalars: Sequence[int | None]):
        self.asked = Asked()
        self._grid = grid
        self._addressing = _addressing(kernel)
        self._extents: dict[ir.Value, list[int]] = {}
        block, programs = blocks_of(kernel)[0], math.prod(grid)
        known: _Known = {
            argument: np.int64(value)
            for argument, value in zip(block.arguments, scalars, strict=False)
            if value is not None and not is_memref(argument) and abs(value) < 1 << 63
        }
        times = np.array([float(programs)])
        if _has_control_flow(kernel) and programs <= _MOST_POINTS:
            places, times = np.indices(grid).reshape(3, -1), np.ones(programs)
            ids = (op for op in walk(kernel) if isinstance(op, tile.ProgramIdOp))
            known |= {op.result: places[op.axis] for op in ids}
        self._run(block, known, times)

    def _run(self, block: ir.Block, known: _Known, times: Any) -> None:
        """`times` is how often the block runs at each point."""
        total = float(times.sum())
        for op in block.operations:
            if name_of(op) == "scf.for":
                self._loop(op, known, times)
            elif name_of(op) == "scf.if" and op.operands[0] in known:
                holds = known[op.operands[0]] != 0
                for side, is_taken in zip(blocks_of(op), (holds, ~holds), strict=False):
                    self._run(side, known, times * is_taken)
            elif name_of(op).startswith("scf.") and op.regions:
                self.asked.is_whole = False
                for inner in blocks_of(op) if name_of(op) != "scf.if" else ():
                    self._run(inner, known, times)
            elif any(map(is_tile, op.results)):
                self._add(op, total)
            elif (value := self._evaluate(op, known)) is not None:
                known[op.results[0]] = value

    def _loop(self, op: ir.OpView, known: _Known, times: Any) -> None:
        body, bounds = blocks_of(op)[0], list(op.operands)[:3]
        if not all(bound in known for bound in bounds):
            self.asked.is_whole = False
            return self._run(body, known, times)
        first, end, step = (known[bound] for bound in bounds)
        trips = np.maximum(-((first - end) // step), 0) * (times > 0)
        if not _has_control_flow(op) or trips.sum(dtype=float) > _MOST_POINTS:
            return self._run(body, known, times * trips)
        points = np.repeat(np.arange(len(trips)), trips)
        inner = {value: each[points] if each.ndim else each for value, each in known.items()}
        turns = np.arange(len(points)) - (np.cumsum(trips) - trips)[points]
        inner[body.arguments[0]] = inner[bounds[0]] + turns * inner[bounds[2]]
        return self._run(body, inner, times[points])

    def _evaluate(self, op: ir.OpView, known: _Known) -> Any:
        name = name_of(op).removeprefix("arith.")
        if isinstance(op, tile.NumProgramsOp):
            return np.int64(self._grid[op.axis])
        if name == "constant" and isinstance(number := constant_of(op.result), int):
            return np.int64(number)
        if not all(operand in known for operand in op.operands):
            return None
        compute = _ARITHMETIC.get(name)
        if name == "cmpi":
            compute = getattr(operator, _RELATIONS[predicate_of(op)])
        return compute and np.asarray(compute(*(known[x] for x in op.operands)), np.int64)

    def _add(self, op: ir.OpView, times: float) -> None:
        tiles = [value for value in op.operands if is_tile(value)]
        if isinstance(op, tile.DotOp):
            products = times * math.prod(shape_of(op.result)) * shape_of(op.lhs)[-1]
            if (size := _bytes_of(op.lhs)) < 4:
                self.asked.products += products * size
            else:
                self.asked.f32_products += products
        elif isinstance(op, tile.CombineOp | tile.SortOp | tile.HistogramOp):
            size = sum(math.prod(shape_of(value)) * _bytes_of(value) for value in tiles)
            self.asked.vector_bytes += times * size
        elif is_elementwise(op) or isinstance(op, tile.MapOp):
            extents = [max(sizes) for sizes in zip(*map(self._extent_of, tiles), strict=True)]
            self._extents |= dict.fromkeys(op.results, extents)
            if op not in self._addressing and math.prod(extents) > 1:
                widest = max(map(_bytes_of, (*tiles, *op.results)))
                self.asked.vector_bytes += times * math.prod(extents) * widest

    def _extent_of(self, value: ir.Value) -> list[int]:
        """Its shape, with 1 for each axis along which it only repeats."""
        if is_splat(value):
            return [1] * len(shape_of(value))
        if isinstance(op := producer(value), tile.BroadcastOp):
            return self._extent_of(op.source)
        return self._extents.get(value) or list(shape_of(value))


def _bytes_of(value: ir.Value) -> float:
    return float(getattr(element_type(value), "width", 64)) / 8


def _has_control_flow(op: ir.OpView) -> bool:
    return any(name_of(inner).startswith("scf.") and inner.regions for inner in walk(op))


def _addressing(kernel: ir.OpView) -> set[ir.OpView]:
    """The ops whose results only say where, and whether, to access memory."""
    found: set[ir.OpView] = set()

    def only_addresses(value: ir.Value, user: ir.OpView) -> bool:
        if isinstance(user, tile.AccessOp):
            return any(each is not None and each == value for each in (user.indirect, user.mask))
        return user in found

    for op in reversed(list(walk(kernel))):
        is_tiled = any(map(is_tile, op.results))
        if is_tiled and all(only_addresses(r, user) for r in op.results for user in users(r)):
            found.add(op)
    return found
