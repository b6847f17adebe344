"""Turns each consumer of a large tile into a loop that computes the tile's chunks on demand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tilenpu._analysis.axes import SLICES, Dimension, Role, dimensions, generated_tiles, is_control
from tilenpu._analysis.control_flow import Use
from tilenpu._analysis.hazards import Hazards, accesses_in, cut_axes
from tilenpu._driver import remark
from tilenpu._ir import before, name_of, users, walk
from tilenpu._ir.shapes import unpacked_bytes
from tilenpu._passes.cube.capabilities import is_cube_dot
from tilenpu._passes.fit.chunks import describe, describe_cut
from tilenpu._passes.fit.narrowing import Part, recipe
from tilenpu._passes.fit.spaces import Space
from tilenpu._passes.fit.spilling import is_spill, spill
from tilenpu._passes.fit.sweep import Sweep
from tilenpu._passes.fit.tile_limits import Excess, Limits, chunk_size, is_lazy
from tilenpu._passes.fit.whole_tiles import through_workspace
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir

_LONGEST_RECOMPUTATION = 16
"""Ops in a row. Without a bound, a chain with a consumer at each link would grow quadratically."""


def stream_consumers(kernel: ir.OpView, limits: Limits, hazards: Hazards) -> bool:
    """Cuts one axis of each op that needs a large tile and cannot wait. True if there was any.

    No loop or branch may carry a large tile.
    """
    streamer = _Streamer(limits, hazards, generated_tiles(kernel))
    consumers = [op for op in walk(kernel) if _is_consumer(op, limits)]
    for op in consumers:
        streamer.stream(op)
    for op in streamer.replaced:
        erase(op)
    return bool(consumers)


def _is_consumer(op: ir.OpView, limits: Limits) -> bool:
    if is_control(op) or name_of(op) == "arith.constant":
        return False
    if is_lazy(op):
        return isinstance(op, tile.SplitOp) and limits.exceeds(op.source) > limits.exceeds(op.lhs)
    uses = (Use(op, position) for position in range(len(op.operands)))
    return any(map(limits.exceeds_as_operand, uses)) or any(
        map(limits.exceeds_as_result, op.results)
    )


@dataclass
class _Streamer:
    limits: Limits
    hazards: Hazards
    generated: set[ir.Value]
    replaced: list[ir.OpView] = field(default_factory=list)
    """Erased at the end, so that no new value takes the identity of one in the analyses."""

    def stream(self, op: ir.OpView) -> None:
        sweep = self._plan(op)
        while sweep and self._remove_obstacle(sweep):
            sweep = self._plan(op)
        if sweep:
            _explain(sweep)
            with before(op):
                self._replace(op, sweep.build(self.limits))
        elif any(any(self.limits.excesses(each)) for each in dimensions(op)):
            self._spill_around(op)

    def _replace(self, op: ir.OpView, values: Mapping[ir.Value, ir.Value]) -> None:
        for old, new in values.items():
            old.replace_all_uses_with(new)
        self.replaced.append(op)

    def _spill_around(self, op: ir.OpView) -> None:
        with before(op):
            value = through_workspace(op, self.limits)
        if value is None:
            raise UnsupportedError.at(op, f"the tiles of '{name_of(op)}' cannot be split to fit")
        self._replace(op, {op.result: value})

    def _plan(self, op: ir.OpView) -> Sweep | None:
        """The outermost cut that is efficient and needs no spill, as far as there is one."""
        fallback = None
        for shortest in (None, 1):
            for dimension in _cuttable(op, self.limits):
                sweep = self._sweep(dimension, shortest)
                if sweep and not sweep.blocker:
                    return sweep
                fallback = fallback or sweep
            if fallback:
                break
        return fallback

    def _sweep(self, dimension: Dimension, shortest: int | None) -> Sweep | None:
        excesses = list(self.limits.excesses(dimension))
        if not excesses:
            return None
        for_cube = is_cube_dot(dimension.op)

        def recompute(value: ir.Value) -> bool:
            return value in self.generated or self.limits.is_recomputed(value, for_cube)

        steps = recipe(dimension.input_axes, recompute)
        sweep = Sweep(dimension, steps, excesses[0], size=1)
        if sweep.blocker:
            return sweep
        if not for_cube:
            large = [step.part.axis for step in steps if self.limits.exceeds(step.part.axis.value)]
            excesses += [Excess(axis, Space.UB, self.limits.ub, dimension.op) for axis in large]
        size = chunk_size(excesses, sweep.total, shortest)
        return replace(sweep, size=size) if size < sweep.total else None

    def _remove_obstacle(self, sweep: Sweep) -> bool:
        """Spills one tile that cannot, or should not, be computed where the consumer is."""
        if blocker := sweep.blocker:
            if isinstance(blocker, tile.ReshapeOp):
                self._spill_around(blocker)
            else:
                spill(blocker.result, "its pairs are taken apart")
        elif load := self._stale_load(sweep):
            spill(load.result, "the memory that it came from may change")
        elif value := self._costly_shared_tile(sweep):
            spill(value, "computing it again would take longer")
        else:
            return False
        return True

    def _stale_load(self, sweep: Sweep) -> tile.LoadOp | None:
        consumer = sweep.dimension.op
        writes = accesses_in([consumer])
        for step in sweep.steps:
            if step.dimension and isinstance(load := step.dimension.op, tile.LoadOp):
                [read] = accesses_in([load])
                axes = {} if step.part.mirrored else cut_axes([step.dimension, sweep.dimension])
                if self.hazards.is_overwritten(load, consumer) or any(
                    self.hazards.parts_conflict(read, write, axes) for write in writes
                ):
                    return load
        return None

    def _costly_shared_tile(self, sweep: Sweep) -> ir.Value | None:
        own = {sweep.dimension.op, *self.replaced, *sweep.producers}
        depths: dict[Part, int] = {}
        for step in sweep.steps:
            value = step.part.axis.value
            depth = 1 + max(map(depths.__getitem__, step.needs), default=0)
            depths[step.part] = 0 if value in self.generated else depth
            if depths[step.part] > _LONGEST_RECOMPUTATION and not own.issuperset(users(value)):
                return value
        return None


def _cuttable(op: ir.OpView, limits: Limits) -> list[Dimension]:
    """The op's dimensions, in the order to try them."""
    found = dimensions(op)
    if isinstance(op, tile.PrintOp):
        return [replace(each, role=Role.PARALLEL) for each in found]
    found = [each for each in found if each.role is not Role.WHOLE]
    if name_of(op) in SLICES and limits.exceeds(op.result):
        return []  # it is spilled in any case, and then needs no loop of its own
    if any(map(limits.exceeds_as_result, op.results)):
        return sorted(found, key=lambda each: each.role is Role.REDUCED)  # or a loop carries it
    if isinstance(op, tile.DotOp):
        return sorted(found, key=lambda each: each.role is not Role.REDUCED)
    return found


def _explain(sweep: Sweep) -> None:
    axis, space, _, op = sweep.excess
    if is_spill(op):
        return
    loads = [op.result for op in sweep.producers if isinstance(op, tile.LoadOp)]
    cost = f"this pass reads {sum(map(unpacked_bytes, loads))} bytes of global memory"
    if not loads:
        cost = "it is computed without reading global memory"
    if isinstance(op, tile.PrintOp):
        cost = "the indices that are printed start again in each"
    remark(
        op,
        f"{describe(axis.value)} does not fit {space.value}: streamed along axis {axis.number} "
        f"in {describe_cut(axis, sweep.total, sweep.size)}; {cost}",
    )
