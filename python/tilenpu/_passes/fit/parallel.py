"""Runs all the ops that share an axis a chunk at a time, so that no tile is computed twice."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

from tilenpu._analysis.axes import (
    AxisClass,
    Dimension,
    Role,
    axis_classes,
    dimensions,
    generated_tiles,
)
from tilenpu._analysis.control_flow import terminator
from tilenpu._driver import remark
from tilenpu._ir import before, blocks_of, clone, name_of, users, walk
from tilenpu._passes.cube.capabilities import is_cube_dot
from tilenpu._passes.fit.chunks import (
    Tiles,
    continued,
    describe,
    describe_cut,
    for_each_chunk,
    initial_totals,
    scan_totals,
)
from tilenpu._passes.fit.hazards import Hazards, accesses_in, cut_axes
from tilenpu._passes.fit.limits import Excess, Limits, chunk_size
from tilenpu._passes.fit.narrowing import Window, narrow_together
from tilenpu._passes.fit.spaces import Space, uses_of
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir


def split_parallel_axes(kernel: ir.OpView, limits: Limits, hazards: Hazards) -> bool:
    """Cuts one axis of each group of ops that allows it, outer blocks first. True if any was."""
    generated = generated_tiles(kernel)

    def split_in(block: ir.Block) -> bool:
        if _split_block(_Scope(block, generated), limits, hazards):
            return True
        nested = [each for op in block.operations for each in blocks_of(op)]
        return any([split_in(each) for each in nested])  # noqa: C419 (visits every block)

    return split_in(blocks_of(kernel)[0])


class _Scope:
    """A block, with the op of the block that each nested op is in."""

    def __init__(self, block: ir.Block, generated: set[ir.Value]) -> None:
        self.block = block
        self.generated = generated
        self.positions = {op: k for k, op in enumerate(block.operations)}
        self.top = {each: op for op in self.positions for each in (op, *walk(op))}

    def classes(self) -> list[AxisClass]:
        return axis_classes(
            self.top, lambda each: not any(axis.value in self.generated for axis in each.outputs)
        )

    def members(self, axis_class: AxisClass) -> list[ir.OpView]:
        """The block's ops that have the axis, and those that depend on them."""
        found = {self.top[each.op] for each in axis_class.dimensions}
        pending = list(found)
        while pending:
            fresh = {self.top[user] for v in pending.pop().results for user in users(v)} - found
            found |= fresh
            pending += fresh
        return sorted(found, key=self.positions.__getitem__)


@dataclass
class _Split:
    """A candidate: `members` would move into a loop over the chunks of `axis_class`."""

    scope: _Scope
    axis_class: AxisClass
    members: list[ir.OpView]
    excesses: list[Excess]
    size: int

    @cached_property
    def ops(self) -> list[ir.OpView]:
        return [each for op in self.members for each in (op, *walk(op))]

    @cached_property
    def scans(self) -> list[tile.ScanOp]:
        return [each.op for each in self.axis_class.dimensions if each.role is Role.SCANNED]

    @property
    def preference(self) -> tuple[bool, int]:
        """Outer axes come first, which keeps rows long."""
        from_end = max(each.axis.value.type.rank - each.axis.number for each in self.excesses)
        return bool(self.scans), -from_end


def _split_block(scope: _Scope, limits: Limits, hazards: Hazards) -> bool:
    candidates = [_candidate(scope, each, limits) for each in scope.classes()]
    moved: set[ir.OpView] = set()
    for split in sorted(filter(None, candidates), key=lambda each: each.preference):
        if moved.isdisjoint(split.members) and _keeps_memory_order(split, hazards):
            _build_loop(split)
            moved.update(split.members)
    for op in sorted(moved, key=scope.positions.__getitem__, reverse=True):
        erase(op)
    return bool(moved)


def _candidate(scope: _Scope, axis_class: AxisClass, limits: Limits) -> _Split | None:
    found = axis_class.dimensions
    if any(each.role not in (Role.PARALLEL, Role.SCANNED) for each in found):
        return None
    excesses = {each: list(limits.excesses(each)) for each in found}
    if not any(excesses.values()) or axis_class.self_crossing():
        return None
    members = scope.members(axis_class)
    has_dots = any(is_cube_dot(each) for op in members for each in (op, *walk(op)))
    # Small chunks would starve the cube. Vector tiles are cut later, unless a loop carries them.
    deciding = [
        excess
        for each in found
        for excess in excesses[each]
        if excess.space is Space.L0C
        or (excess.space is Space.UB and (not has_dots or _is_control(each.op)))
    ]
    size = chunk_size(deciding, axis_class.size)
    split = _Split(scope, axis_class, members, deciding, size)
    return split if size < axis_class.size and _is_self_contained(split, limits) else None


def _is_control(op: ir.OpView) -> bool:
    return name_of(op).startswith("scf.")


def _is_self_contained(split: _Split, limits: Limits) -> bool:
    """Whether chunks need no large tile from outside, and leave nothing behind but stores."""
    scope, found = split.scope, split.axis_class.dimensions
    defined = {axis for each in found for axis in each.outputs}
    outside = {axis.value for axis in split.axis_class.axes if axis not in defined}
    cut = {each.op for each in found}
    return (
        terminator(scope.block) not in split.members
        and not any(map(limits.exceeds, outside - scope.generated))
        and not any(isinstance(op, tile.PrintOp) for op in split.ops)
        and all(each.op in cut for each in accesses_in(split.members) if each.writes)
        and all(scope.top[scan] == scan for scan in split.scans)
        and len({scan.reverse for scan in split.scans}) < 2
    )


def _keeps_memory_order(split: _Split, hazards: Hazards) -> bool:
    axes = cut_axes(split.axis_class.dimensions)
    inside = accesses_in(split.members)
    loops = [op for op in split.ops if op.regions]
    for a, b in itertools.combinations_with_replacement(inside, 2):
        is_single = a is b and (a.op in split.members or isinstance(a.op, tile.AtomicOp))
        if not is_single and hazards.parts_conflict(a, b, axes, loops):
            return False
    # Each member sinks to the place of the last, past the ops between.
    positions, top = split.scope.positions, split.scope.top
    span = list(positions)[positions[split.members[0]] : positions[split.members[-1]]]
    passed = accesses_in(op for op in span if op not in split.members)
    return not any(
        positions[top[a.op]] < positions[top[b.op]] and hazards.conflict(a, b)
        for a in inside
        for b in passed
    )


def _build_loop(split: _Split) -> None:
    total = split.axis_class.size
    excess = min(split.excesses, key=lambda each: _is_control(each.op))
    cost = "nothing is computed twice"
    if any(isinstance(op, tile.LoadOp) for op in set(split.ops) - _cut_ops(split)):
        cost = "loads that lack the axis are repeated for each"
    remark(
        excess.op,
        f"{describe(excess.axis.value)} does not fit {excess.space.value}: split along axis "
        f"{excess.axis.number} into {describe_cut(excess.axis, total, split.size)}; {cost}",
    )
    with before(split.members[-1]):
        initial = [value for scan in split.scans for value in initial_totals(scan)]
        for_each_chunk(total, split.size, lambda at, old: _build_chunk(split, at, old), initial)


def _cut_ops(split: _Split) -> set[ir.OpView]:
    return {each.op for each in split.axis_class.dimensions}


def _build_chunk(split: _Split, window: Window, totals: Tiles) -> Tiles:
    mapping: dict[ir.Value, ir.Value] = {}
    own = window.mirrored() if split.scans and split.scans[0].reverse else window
    clones = [clone(op, mapping) for op in split.members]
    copies = dict(zip(split.ops, (each for op in clones for each in (op, *walk(op))), strict=True))
    generated = split.scope.generated | {
        new
        for op, copy in copies.items()
        for old, new in zip(op.results, copy.results, strict=True)
        if old in split.scope.generated
    }
    found = [_counterpart(each, copies[each.op]) for each in split.axis_class.dimensions]
    narrow_together(found, own, generated.__contains__)
    remaining, updated = iter(totals), []
    for scan in map(copies.__getitem__, split.scans):
        with ir.InsertionPoint.after(scan), scan.location:
            updated += _continue_scan(scan, [next(remaining) for _ in scan.outputs], window)
    return updated


def _counterpart(dimension: Dimension, copy: ir.OpView) -> Dimension:
    ends = [(each.inputs, each.outputs) for each in dimensions(dimension.op)]
    return dimensions(copy)[ends.index((dimension.inputs, dimension.outputs))]


def _continue_scan(scan: tile.ScanOp, totals: Tiles, window: Window) -> Tiles:
    uses = [uses_of(output) for output in scan.outputs]
    results = continued(scan, totals, window)
    for result, own in zip(results, uses, strict=True):
        for op, position in own:
            op.operands[position] = result
    return scan_totals(scan, results)
