"""Finds how much of a product is stored, since the rest need not be computed or padded."""

from __future__ import annotations

from typing import TypeAlias

from tilenpu._analysis.control_flow import FOR_BOUNDS
from tilenpu._ir import ancestors, before, block_of, clone, name_of, producer, users, walk
from tilenpu._ir.arith import Index, is_number, known, maximum, minimum
from tilenpu._passes.buffer_instructions import ON_SCALARS
from tilenpu._passes.cube import capabilities as cube
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Extents: TypeAlias = dict[int, Index]
"""For some axes of a matrix, how many of its first elements matter."""
_DEEPEST = 8


class StoredParts:
    """For one kernel, as it was when this was made."""

    def __init__(self, kernel: ir.OpView) -> None:
        self._bounds: dict[ir.Value, dict[int, ir.Value]] = {}
        for op in reversed([op for op in walk(kernel) if tile.CUBE in op.attributes]):
            if isinstance(op, tile.DotOp):
                start, stored = _start_of(op), _stored_bounds(op.result)
                self._bounds[op.result] = {k: n for k, n in stored.items() if _is_known(n, start)}
            elif isinstance(op, tile.LoadOp | tile.TransposeOp) and ON_SCALARS not in op.attributes:
                first, *others = [self._read_by(use) for use in op.result.uses] or [{}]
                agreed = (k for k in first if all(k in o and o[k] == first[k] for o in others))
                self._bounds[op.result] = {axis: first[axis] for axis in agreed}

    def _read_by(self, use: ir.OpOperand) -> dict[int, ir.Value]:
        op = use.owner.opview
        bounds = self._bounds.get(op.results[0], {}) if len(op.results) == 1 else {}
        if isinstance(op, tile.TransposeOp):
            return {op.permutation[axis]: bound for axis, bound in bounds.items()}
        return {axis: bound for axis, bound in bounds.items() if axis == use.operand_number}

    def of_operand(self, load: tile.LoadOp, at: ir.OpView) -> Extents:
        """Builds them ahead of `at`."""
        return _built(self._bounds.get(load.result, {}), shape_of(load.result), at)

    @staticmethod
    def of_accumulator(total: ir.Value, at: ir.OpView) -> Extents:
        return _built(_stored_bounds(total), shape_of(total), at)


def _stored_bounds(total: ir.Value) -> dict[int, ir.Value]:
    """The bounds of the only store that a sum reaches."""
    while (following := _next_sum(total)) is not None:
        total = following
    epilogue = cube.epilogue_of(total)
    match users(epilogue[-1].result if epilogue else total):
        case [tile.StoreOp() as store] if len(store.upper) == 2:
            return dict(enumerate(store.upper))
    return {}


def _start_of(op: ir.OpView) -> ir.OpView:
    """The dot or the loop that first adds to a dot's accumulator."""
    total = op.acc
    while name_of(earlier := producer(total) or total.owner.owner) in ("scf.for", "tile.dot"):
        op = earlier
        if isinstance(op, tile.DotOp):
            total = op.acc
        else:
            position = total.result_number if producer(total) else total.arg_number - 1
            total = op.operands[FOR_BOUNDS + position]
    return op


def _next_sum(total: ir.Value) -> ir.Value | None:
    use = cube.only_use(total)
    if use is not None and name_of(use.owner) == "scf.yield":
        return use.owner.parent.results[use.operand_number]
    return cube.accumulates_into(use)


def _built(bounds: dict[int, ir.Value], shape: list[int], at: ir.OpView) -> Extents:
    found: Extents = {}
    with before(at):
        for axis, bound in bounds.items():
            if _is_known(bound, at):
                extent = maximum(minimum(known(_ahead_of(at, bound, {})), shape[axis]), 0)
                if not is_number(extent, shape[axis]):
                    found[axis] = extent
    return found


def _precedes(value: ir.Value, at: ir.OpView) -> bool:
    op, block = producer(value), block_of(value)
    peer = next((each for each in ancestors(at)[:-1] if each.operation.block == block), None)
    return peer is not None and (op is None or op.is_before_in_block(peer))


def _is_known(value: ir.Value, at: ir.OpView, depth: int = _DEEPEST) -> bool:
    """Whether it comes earlier, or only takes arithmetic on what does."""
    if _precedes(value, at):
        return True
    is_arithmetic = depth > 0 and name_of(producer(value)).startswith("arith.")
    return is_arithmetic and all(_is_known(each, at, depth - 1) for each in value.owner.operands)


def _ahead_of(at: ir.OpView, value: ir.Value, built: dict[ir.Value, ir.Value]) -> ir.Value:
    if value not in built and not _precedes(value, at):
        for operand in value.owner.operands:
            _ahead_of(at, operand, built)
        clone(value.owner, built)
    return built.get(value, value)
