"""Sorts and histograms, which work in place in shared memory."""

from __future__ import annotations

import math

from tilenpu._analysis.integers import index_below
from tilenpu._analysis.rearrangement import coordinates, flatten
from tilenpu._builders.elements import atomic_element
from tilenpu._ir import constant, element_type
from tilenpu._ir.arith import Expr, index_expr, sub, to_index
from tilenpu._ir.control import loop, when
from tilenpu._passes.to_simt.elements import Elements
from tilenpu._passes.to_simt.phases import Phase
from tilenpu._passes.to_simt.threads import Threads, all_of
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def sort(elements: Elements, phase: Phase, op: tile.SortOp) -> None:
    """A bitonic network whose comparators all point one way, so that it sorts any length."""
    threads, buffer = elements.threads, elements.buffers[op.result]
    levels = (shape_of(op.source)[op.axis] - 1).bit_length()
    with elements.stage(phase):
        with threads.each(phase.count) as at:
            threads.write(buffer, at, *elements.visit(phase, at, [op.source]))
        if levels:
            with loop(0, levels) as level, loop(0, (index_expr(level) + 1).value) as step:
                dpx.SyncThreadsOp()
                distance = index_expr(1) << index_expr(sub(level, step))
                flips = index_expr(step).equals(0).select(distance * 2 - 1, distance)
                _compare_pairs(threads, op, buffer, distance, flips)


def _compare_pairs(
    threads: Threads, op: tile.SortOp, buffer: ir.Value, distance: Expr, flips: Expr
) -> None:
    """Orders each index that lacks the bit `distance` with the one that differs in `flips`."""
    shape, pairs = shape_of(op.source), shape_of(op.source)
    length = shape[op.axis]
    pairs[op.axis] = 1 << (length - 1).bit_length() - 1
    with threads.each(math.prod(pairs)) as pair:
        indices = coordinates(pair, pairs)
        number = index_expr(indices[op.axis].build())
        low = number * 2 - (number & (distance - 1))
        high, positions = low ^ flips, []
        for index in (high, low) if op.descending else (low, high):
            indices[op.axis] = index_below(index.value, length)
            positions.append(flatten(indices, shape))
        with when((high < length).value):
            a, b = (Expr(threads.read(buffer, at, element_type(op.source))) for at in positions)
            with when((a.compare("ugt", b) if op.unsigned and not a.is_float else a > b).value):
                threads.write(buffer, positions[0], b.value)
                threads.write(buffer, positions[1], a.value)


def histogram(elements: Elements, phase: Phase, op: tile.HistogramOp) -> None:
    threads, counts, [bins] = elements.threads, elements.buffers[op.result], shape_of(op.result)
    with threads.stage(), threads.each(bins) as at:
        threads.write(counts, at, constant(0, "i32"))
    with elements.stage(phase), threads.each(phase.count) as at:
        value, *mask = elements.visit(phase, at, op.operands)
        bin = index_expr(to_index(value))
        with when(all_of([bin.compare("ult", bins).value, *mask])):
            threads.touch(counts, index_below(bin.value, bins), writes=True)
            atomic_element(tile.AtomicKind.ADD, counts, bin.value, constant(1, "i32"), None)
