"""The pass that works through the scores of merged steps a few rows at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from tilenpu._analysis.axes import Axis, AxisClass, Role, axis_classes, generated_tiles
from tilenpu._analysis.control_flow import dependent_on, inputs_of
from tilenpu._driver import Pass, run_pipeline
from tilenpu._ir import before, clone, constant, kernels, ops_after, producer, users, walk
from tilenpu._ir.room import MERGED_STEPS
from tilenpu._passes.fit.narrowing import Window, counterpart, insert_window, narrow_together
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

SCORES = "tile.scores"
"""Marks a load of the scores of several steps, which are along its first axis."""

_CHUNK_ELEMENTS = 2048
"""Of one step. An instruction on fewer would spend most of its time starting."""
_FEWEST_ROWS = 8
"""A value for each of these fills a block."""


def chunks_of(rows: int, columns: int) -> int:
    """Into how many chunks the scores that a vector core has of one step are cut."""
    return 2 if rows * columns > _CHUNK_ELEMENTS and rows % (2 * _FEWEST_ROWS) == 0 else 1


@dataclass(frozen=True)
class ChunkScores(Pass, name="tile-chunk-scores"):
    """Cuts the vector work on the scores of merged steps by rows, so that UB holds more steps.

    Expects: `tile` kernels after `tile-merge-steps` and `tile-share-vector-work`.
    Guarantees: the ops from a load marked `tile.scores` up to the cube's next work are repeated for
    each chunk of rows, and a chunk is loaded before the one ahead of it is worked on.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if MERGED_STEPS not in kernel.attributes:
                continue
            loads = [op for op in walk(kernel) if SCORES in op.attributes]
            # All are grouped first, since a cut erases the loads of its block.
            groups = itertools.groupby(loads, lambda op: op.operation.block)
            for first in [next(together) for _, together in groups]:
                _cut(kernel, first)
            run_pipeline(kernel, ["cse"])


def _has_cube_work(op: ir.OpView) -> bool:
    return any(tile.CUBE in each.attributes for each in (op, *walk(op)))


def _cut(kernel: ir.OpView, first: tile.LoadOp) -> None:
    if (count := chunks_of(*shape_of(first.result)[1:])) == 1:
        return
    stage = [first, *itertools.takewhile(lambda op: not _has_cube_work(op), ops_after(first))]
    loads = [op for op in stage if SCORES in op.attributes]
    reached = dependent_on(stage, [op.result for op in loads])
    work = [op for op in stage if not reached.isdisjoint(inputs_of(op))]
    ops, generated = _with_nested(loads + work), generated_tiles(kernel)
    classes = axis_classes(ops, lambda each: generated.isdisjoint(a.value for a in each.outputs))
    rows = next(each for each in classes if Axis(first.result, 1) in each.axes)
    axes = {axis.value: axis.number for axis in rows.axes}
    exported = [v for op in loads + work for v in op.results if not set(users(v)).issubset(ops)]
    needed = [*exported, *(op.value for op in ops if isinstance(op, tile.StoreOp))]
    if not _can_cut(rows, count) or not all(value in axes for value in needed):
        return
    with before(work[-1]):
        chunks = _repeat(loads, work, count)
        wholes = [constant(0, value.type) for value in exported]
        for number, copies in enumerate(chunks):
            window = Window(number, 1, count)
            found = [counterpart(each, copies[each.op]) for each in rows.dimensions]
            narrow_together(found, window, generated_tiles(kernel).__contains__)
            for k, value in enumerate(exported):
                part = copies[producer(value)].results[ir.OpResult(value).result_number]
                wholes[k] = insert_window(part, Axis(wholes[k], axes[value]), window)
    for value, whole in zip(exported, wholes, strict=True):
        value.replace_all_uses_with(whole)
    for op in reversed(loads + work):
        erase(op)


def _with_nested(ops: Iterable[ir.OpView]) -> list[ir.OpView]:
    return [each for op in ops for each in (op, *walk(op))]


def _can_cut(rows: AxisClass, count: int) -> bool:
    is_parallel = all(each.role is Role.PARALLEL for each in rows.dimensions)
    return is_parallel and rows.size % count == 0 and not rows.self_crossing()


def _repeat(
    loads: list[ir.OpView], work: list[ir.OpView], count: int
) -> list[dict[ir.OpView, ir.OpView]]:
    """For each chunk, its copy of each op."""
    mappings: list[dict[ir.Value, ir.Value]] = [{} for _ in range(count)]
    copies = [[clone(op, mappings[0]) for op in loads]]
    for number, mapping in enumerate(mappings):
        copies += [[clone(op, ahead) for op in loads] for ahead in mappings[number + 1 :][:1]]
        copies[number] += [clone(op, mapping) for op in work]
    originals = _with_nested(loads + work)
    return [dict(zip(originals, _with_nested(each), strict=True)) for each in copies]
