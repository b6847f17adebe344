"""Groups the ops that run as SIMT code into regions, each of which becomes one function."""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import chain

from tilenpu._analysis.access_index import AccessIndex
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._ir import blocks_of, is_elementwise, is_splat, is_tile, name_of, producer, walk
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_MOST_RECOMPUTED_OPS = 12
_SLOW = ("div", "rem", "math.")


def moves_elements(op: ir.OpView | None) -> bool:
    """Whether each element of the op's results is an element of its first operand."""
    if isinstance(op, tile.RearrangeOp):
        return not isinstance(op, tile.GatherOp)
    return name_of(op) in ("tensor.extract_slice", "tensor.extract")


def is_uniform(op: ir.OpView) -> bool:
    """Whether the op makes a scalar, which every thread can compute for itself."""
    computes = is_elementwise(op) or name_of(op) == "tensor.extract"
    return computes and not is_tile(op.results[0])


def captured_by(op: ir.OpView) -> list[ir.Value]:
    """The values from outside that the op's regions use."""
    ops = list(walk(op))
    own = {value for each in (op, *ops) for block in blocks_of(each) for value in block.arguments}
    own.update(result for each in ops for result in each.results)
    return [value for each in ops for value in each.operands if value not in own]


class Accesses:
    """Ops that access global memory, some of which must be over before another op starts."""

    def __init__(self, hazards: Hazards) -> None:
        self.ops: list[ir.OpView] = []
        self._hazards = hazards
        self._index = AccessIndex(hazards)
        self._stores: list[ir.OpView] = []
        self._releases: list[ir.OpView] = []

    def add(self, op: ir.OpView) -> None:
        self.ops.append(op)
        for access in accesses_in([op]):
            self._index.add(access)
        if isinstance(op, tile.StoreOp):
            self._stores.append(op)
        elif _is_release(op):
            self._releases.append(op)

    def that_precede(self, later: ir.OpView) -> Iterator[ir.OpView]:
        """Those that an op which is later than them all must wait for."""
        return chain(self._stores if _is_release(later) else (), self._conflicting(later))

    def that_follow(self, earlier: ir.OpView) -> Iterator[ir.OpView]:
        """Those that must wait for an op which is earlier than them all."""
        releases = self._releases if isinstance(earlier, tile.StoreOp) else ()
        return chain(releases, self._conflicting(earlier))

    def _conflicting(self, op: ir.OpView) -> Iterator[ir.OpView]:
        for access in accesses_in([op]) if self.ops else ():
            suspects = self._index.suspects(access)
            yield from (other.op for other in suspects if self._hazards.conflict(access, other))


def _is_release(op: ir.OpView) -> bool:
    return isinstance(op, tile.AtomicOp) and not op.relaxed


class Formulas:
    """Knows the tiles that a few quick ops compute from an index, and that need no storing."""

    def __init__(self) -> None:
        self._costs: dict[ir.Value, int] = {}

    def __contains__(self, value: ir.Value) -> bool:
        return is_tile(value) and self._cost(value, 0) <= _MOST_RECOMPUTED_OPS

    def _cost(self, value: ir.Value, depth: int) -> int:
        if value not in self._costs:
            op, name = producer(value), name_of(producer(value))
            is_quick = is_elementwise(op) and not any(word in name for word in _SLOW)
            if not is_tile(value) or is_splat(value) or name in ("tile.arange", "tensor.empty"):
                cost = 0
            elif (
                op is not None and depth < _MOST_RECOMPUTED_OPS and (is_quick or moves_elements(op))
            ):
                cost = is_quick + sum(self._cost(each, depth + 1) for each in op.operands)
            else:
                cost = _MOST_RECOMPUTED_OPS + 1
            self._costs[value] = min(cost, _MOST_RECOMPUTED_OPS + 1)
        return self._costs[value]


def find_regions(
    parent: ir.OpView, chosen: Container[ir.OpView], hazards: Hazards
) -> Iterator[list[ir.OpView]]:
    """Runs of chosen ops, in the order of the text, that can all wait for the last of the run.

    A run takes in the scalar arithmetic on its results, so that a reduction does not end it.
    """
    for block in blocks_of(parent):
        region: list[ir.OpView] = []
        made: set[ir.Value] = set()
        writes = Accesses(hazards)
        for op in block.operations:
            depends = any(operand in made for operand in op.operands)
            if op in chosen or (depends and is_uniform(op)):
                region.append(op)
                made.update(op.results)
                if isinstance(op, tile.StoreOp | tile.AtomicOp):
                    writes.add(op)
                continue
            if region and (depends or not _can_overtake(op, writes)):
                yield region
                region, made, writes = [], set(), Accesses(hazards)
            yield from find_regions(op, chosen, hazards)


def _can_overtake(op: ir.OpView, writes: Accesses) -> bool:
    if isinstance(op, tile.LoadOp) or name_of(op) == "memref.load":
        return not any(writes.that_precede(op))
    if isinstance(op, tile.TileOp):
        return not len(op.regions) and (op.pure or isinstance(op, tile.WorkspaceOp))
    return name_of(op).startswith(("arith.", "math.", "tensor."))
