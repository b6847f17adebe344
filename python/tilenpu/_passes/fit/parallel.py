"""Runs all the ops that share an axis a chunk at a time, so that no tile is computed twice."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

from tilenpu._analysis.access_index import suspect_pairs
from tilenpu._analysis.axes import (
    AxisClass,
    Role,
    axis_classes,
    generated_tiles,
    is_control,
)
from tilenpu._analysis.control_flow import uses_of
from tilenpu._analysis.hazards import Hazards, accesses_in, cut_axes
from tilenpu._driver import remark
from tilenpu._ir import after, before, blocks_of, clone, users, walk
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
from tilenpu._passes.fit.narrowing import Step, Window, counterpart, narrow_together, recipe
from tilenpu._passes.fit.spaces import Space
from tilenpu._passes.fit.spilling import is_spill
from tilenpu._passes.fit.tile_limits import Excess, Limits, chunk_size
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
        self.generated = generated
        self.ops = list(block.operations)
        self.positions = {op: k for k, op in enumerate(self.ops)}
        self.top = {each: op for op in self.ops for each in (op, *walk(op))}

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
    """A candidate: the ops with `axis_class` would move into a loop over its chunks."""

    scope: _Scope
    axis_class: AxisClass
    limits: Limits

    @cached_property
    def members(self) -> list[ir.OpView]:
        return self.scope.members(self.axis_class)

    @cached_property
    def ops(self) -> list[ir.OpView]:
        return [each for op in self.members for each in (op, *walk(op))]

    @cached_property
    def cut(self) -> set[ir.OpView]:
        return {each.op for each in self.axis_class.dimensions}

    @cached_property
    def scans(self) -> list[tile.ScanOp]:
        return [each.op for each in self.axis_class.dimensions if each.role is Role.SCANNED]

    @cached_property
    def has_dots(self) -> bool:
        return any(map(is_cube_dot, self.ops))

    @cached_property
    def excesses(self) -> list[Excess]:
        """Small chunks would starve the cube, so near dots only carried vector tiles count."""
        return [
            excess
            for each in self.axis_class.dimensions
            for excess in self.limits.excesses(each)
            if excess.space is Space.L0C
            or (excess.space is Space.UB and (is_control(each.op) or not self.has_dots))
        ]

    @cached_property
    def size(self) -> int:
        return chunk_size(self.excesses, self.axis_class.size)

    @cached_property
    def imports(self) -> list[Step]:
        """How each chunk gets its parts of the tiles that the members do not define."""
        defined = {axis for each in self.axis_class.dimensions for axis in each.outputs}
        return recipe(
            [axis for axis in self.axis_class.axes if axis not in defined], self.recomputes
        )

    def recomputes(self, value: ir.Value) -> bool:
        return value in self.scope.generated or self.limits.is_recomputed(value, self.has_dots)

    @property
    def preference(self) -> tuple[bool, int]:
        """Outer axes come first, which keeps rows long."""
        from_end = max(each.axis.value.type.rank - each.axis.number for each in self.excesses)
        return bool(self.scans), -from_end


def _split_block(scope: _Scope, limits: Limits, hazards: Hazards) -> bool:
    splits = (_Split(scope, each, limits) for each in scope.classes())
    candidates = [each for each in splits if _is_useful(each) and _is_self_contained(each)]
    moved: set[ir.OpView] = set()
    for split in sorted(candidates, key=lambda each: each.preference):
        if moved.isdisjoint(split.members) and _keeps_memory_order(split, hazards):
            _explain(split)
            _build_loop(split)
            moved.update(split.members)
    for op in sorted(moved, key=scope.positions.__getitem__, reverse=True):
        erase(op)
    return bool(moved)


def _is_useful(split: _Split) -> bool:
    axis_class = split.axis_class
    return (
        all(each.role in (Role.PARALLEL, Role.SCANNED) for each in axis_class.dimensions)
        and split.size < axis_class.size
        and not axis_class.self_crossing()
    )


def _is_self_contained(split: _Split) -> bool:
    """Whether chunks need no large tile from outside, and leave nothing behind but stores."""
    scope = split.scope
    return (
        scope.ops[-1] != split.members[-1]
        and all(_is_importable(step, split) for step in split.imports)
        and not any(isinstance(op, tile.PrintOp) for op in split.ops)
        and all(each.op in split.cut for each in accesses_in(split.members) if each.writes)
        and all(scope.top[scan] == scan for scan in split.scans)
        and len({scan.reverse for scan in split.scans}) < 2
    )


def _is_importable(step: Step, split: _Split) -> bool:
    axis = step.part.axis
    if step.dimension is None:
        return axis.size % split.axis_class.size == 0 and not split.limits.exceeds(axis.value)
    return axis.size % split.axis_class.size == 0 and step.dimension.role is not Role.WHOLE


def _keeps_memory_order(split: _Split, hazards: Hazards) -> bool:
    axes = cut_axes(split.axis_class.dimensions)
    inside = accesses_in(split.members)
    loops = [op for op in split.ops if op.regions]
    members = set(split.members)
    repeated = [a for a in inside if a.op not in members and not isinstance(a.op, tile.AtomicOp)]
    pairs = chain(zip(repeated, repeated, strict=True), suspect_pairs(inside, hazards, axes.get))
    if any(hazards.parts_conflict(a, b, axes, loops) for a, b in pairs):
        return False
    for load in _reloads(split):
        [read] = accesses_in([load])
        if hazards.may_change(read) and (
            hazards.is_overwritten(load, split.members[-1])
            or any(hazards.conflict(read, access, loops) for access in inside)
        ):
            return False
    # Each member sinks to the place of the last, past the ops between.
    positions, top = split.scope.positions, split.scope.top
    span = split.scope.ops[positions[split.members[0]] : positions[split.members[-1]] + 1]
    return not any(
        top[a.op] in members and top[b.op] not in members and hazards.conflict(a, b)
        for a, b in suspect_pairs(accesses_in(span), hazards, lambda op: top[op] in members)
    )


def _explain(split: _Split) -> None:
    if all(isinstance(op, tile.AccessOp) for op in split.cut) and any(map(is_spill, split.cut)):
        return
    axis, space, _, op = min(split.excesses, key=lambda each: is_control(each.op))
    cost = "nothing is computed twice"
    if any(isinstance(op, tile.LoadOp) for op in set(split.ops) - split.cut):
        cost = "loads that lack the axis are repeated for each"
    elif _reloads(split):
        cost = "tiles from further out are loaded again"
    remark(
        op,
        f"{describe(axis.value)} does not fit {space.value}: split along axis {axis.number} "
        f"into {describe_cut(axis, split.axis_class.size, split.size)}; {cost}",
    )


def _reloads(split: _Split) -> list[tile.LoadOp]:
    ops = [step.dimension.op for step in split.imports if step.dimension]
    return [op for op in ops if isinstance(op, tile.LoadOp)]


def _build_loop(split: _Split) -> None:
    with before(split.members[-1]):
        initial = [value for scan in split.scans for value in initial_totals(scan)]
        for_each_chunk(split.axis_class.size, split.size, partial(_build_chunk, split), initial)


def _build_chunk(split: _Split, window: Window, totals: Tiles) -> Tiles:
    mapping: dict[ir.Value, ir.Value] = {}
    own = window.mirrored() if split.scans and split.scans[0].reverse else window
    clones = [clone(op, mapping) for op in split.members]
    copies = dict(zip(split.ops, (each for op in clones for each in (op, *walk(op))), strict=True))
    generated = {
        new
        for op, copy in copies.items()
        for old, new in zip(op.results, copy.results, strict=True)
        if old in split.scope.generated
    }
    found = [counterpart(each, copies[each.op]) for each in split.axis_class.dimensions]
    narrow_together(found, own, lambda value: value in generated or split.recomputes(value))
    remaining, updated = iter(totals), []
    for scan in map(copies.__getitem__, split.scans):
        with after(scan):
            updated += _continue_scan(scan, [next(remaining) for _ in scan.outputs], window)
    return updated


def _continue_scan(scan: tile.ScanOp, totals: Tiles, window: Window) -> Tiles:
    uses = [uses_of(output) for output in scan.outputs]
    results = continued(scan, totals, window)
    for result, own in zip(results, uses, strict=True):
        for op, position in own:
            op.operands[position] = result
    return scan_totals(scan, results)
