"""Gives each vector sub-block of a mixed kernel its part of the vector work."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass

from tilenpu._analysis.access_index import suspect_pairs
from tilenpu._analysis.axes import AxisClass, Dimension, Role, axis_classes, generated_tiles
from tilenpu._analysis.control_flow import Use
from tilenpu._analysis.hazards import Hazards, accesses_in, cut_axes
from tilenpu._analysis.layout import fills_blocks
from tilenpu._driver import AliasAware, remark, run_pipeline
from tilenpu._ir import ancestors, blocks_of, element_type, kernels, name_of, producer, walk
from tilenpu._ir.arith import to_index
from tilenpu._passes.fit.narrowing import Window, narrow_together
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class ShareVectorWork(AliasAware, name="tile-share-vector-work"):
    """Halves the vector tiles of a mixed kernel, so that both sub-blocks work.

    Expects: kernels whose dots are placed, so that tiles cross between cores only in memory.
    Guarantees: in a kernel marked `tile.shared_vector_work`, each sub-block stores its own part of
    every vector tile and reads nothing that the other writes. Any other mixed kernel is unchanged,
    and has a remark with the reason.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if tile.MIXED not in kernel.attributes:
                continue
            try:
                _share(kernel, Hazards(kernel))
            except _CannotShareError as refusal:
                remark(refusal.op, f"one vector sub-block does all the work: {refusal}")


class _CannotShareError(Exception):
    def __init__(self, op: ir.OpView, reason: str) -> None:
        super().__init__(reason)
        self.op = op


def _share(kernel: ir.OpView, hazards: Hazards) -> None:
    parts = target_of(kernel).vector_cores_per_cube
    generated = generated_tiles(kernel)
    ops = [op for op in walk(kernel) if tile.CUBE not in op.attributes]
    _require_no_single_effects(ops)
    classes = axis_classes(
        ops, lambda each: not any(axis.value in generated for axis in each.outputs)
    )
    chosen = _choose_classes(ops, classes, parts)
    found = [each for axis_class in chosen for each in axis_class.dimensions]
    _require_separate_memory(hazards, ops, cut_axes(found))
    with ir.InsertionPoint.at_block_begin(blocks_of(kernel)[0]), kernel.location:
        window = Window(to_index(tile.SubBlockIdOp().result), 1, parts)
    narrow_together(found, window, generated.__contains__)
    kernel.attributes[tile.SHARED_VECTOR_WORK] = ir.UnitAttr.get()
    run_pipeline(kernel, ["cse"])


def _require_no_single_effects(ops: list[ir.OpView]) -> None:
    for op in ops:
        if name_of(op) in ("memref.store", "tile.atomic", "tile.notify", "tile.print"):
            effect = "scalar store" if name_of(op) == "memref.store" else name_of(op)[5:]
            raise _CannotShareError(op, f"this {effect} must happen once")


def _choose_classes(ops: list[ir.OpView], classes: list[AxisClass], parts: int) -> list[AxisClass]:
    """For each store, the class of its outermost axis that can be cut, and into whole blocks."""
    of_store: defaultdict[ir.OpView, dict[int, AxisClass]] = defaultdict(dict)
    for each in classes:
        for access, axis in cut_axes(each.dimensions).items():
            of_store[access][axis] = each
    chosen: dict[AxisClass, None] = {}
    cut: set[Use | ir.Value] = set()
    for store in (op for op in ops if isinstance(op, tile.StoreOp)):
        candidates = [each for _, each in sorted(of_store[store].items())]
        if any(each in chosen for each in candidates):
            continue
        refusals = []
        for candidate in sorted(candidates, key=lambda each: _splits_blocks(each, parts)):
            refusal = _obstacle(candidate, cut, parts)
            if refusal is None:
                chosen[candidate] = None
                cut.update(*(each.ends for each in candidate.dimensions))
                break
            refusals.append(refusal)
        else:
            raise refusals[0] if refusals else _CannotShareError(store, "this stores one element")
    return list(chosen)


def _splits_blocks(candidate: AxisClass, parts: int) -> bool:
    """Whether it would leave a load, such as one of packed weights, with rows that are ragged."""
    loaded = (axis for axis in candidate.axes if isinstance(producer(axis.value), tile.LoadOp))
    return any(
        0 < axis.number == len(shape_of(axis.value)) - 1
        and not fills_blocks(axis.size // parts, element_type(axis.value))
        for axis in loaded
    )


def _obstacle(
    candidate: AxisClass, cut: set[Use | ir.Value], parts: int
) -> _CannotShareError | None:
    for each in candidate.dimensions:
        if each.role is not Role.PARALLEL:
            return _CannotShareError(each.op, f"the axis to share {each.role.value} here")
        if isinstance(each.op, tile.StoreOp) and _scatters_along(each):
            return _CannotShareError(each.op, "both could scatter to one address here")
    if crossing := candidate.self_crossing(cut):
        return _CannotShareError(crossing.op, "this tile would be cut along two axes")
    if candidate.size % parts:
        reason = f"an axis of {candidate.size} does not divide by {parts}"
        return _CannotShareError(candidate.dimensions[-1].op, reason)
    return None


def _scatters_along(dimension: Dimension) -> bool:
    indirect = dimension.op.operand_indices("indirect")
    return any(use.position in indirect for use, _ in dimension.inputs)


def _require_separate_memory(
    hazards: Hazards, ops: list[ir.OpView], axes: dict[ir.OpView, int]
) -> None:
    accesses = [each for each in accesses_in(op for op in ops if not op.regions) if each.base]
    # Only a barrier orders different lanes of one store, from one iteration to the next.
    has_barrier = any(isinstance(op, tile.BarrierOp | tile.RankSyncOp) for op in ops)
    repeated = [(each, each) for each in accesses if has_barrier]
    for a, b in itertools.chain(repeated, suspect_pairs(accesses, hazards, axes.get)):
        if hazards.parts_conflict(a, b, axes, ancestors(a.op)):
            raise _CannotShareError(b.op, "this may access memory that the other one would write")
