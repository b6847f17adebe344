"""Chooses the axis of the grid to merge programs along, and how many to merge."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tilenpu._analysis.axes import generated_tiles
from tilenpu._analysis.control_flow import enclosing_loop
from tilenpu._analysis.hazards import accesses_in
from tilenpu._ir import (
    constant_of,
    element_type,
    is_elementwise,
    is_splat,
    is_tile,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu._ir.shapes import elements, power_of_two_below, unpacked_bytes
from tilenpu._passes.merge.variation import Variation, Watch
from tilenpu._passes.optimize.pieces import pieces_of
from tilenpu._targets import Target
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_FEWEST = 4
"""Merging fewer gains too little to pay for compiling the kernel twice."""
_MOST_ELEMENTS = 8192
"""Beyond this, starting an instruction is a small part of its cost."""
_MOST_PROGRAMS = 1024
_USUAL_HEADS = 32
"""The guess for a later axis of the grid, or for a divisor of the program id."""

# Rough costs in cycles, which only have to rank the choices.
_BYTES_A_CYCLE = 16
_ROW = 6
_OWN_COPY = 45
_START = 30
_LANES = 64
_LATENCY = 250
"""Of a load, or of the scalar unit's wait for a result, as far as two buffers do not hide it."""
_BY_ELEMENT = 40
_TRANSPOSED = 8
"""High, as a third axis makes a transposition slower."""
_LEAST_GAIN = 1.15
_ITERATIONS = 8
_RAGGED = 1.2
"""For groups that end early because a mask changes."""
_LATER_AXIS = 1.02
"""The first axis is usually the longest."""


@dataclass(frozen=True)
class Merge:
    variation: Variation
    is_inner: bool
    """Whether the new axis is next to last, so that neighbours' columns make long rows."""
    programs: int = 0
    """The most that run as one."""
    largest: int = 0
    """The elements of one program's largest tile."""
    start: float = _START
    """The cycles that an average op takes before its first element."""

    @property
    def fewest(self) -> int:
        """How many programs a group needs to be faster than they are in turn."""
        work = math.ceil(self.largest / _LANES) if self.largest > 1 else 1 / _LANES
        return max(2, math.ceil((self.start + self.programs * work) / (self.start + work)))

    def position(self, rank: int) -> int:
        """Of the new axis, among those of a tile of this rank."""
        return max(rank - 1, 0) if self.is_inner else 0


def is_small(kernel: ir.OpView, most_elements: int) -> bool:
    """Whether a few programs' tiles might fit together."""
    moved = (op.tile for op in walk(kernel) if isinstance(op, tile.AccessOp))
    return max(map(elements, moved), default=1) * _FEWEST <= _limit(most_elements)


def choose(variations: Sequence[Variation], target: Target, most_elements: int) -> Merge | None:
    """The best of these ways through one body. None if its tiles are large enough."""
    owner = variations[0].owner
    ops, candidates = _outside_combiners(owner), []
    for variation in variations:
        wide = list(filter(variation.touches, ops))
        candidates.append((Merge(variation, False), wide))
        if all(map(_keeps_last_axis, wide)):
            candidates.append((Merge(variation, True), wide))
    merge, wide = min(candidates, key=lambda each: _cost(*each))
    if _gain(wide, target) < _LEAST_GAIN:
        return None
    values = (value for op in wide for value in (*op.results, *op.operands))
    largest = max((elements(value) for value in values if is_tile(value)), default=1)
    shared, own = _bytes_needed(owner, ops, merge.variation)
    fitting = min((target.ub_size - shared) // own, _limit(most_elements) // largest)
    programs = power_of_two_below(min(fitting, *_usual_lengths(merge.variation)))
    merge = replace(merge, programs=programs, largest=largest, start=_start(wide, target))
    return merge if programs >= _FEWEST else None


def _start(wide: list[ir.OpView], target: Target) -> float:
    """A sort or a scan makes many passes, and ops on registers share the start of a function."""
    if any(isinstance(op, tile.SortOp | tile.ScanOp) for op in wide):
        return _START / 4
    tiled = [op for op in wide if any(map(is_tile, op.operands))]
    copies = len(accesses_in(wide))
    return _START * min(1, 2 * copies / max(len(tiled), 1)) if target.registers else _START


def _limit(most_elements: int) -> int:
    return most_elements or _MOST_ELEMENTS


def _outside_combiners(kernel: ir.OpView) -> list[ir.OpView]:
    return [op for op in walk(kernel) if not isinstance(op.parent.opview, tile.RegionOp)]


def _keeps_last_axis(op: ir.OpView) -> bool:
    if isinstance(op, tile.ReshapeOp):
        return shape_of(op.source)[-1] == shape_of(op.result)[-1]
    kinds = (tile.AccessOp, tile.ArangeOp, tile.BroadcastOp, tile.ReduceOp, tile.GridOp)
    return isinstance(op, kinds) or not isinstance(op, tile.TileOp)


def _usual_lengths(variation: Variation) -> Iterator[int]:
    yield _USUAL_HEADS if variation.axis else _MOST_PROGRAMS
    for probe in variation.probes:
        if probe.watch is Watch.QUOTIENT:
            divisor, step = constant_of(probe.other), variation.number_step(probe.value)
            yield _USUAL_HEADS if divisor is None else 2 * math.ceil(divisor / step) - 1


def _cost(merge: Merge, wide: list[ir.OpView]) -> float:
    """Of one program in a full group."""
    variation = merge.variation
    total = sum(_op_cost(merge, op) * (_ITERATIONS if enclosing_loop(op) else 1) for op in wide)
    is_ragged = any(probe.watch is Watch.CLAMPED for probe in variation.probes)
    return total * (_RAGGED if is_ragged else 1) * _LATER_AXIS**variation.axis


def _gain(wide: list[ir.OpView], target: Target) -> float:
    """A program's time over what is left of it when its fixed costs are shared."""
    memory, work, fixed = 1.0, 0.0, float(_LATENCY)
    for op in wide:
        if isinstance(op, tile.AccessOp):
            is_load = isinstance(op, tile.LoadOp)
            memory += unpacked_bytes(op.tile) / _BYTES_A_CYCLE * is_load  # L2 keeps what is stored
            fixed += _OWN_COPY + _ROW * math.prod(shape_of(op.tile)[:-1])
            if _is_scattered(op) and not (is_load and (target.simt or _reads_a_table(op))):
                work += _BY_ELEMENT * elements(op.tile)
        elif name_of(op) in ("memref.load", "tensor.extract"):
            fixed += _LATENCY
        elif op.results and is_tile(op.results[0]):
            work += elements(op.results[0]) * _cycles_an_element(op, target)
            fixed += _START
    return max(memory, work + fixed) / max(memory, work)


def _cycles_an_element(op: ir.OpView, target: Target) -> float:
    if isinstance(op, tile.TransposeOp):
        return _TRANSPOSED
    element = str(element_type(op.results[0]))
    is_stored = any(
        isinstance(user, tile.StoreOp) and user.value == op.results[0]
        for user in users(op.results[0])
    )
    is_scalar_loop = element == "f64" or (element == "i64" and is_stored and not target.registers)
    return (
        _BY_ELEMENT
        if is_scalar_loop and len(op.operands) > 1 and is_elementwise(op)
        else 1 / _LANES
    )


def _is_scattered(op: tile.AccessOp) -> bool:
    is_rare = name_of(op.parent) == "scf.if"  # mostly the slow path of a copy
    if op.mask is not None and shape_of(op.mask)[-1] > 1 and not is_rare:
        return True
    if op.indirect is None or (shape := shape_of(op.indirect))[-1] == 1:
        return False
    pieces = pieces_of(op.indirect, len(shape) - 1)
    return pieces is None or pieces.step < 0


def _reads_a_table(load: tile.AccessOp) -> bool:
    """Whether its offsets look as if they were small: bytes or bit fields."""
    maker = None if load.indirect is None else producer(load.indirect)
    while maker is not None and name_of(maker) in ("arith.extsi", "arith.extui"):
        if element_type(maker.operands[0]).width <= 16:
            return True
        maker = producer(maker.operands[0])
    return name_of(maker) in ("arith.andi", "arith.shrui", "arith.shrsi")


def _op_cost(merge: Merge, op: ir.OpView) -> float:
    variation = merge.variation
    if isinstance(op, tile.AtomicOp) and not is_tile(op.value):
        return _ROW
    if name_of(op) in ("memref.load", "memref.store"):
        step = variation.step(op.operands[-1])
        return _OWN_COPY if step is None else 0 if step == 1 else _ROW
    if not isinstance(op, tile.AccessOp):
        return sum(elements(result) for result in op.results if is_tile(result)) / _LANES
    shape, step = shape_of(op.tile), variation.step(op.offset)
    size, rows = unpacked_bytes(op.tile) / _BYTES_A_CYCLE, math.prod(shape[:-1])
    if step is None:
        return size + rows * (_OWN_COPY if merge.is_inner else _ROW) + _OWN_COPY
    if constant_of(op.strides[-1]) == 1 and step == shape[-1] and (merge.is_inner or rows == 1):
        return size
    return size + rows * _ROW + merge.is_inner * (rows > 1) * _ROW


def _bytes_needed(kernel: ir.OpView, ops: list[ir.OpView], variation: Variation) -> tuple[int, int]:
    """An estimate of the bytes of UB that a group needs, and that each of its programs adds."""
    generated, order = generated_tiles(kernel), {op: k for k, op in enumerate(ops)}
    moved = {False: 0, True: 0}
    changes: dict[bool, list[tuple[int, int]]] = {False: [], True: []}
    for op in ops:
        if isinstance(op, tile.AccessOp):
            moved[variation.touches(op)] += (
                3 * unpacked_bytes(op.tile) // 2
            )  # some need two buffers
        elif name_of(op) in ("memref.load", "memref.store"):
            moved[True] += 64 * variation.touches(op)
        for value in op.results:
            if is_tile(value) and value not in generated and _has_own_buffer(value):
                size = elements(value) * max(4, unpacked_bytes(value) // elements(value))
                end = max((order.get(user, len(ops)) for user in users(value)), default=order[op])
                changes[variation.varies(value)] += [(order[op], size), (end, -size)]

    def peak(is_own: bool) -> int:
        live, most = 0, 0
        for _, change in sorted(changes[is_own]):
            most = max(most, live := live + change)
        return moved[is_own] + most

    return peak(False), max(peak(True), 1)


def _has_own_buffer(value: ir.Value) -> bool:
    """Those of loads and stores are counted apart, and instructions broadcast their operands."""
    is_view = isinstance(producer(value), tile.AccessOp | tile.ReshapeOp | tile.BroadcastOp)
    return not (
        is_view or is_splat(value) or any(isinstance(op, tile.StoreOp) for op in users(value))
    )
