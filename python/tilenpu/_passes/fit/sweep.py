"""One op as a loop over the chunks of one of its dimensions."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilenpu._analysis.axes import Axis, Dimension, Role
from tilenpu._ir import constant, is_used
from tilenpu._ir.arith import Expr
from tilenpu._passes.cube.capabilities import is_cube_dot
from tilenpu._passes.fit.chunks import (
    Tiles,
    continued,
    for_each_chunk,
    initial_totals,
    scan_totals,
)
from tilenpu._passes.fit.narrowing import (
    Part,
    Step,
    Window,
    compute_parts,
    insert_window,
    narrowed_copy,
)
from tilenpu._passes.fit.spilling import Spill
from tilenpu._passes.fit.tile_limits import Excess, Limits
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class Sweep:
    """The op of `dimension` runs on `size` of `total` parts at a time, which `steps` compute."""

    dimension: Dimension
    steps: list[Step]
    excess: Excess
    size: int

    @property
    def total(self) -> int:
        axes = [*self.dimension.axes, *(step.part.axis for step in self.steps)]
        return math.gcd(*(axis.size for axis in axes))

    @property
    def producers(self) -> list[ir.OpView]:
        return [step.dimension.op for step in self.steps if step.dimension]

    @property
    def blocker(self) -> ir.OpView | None:
        """A reshape or join that cannot give these chunks."""
        for each in (step.dimension for step in reversed(self.steps) if step.dimension):
            is_regrouped = len({axis.size for axis in each.axes}) > 1
            if each.role is Role.WHOLE or (is_regrouped and self.total == 1):
                return each.op
        return None

    def build(self, limits: Limits) -> dict[ir.Value, ir.Value]:
        """Builds the loop, and returns what replaces each result that is used."""
        op = self.dimension.op
        if self.dimension.role is Role.REDUCED:
            return dict(zip(op.results, self._reduce(), strict=True))
        outputs = [axis for axis in self.dimension.outputs if is_used(axis.value)]
        is_dot = is_cube_dot(op)
        rooms = [
            Spill(axis.value, "it is computed in chunks and used later")
            for axis in outputs
            if is_dot or limits.exceeds(axis.value)
        ]
        totals = initial_totals(op) if self.dimension.role is Role.SCANNED else []
        wholes = [] if rooms else [constant(0, axis.value.type) for axis in outputs]

        def run_chunk(window: Window, carried: Tiles) -> Tiles:
            own = window.mirrored() if totals and op.reverse else window
            copy = self._copy(own)
            results, after = list(copy.results), []
            if totals:
                results = continued(copy, carried[len(wholes) :], window)
                after = scan_totals(copy, results)
            parts = [results[ir.OpResult(axis.value).result_number] for axis in outputs]
            if not rooms:
                triples = zip(parts, carried, outputs, strict=False)
                return [insert_window(p, Axis(w, a.number), own) for p, w, a in triples] + after
            for room, part, axis in zip(rooms, parts, outputs, strict=True):
                room.store(part, room.offset_of(axis, own))
            return after

        carried = for_each_chunk(self.total, self.size, run_chunk, wholes + totals)
        values = [room.load() for room in rooms] or carried
        return {axis.value: value for axis, value in zip(outputs, values, strict=False)}

    def _copy(self, window: Window) -> ir.OpView:
        parts = compute_parts(self.steps, window)
        inputs = [parts[Part(axis)] for axis in self.dimension.input_axes]
        return narrowed_copy(self.dimension, window, inputs)

    def _reduce(self) -> Tiles:
        op = self.dimension.op

        def run_chunk(window: Window, totals: Tiles) -> Tiles:
            copy = self._copy(window)
            if isinstance(copy, tile.DotOp):
                [copy.acc] = totals
                return [copy.result]
            if isinstance(copy, tile.HistogramOp):
                return [(Expr(totals[0]) + Expr(copy.result)).value]
            return continued(copy, totals, window)

        zeros = [constant(0, result.type) for result in op.results]
        initial = [op.acc] if isinstance(op, tile.DotOp) else zeros
        return for_each_chunk(self.total, self.size, run_chunk, initial)
