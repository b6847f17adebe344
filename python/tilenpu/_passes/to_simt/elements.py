"""What one thread does for one element of a tile."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, product
from typing import TypeAlias

from tilenpu._analysis.integers import index_below
from tilenpu._analysis.layout import slice_of
from tilenpu._analysis.rearrangement import coordinates, flatten, source_indices
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._builders.elements import atomic_element, load, store
from tilenpu._ir import (
    ANY_LANE_WINS,
    clone,
    constant,
    constant_of,
    element_type,
    is_splat,
    is_tile,
    name_of,
    producer,
    recreate,
    splat_scalar,
)
from tilenpu._ir.arith import Expr, Index, add, dot, index_expr, known, to_index
from tilenpu._ir.control import branch, carrying_loop, when
from tilenpu._passes.to_simt.phases import Phase, Plan
from tilenpu._passes.to_simt.regions import captured_by, moves_elements
from tilenpu._passes.to_simt.threads import Threads, all_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_Values: TypeAlias = Sequence[ir.Value]
_ONLY = Symbolic()


class Elements:
    """Builds the element of a tile at a row-major position, from registers where it can."""

    def __init__(self, plan: Plan, threads: Threads) -> None:
        self.threads = threads
        self.buffers: dict[ir.Value, ir.Value] = {}
        """The shared memory of the tiles that the function has written."""
        self._plan = plan
        self._registers: ChainMap[tuple[ir.Value, Symbolic], ir.Value] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forgets afterwards what is computed inside, as the end of a loop or a branch must."""
        self._registers = self._registers.new_child()
        yield
        self._registers = self._registers.parents

    @contextmanager
    def stage(self, phase: Phase) -> Iterator[None]:
        """A stage of the threads, in which the phase's scalars are known."""
        with self.threads.stage(phase.accesses.ops), self.scalars(phase):
            yield

    @contextmanager
    def scalars(self, phase: Phase) -> Iterator[None]:
        with self.scope():
            for op in phase.scalars:
                self._run(op, _ONLY)
            yield

    def visit(self, phase: Phase, at: Symbolic, wanted: _Values = ()) -> list[ir.Value]:
        """Does the phase's work at one position, and returns the `wanted` tiles' elements."""
        return self.visit_together(phase, [at], wanted)

    def visit_together(
        self, phase: Phase, positions: Sequence[Symbolic], wanted: _Values = ()
    ) -> list[ir.Value]:
        """The same for several, whose loads are all under way before the first is used."""
        with self.scope():
            for are_plain, ops in groupby(phase.ops, _is_plain_load):
                for run in [list(ops)] if are_plain else [[op] for op in ops]:
                    for at, op in product(positions, run):
                        self._run(op, at)
            found = [self.at(value, at) for value, at in product(wanted, positions)]
            for value, at in product(phase.kept, positions):
                self.threads.write(self.buffers[value], at, self.at(value, at))
            return found

    def at(self, value: ir.Value, at: Symbolic = _ONLY) -> ir.Value:
        """A scalar is the same at every position."""
        key = value, at if is_tile(value) else _ONLY
        if key not in self._registers:
            if not is_tile(value):
                return self.threads.outliner.read(value)
            self._registers[key] = self._fetch(value, at)
        return self._registers[key]

    def index(self, value: Index) -> Index:
        value = known(value)
        return value if isinstance(value, int) else self.at(value)

    def _run(self, op: ir.OpView, at: Symbolic) -> None:
        """Does the op for one element, and holds its results in registers."""
        with op.location:
            if any(map(self._plan.is_recomputed, op.results)):
                values: _Values = [self.at(result, at) for result in op.results]
            else:
                values = _RULES.get(name_of(op), _arithmetic)(self, op, at)
        for result, value in zip(op.results, values, strict=True):
            self._registers[result, at] = value

    def inline(self, op: tile.RegionOp, arguments: _Values) -> list[ir.Value]:
        """Runs the op's region."""
        mapping = {value: self.at(value) for value in captured_by(op)}
        mapping.update(zip(op.block.arguments, arguments, strict=True))
        *body, end = op.block.operations
        for nested in body:
            clone(nested, mapping)
        return [mapping[value] for value in end.operands]

    def _fetch(self, value: ir.Value, at: Symbolic) -> ir.Value:
        op = producer(value)
        if op is None or not self._plan.is_recomputed(value):
            buffer = (
                self.buffers[value] if value in self.buffers else self.threads.outliner.read(value)
            )
            return self.threads.read(buffer, at, element_type(value))
        if moves_elements(op):
            return self.at(op.operands[0], _source_position(self, value, at))
        with op.location:
            return _RULES.get(name_of(op), _arithmetic)(self, op, at)[value.result_number]


def _is_plain_load(op: ir.OpView) -> bool:
    """Neighbouring loads that need no other tile stay together, and so can share a test."""
    return isinstance(op, tile.LoadOp) and op.indirect is op.mask is None


def _arithmetic(elements: Elements, op: ir.OpView, at: Symbolic) -> _Values:
    operands = [elements.at(value, at) for value in op.operands]
    return recreate(op, operands, list(map(element_type, op.results)))


def _broadcast_position(at: Symbolic, shape: Sequence[int], narrow: ir.Value) -> Symbolic:
    sizes = shape_of(narrow)
    return at if math.prod(sizes) == math.prod(shape) else flatten(coordinates(at, shape), sizes)


def _source_position(elements: Elements, result: ir.Value, at: Symbolic) -> Symbolic:
    """Where an op that moves elements finds one in its source."""
    op, shape = result.owner.opview, shape_of(result)
    source = shape_of(op.operands[0])
    if isinstance(op, tile.ReshapeOp | tile.BroadcastOp) and math.prod(source) == math.prod(shape):
        return at

    def read(index: Index, size: int) -> Symbolic:
        return index_below(elements.index(index), size)

    return flatten(source_indices(result, coordinates(at, shape), read), source)


def _static(indices: Sequence[Index]) -> list[int]:
    numbers = [index for index in map(known, indices) if isinstance(index, int)]
    assert len(numbers) == len(indices), "only the offsets of a tile's slice vary"
    return numbers


def _uniform(elements: Elements, op: ir.OpView, at: Symbolic) -> _Values:
    if name_of(op) == "tensor.splat":
        return [elements.at(op.operands[0])]
    return [
        splat_scalar(op.result) if is_splat(op.result) else constant(0, element_type(op.result))
    ]


def _arange(elements: Elements, op: tile.ArangeOp, at: Symbolic) -> _Values:
    offset = index_expr(at.build()).cast("index_cast", "i32")
    return [(offset + Expr(elements.at(op.start))).value]


def _extract(elements: Elements, op: ir.OpView, at: Symbolic) -> _Values:
    source, *indices = op.operands
    axes = zip(indices, shape_of(source), strict=True)
    position = [index_below(elements.index(index), size) for index, size in axes]
    return [elements.at(source, flatten(position, shape_of(source)))]


def _join(elements: Elements, op: tile.JoinOp, at: Symbolic) -> _Values:
    pair, half = divmod(at, 2)
    lhs, rhs = (Expr(elements.at(value, pair)) for value in op.operands)
    return [index_expr(half.build()).equals(0).select(lhs, rhs).value]


def _gather(elements: Elements, op: tile.GatherOp, at: Symbolic) -> _Values:
    indices, shape = coordinates(at, shape_of(op.result)), shape_of(op.source)
    indices[op.axis] = index_below(to_index(elements.at(op.indices, at)), shape[op.axis])
    return [elements.at(op.source, flatten(indices, shape))]


def _insert_slice(elements: Elements, op: ir.OpView, at: Symbolic) -> _Values:
    offsets, sizes, strides = slice_of(op)
    shape, tests, indices = _static(sizes), [], []
    whole = coordinates(at, shape_of(op.result))
    for index, offset, size, stride in zip(whole, offsets, shape, _static(strides), strict=True):
        distance = index_expr(index.build()) - index_expr(elements.index(offset))
        tests += [
            distance.compare("ult", size * stride),
            distance.apply("arith.remui", stride).equals(0),
        ]
        indices.append(index_below(distance.apply("arith.divui", stride).value, size))

    def read(value: ir.Value, position: Symbolic) -> _Values:
        with elements.scope():
            return [elements.at(value, position)]

    return branch(
        all_of(test.value for test in tests),
        [element_type(op.result)],
        lambda: read(op.operands[0], flatten(indices, shape)),
        lambda: read(op.operands[1], at),
    )


def _map(elements: Elements, op: tile.MapOp, at: Symbolic) -> _Values:
    return elements.inline(op, [elements.at(value, at) for value in op.inputs])


def _dot(elements: Elements, op: tile.DotOp, at: Symbolic) -> _Values:
    *batch, row, column = coordinates(at, shape_of(op.result))
    depth = shape_of(op.lhs)[-1]

    def accumulate(index: ir.Value, total: list[ir.Value]) -> _Values:
        k = index_below(index, depth)
        with elements.scope():
            lhs = elements.at(op.lhs, flatten([*batch, row, k], shape_of(op.lhs)))
            rhs = elements.at(op.rhs, flatten([*batch, k, column], shape_of(op.rhs)))
        return [(Expr(total[0]) + Expr(lhs) * Expr(rhs)).value]

    return carrying_loop(0, depth, [elements.at(op.acc, at)], accumulate)


def _assert(elements: Elements, op: tile.AssertOp, at: Symbolic) -> _Values:
    tile.AssertOp(elements.at(op.condition, at), message=op.message)
    return []


def _address(elements: Elements, op: tile.AccessOp, at: Symbolic) -> tuple[ir.Value | None, Index]:
    """Whether the element is accessed, None if always, and its offset in the base."""
    shape = shape_of(op.tile)
    indices = [index.build() for index in coordinates(at, shape)]
    tests = []
    for index, lower in zip(indices, map(elements.index, op.lower), strict=False):
        if not isinstance(lower, int) or lower > 0:
            tests.append((index_expr(index) >= index_expr(lower)).value)
    for index, size, upper in zip(indices, shape, map(elements.index, op.upper), strict=False):
        if not isinstance(upper, int) or upper < size:
            tests.append((index_expr(index) < index_expr(upper)).value)
    if op.mask is not None:
        tests.append(elements.at(op.mask, _broadcast_position(at, shape, op.mask)))
    offset = dot(indices, map(elements.index, op.strides), elements.index(op.offset))
    if op.indirect is not None:
        moved = elements.at(op.indirect, _broadcast_position(at, shape, op.indirect))
        offset = add(offset, to_index(moved))
    return all_of(tests), offset


def _if_enabled(
    enabled: ir.Value | None, access: Callable[[], ir.Value], otherwise: ir.Value
) -> _Values:
    if enabled is None:
        return [access()]
    return branch(enabled, [otherwise.type], lambda: [access()], lambda: [otherwise])


def _load(elements: Elements, op: tile.LoadOp, at: Symbolic) -> _Values:
    (enabled, offset), base = _address(elements, op, at), elements.at(op.base)
    other = constant(0, element_type(base)) if op.other is None else elements.at(op.other)
    return _if_enabled(enabled, lambda: load(base, [offset]), other)


def _store(elements: Elements, op: tile.StoreOp, at: Symbolic) -> _Values:
    value, (enabled, offset) = elements.at(op.value, at), _address(elements, op, at)
    with when(enabled):
        stored = store(value, elements.threads.outliner.update(op.base), [offset])
    if _lanes_may_collide(op):
        stored.attributes[ANY_LANE_WINS] = ir.UnitAttr.get()
    return []


def _lanes_may_collide(op: tile.StoreOp) -> bool:
    steps = (abs(constant_of(stride) or 0) for stride in op.strides)
    reach = 0.0
    for step, size in sorted(zip(steps, shape_of(op.value), strict=True)):
        if size > 1 and step <= reach:
            return True
        reach += step * (size - 1)
    return op.indirect is not None


def _atomic(elements: Elements, op: tile.AtomicOp, at: Symbolic) -> _Values:
    value, (enabled, offset) = elements.at(op.value, at), _address(elements, op, at)
    expected = None if op.expected is None else elements.at(op.expected, at)
    base = elements.threads.outliner.update(op.base)
    return _if_enabled(
        enabled,
        lambda: atomic_element(op.kind, base, offset, value, expected),
        constant(0, value.type),
    )


_RULES: dict[str, Callable[[Elements, ir.OpView, Symbolic], _Values]] = {
    **dict.fromkeys(("arith.constant", "tensor.splat", "tensor.empty"), _uniform),
    "tensor.extract": _extract,
    "tensor.insert_slice": _insert_slice,
    "tile.arange": _arange,
    "tile.assert": _assert,
    "tile.atomic": _atomic,
    "tile.dot": _dot,
    "tile.gather": _gather,
    "tile.join": _join,
    "tile.load": _load,
    "tile.map": _map,
    "tile.store": _store,
}
