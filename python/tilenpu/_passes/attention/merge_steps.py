"""The pass that merges the steps of attention's loop."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilenpu._analysis.integers import symbolic
from tilenpu._driver import Pass, option, remark, run_pipeline
from tilenpu._ir import (
    before,
    blocks_of,
    constant,
    erase_dead_ops,
    kernels,
    name_of,
    producer,
    replace,
    rewrite,
    walk,
)
from tilenpu._ir.arith import Expr
from tilenpu._ir.room import MERGED_STEPS
from tilenpu._ir.shapes import unpacked_bytes
from tilenpu._passes.attention.groups import Groups
from tilenpu._passes.attention.recurrence import (
    MAXIMA,
    NoRecurrenceError,
    recurrence_of,
)
from tilenpu._passes.attention.roles import Roles
from tilenpu._passes.attention.row_chunks import chunks_of
from tilenpu._passes.cube import capabilities as cube
from tilenpu._passes.cube.place_dots import normalize_dots
from tilenpu._targets import target_of
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_MOST_STEPS = 16
_MOST_COLUMNS = 512
"""Of a group. More save little, and leave a short loop with no groups to overlap."""
_TEMPORARIES = 3
"""About how many tiles like a chunk of one step's scores are live at once."""


@dataclass(frozen=True)
class MergeSteps(Pass, name="tile-merge-steps"):
    """Takes several steps of a loop like attention's between two exchanges of the cores.

    Expects: `tile` kernels whose dots are not yet placed.
    Guarantees: a loop that multiplies, works on each score, and sums up products of the results,
    runs over groups of steps. The cube makes a group's scores, the vector cores work on them, and
    the cube adds up the products. An online softmax is rescaled once a group, which changes only
    its rounding. Nothing changes for a chip whose cores exchange tiles without global memory.
    """

    optional = True

    most: int = option(0, "the most steps in a group; 0 is as many as UB has room for")

    def run(self, module: ir.Operation) -> None:
        if self.most == 1 or target_of(module).has_direct_paths:
            return
        for kernel in kernels(module):
            if loops := [op for op in walk(kernel) if _has_several_dots(op)]:
                count = max(map(self._merge, loops))
                erase_dead_ops(kernel)
                if count > 1:
                    i64 = ir.IntegerType.get_signless(64)
                    kernel.attributes[MERGED_STEPS] = ir.IntegerAttr.get(i64, count)
                    run_pipeline(kernel, ["canonicalize,cse"])

    def _merge(self, loop: ir.OpView) -> int:
        rewrite(loop, normalize_dots)
        erase_dead_ops(loop)
        _separate_additions(loop)
        try:
            roles = Roles(recurrence_of(loop))
        except NoRecurrenceError as refusal:
            if any(getattr(op, "combiner", None) in MAXIMA for op in walk(loop)):
                remark(refusal.op, f"the steps of this softmax are not merged: {refusal.reason}")
            return 1
        steps = min(_fitting_steps(roles), self.most or _MOST_STEPS)
        if steps > 1:
            remark(loop, f"up to {steps} steps of this loop are taken at once")
            with before(loop):
                replace(loop, Groups(roles, steps).build())
        return steps


def _has_several_dots(op: ir.OpView) -> bool:
    is_plain = name_of(op) == "scf.for" and "unsignedCmp" not in op.attributes
    return is_plain and sum(map(cube.is_cube_dot, blocks_of(op)[0].operations)) > 1


def _separate_additions(loop: ir.OpView) -> None:
    for dot in list(filter(cube.is_cube_dot, blocks_of(loop)[0].operations)):
        if not (cube.is_zero(dot.acc) or cube.is_cube_dot(producer(dot.acc))):
            with before(dot):
                product = dot.rebuild(acc=constant(0, dot.acc.type)).result
                replace(dot, (Expr(dot.acc) + Expr(product)).value)


def _fitting_steps(roles: Roles) -> int:
    loop, scores = roles.found.loop, roles.scores[0]
    target, (rows, columns) = target_of(loop), shape_of(scores)
    parts, maximum = target.vector_cores_per_cube, roles.found.maximum
    is_by_rows = maximum is None or maximum.reduction.axis == 1
    share = parts * (chunks_of(max(rows // parts, 1), columns) if is_by_rows else 1)
    # A rescaled sum is in UB, and so is what a group adds to it.
    sums = (each.term.result for each in roles.products if not roles.stays_on_cube(each))
    spare = target.ub_size - 2 * sum(map(unpacked_bytes, sums)) // parts
    spare -= _TEMPORARIES * unpacked_bytes(scores) // share
    lower, upper, step = (symbolic(each, wraps=False) for each in loop.operands[:3])
    span = (upper - lower).number
    return min(
        spare * share // sum(map(unpacked_bytes, [*roles.scores, *roles.scores, *roles.weighted])),
        _MOST_COLUMNS // (columns if is_by_rows else rows),
        math.ceil(span / step.number) if span is not None and step.number else _MOST_STEPS,
    )
