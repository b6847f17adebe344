"""Finds limits under which a kernel fits. Only the memory planner knows the exact need."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tilenpu._analysis.control_flow import Use
from tilenpu._driver.remarks import collect_remarks, remark, report
from tilenpu._ir import OF_PROGRAM, blocks_of, is_tile, move_contents, walk
from tilenpu._ir.room import HOISTED, MERGED_ELEMENTS, MERGED_PRODUCTS, MERGED_STEPS, SCALAR_STEPS
from tilenpu._ir.shapes import elements, power_of_two_below
from tilenpu._passes.cube.capabilities import TooWideError
from tilenpu._passes.fit.spaces import Space, space_of_use
from tilenpu._passes.fit.tile_limits import Limits
from tilenpu._passes.pipelining.skew import SKEWED
from tilenpu._support.budget import OutOfMemoryError
from tilenpu._support.diagnostics import note
from tilenpu._targets import target_of
from tilenpu_dialects.mlir import ir

_SMALLEST = Limits(ub=32, l0c=256)
"""Buffers are padded to blocks and fractals, so smaller tiles would save nothing."""
_SMALLEST_BATCH = 4
"""But each matrix of a batch takes a fractal of its own, however few elements it has."""
_FEW_STEPS = 2
"""Fewer in a group would cost more than an overlap across programs gains."""
_ACCUMULATOR_BYTES = 4
_RECORDS = {MERGED_ELEMENTS, MERGED_PRODUCTS, MERGED_STEPS, HOISTED, SCALAR_STEPS}
_MOST_SCALAR_STEPS = 128
"""Of a loop in a group of merged programs. A longer one costs more than merging saves."""


def lower_until_it_fits(
    module: ir.Operation,
    lower: Callable[[ir.Operation, Limits], None],
    may_split: bool,
    limits: Limits,
) -> None:
    """Lowers copies of a `tile` module, first as written, and keeps the first that fits."""
    while True:
        attempt = ir.Module.create(module.location).operation  # a bare clone raises on `.parent`
        move_contents(module.clone(ip=False).operation, attempt)
        try:
            with collect_remarks() as remarks:
                lower(attempt, limits)
        except OutOfMemoryError as overflow:
            steps = _merged_steps(attempt) if overflow.space == Space.UB.value else 0
            if steps <= _FEW_STEPS and limits.across_programs and _spans_programs(attempt):
                limits = replace(limits, across_programs=False, steps=0)
                continue
            if steps:
                limits = replace(limits, steps=steps * 2 // 3)
                continue
            is_skewed = any(SKEWED in op.attributes for op in walk(attempt))
            if is_skewed and overflow.space != Space.L0C.value:
                limits = replace(limits, pipelined=False)
                continue
            if thriftier := _with_less_spent(limits, attempt, overflow):
                limits = thriftier
                continue
            if not may_split:
                overflow.notes += (note(None, _advice(module, overflow)),)
                raise
            limits = _tighter(limits, module, overflow)
        except TooWideError:
            largest = limits.l0c or _largest_tile(module, Space.L0C)
            if not may_split or largest <= _SMALLEST.l0c:
                raise
            limits = replace(limits, l0c=power_of_two_below(largest - 1))
        else:
            if not (fewer := _with_shorter_scalar_loops(limits, attempt)):
                break
            limits = fewer
    for each in remarks:
        report(each)
    for function in blocks_of(attempt)[0]:
        for name in _RECORDS.intersection(function.attributes):
            del function.attributes[name]
    move_contents(attempt, module)


def _spans_programs(attempt: ir.Operation) -> bool:
    return any(OF_PROGRAM in op.attributes for op in walk(attempt))


def _merged_steps(attempt: ir.Operation) -> int:
    counts = (function.attributes.get(MERGED_STEPS) for function in blocks_of(attempt)[0])
    return max((count.value for count in counts if count is not None), default=0)


def _with_less_spent(
    limits: Limits, attempt: ir.Operation, overflow: OutOfMemoryError
) -> Limits | None:
    """Limits under which optional passes use less memory, if that may be enough."""
    for function in blocks_of(attempt)[0]:
        if MERGED_PRODUCTS in function.attributes and Space(overflow.space) is not Space.UB:
            return replace(limits, products=False)
        if (merged := function.attributes.get(MERGED_ELEMENTS)) is not None:
            return replace(limits, merged=merged.value // 2)
        if HOISTED in function.attributes and overflow.needed <= 2 * overflow.available:
            return replace(limits, hoisted=False)
    return None


def _with_shorter_scalar_loops(limits: Limits, attempt: ir.Operation) -> Limits | None:
    """Only lowering tells which ops the vector unit lacks, and for which shapes."""
    for function in blocks_of(attempt)[0]:
        steps = function.attributes.get(SCALAR_STEPS)
        if steps is not None and steps.value > _MOST_SCALAR_STEPS:
            remark(function, "fewer programs are merged, or none, as they would run a scalar loop")
            merged = function.attributes[MERGED_ELEMENTS].value
            return replace(limits, merged=max(merged * _MOST_SCALAR_STEPS // steps.value, 1))
    return None


def _largest_tile(module: ir.Operation, space: Space) -> int:
    uses = (Use(op, position) for op in walk(module) for position in range(len(op.operands)))
    placed = (use.value for use in uses if is_tile(use.value) and space_of_use(use) is space)
    return max(map(elements, placed), default=1)


def _scaled(size: int, overflow: OutOfMemoryError) -> int:
    """The size that fits, if the need is proportional to it."""
    return power_of_two_below(size * overflow.available // overflow.needed)


def _advice(module: ir.Operation, overflow: OutOfMemoryError) -> str:
    largest = _largest_tile(module, Space(overflow.space))
    return (
        f"the largest tile has {largest} elements, and {_scaled(largest, overflow)} would fit; "
        "or let the compiler split tiles, with split_tiles=True"
    )


def _tighter(limits: Limits, module: ir.Operation, overflow: OutOfMemoryError) -> Limits:
    """Raises the overflow if the limit of its space can shrink no more."""
    target, space = target_of(module), Space(overflow.space)
    # A larger accumulator never fits, so there is no need to wait for it to overflow.
    tighter = replace(limits, l0c=limits.l0c or target.l0c_size // _ACCUMULATOR_BYTES)
    tighter = replace(tighter, merged=1)  # which would undo the splitting
    if space is Space.UB and limits.ub != _SMALLEST.ub:
        # Half of what fits leaves room for double buffers.
        size = _scaled(limits.ub or _largest_tile(module, space), overflow) // 2
        return replace(tighter, ub=max(size, _SMALLEST.ub))
    if space is Space.L1 and limits.l1 != _SMALLEST_BATCH:
        # Two operands, each with two buffers.
        return replace(tighter, l1=limits.l1 // 2 or target.l1_size // 4)
    if space is Space.L0C and limits.l0c != _SMALLEST_BATCH:
        return replace(tighter, l0c=limits.l0c // 2 or tighter.l0c)
    raise overflow
