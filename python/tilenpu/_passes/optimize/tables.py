"""Gathers from a small table, such as a code book or a mean for each of three colours."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass

from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._builders.addresses import axes_of
from tilenpu._builders.views import indices_along
from tilenpu._driver import AliasAware, remark
from tilenpu._driver.remarks import retract
from tilenpu._hivm.entry import placed_cores
from tilenpu._ir import (
    before,
    broadcast,
    clone,
    constant_of,
    element_type,
    find,
    kernels,
    name_of,
    only_element,
    producer,
    replace,
    reshape,
    shaped,
    splat,
)
from tilenpu._ir.arith import Expr, Index, index_expr, index_value
from tilenpu._ir.control import branch
from tilenpu._ir.reductions import reduce_along
from tilenpu._ir.shapes import elements
from tilenpu._passes.buffer_instructions import FALLBACK
from tilenpu._passes.optimize.flat_indices import BY_ELEMENTS
from tilenpu._passes.to_hivm.movement import SHUFFLED
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LEAST_ELEMENTS = 128
_WINDOW = 2048
_EXACT = 1 << 24
"""The vector unit finds the extremes of floats only, which hold integers up to here."""


@dataclass(frozen=True)
class GatherOnChip(AliasAware, name="tile-gather-on-chip"):
    """Copies the stretch that a gather reads from, if it is short, and picks from that in UB.

    Expects: `tile` kernels whose tiles have their final sizes. It leaves those with dots alone.
    Guarantees: the stretch runs from the least offset that is read to the greatest, in an array
    that the kernel never writes, so reading it is neither out of bounds nor a race. A test at run
    time keeps the old load for offsets that lie further apart.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            loads = list(filter(_is_gather, find(kernel, tile.LoadOp)))
            if loads and placed_cores(kernel) is hivm.FuncCoreType.AIV:
                hazards = Hazards(kernel)
                for op in [op for op in loads if not hazards.may_be_written(*accesses_in([op]))]:
                    retract(op, BY_ELEMENTS)
                    unless = f"unless a tile's addresses all lie within {_WINDOW} elements"
                    remark(op, f"this load moves {BY_ELEMENTS}, {unless}")
                    with before(op):
                        replace(op, _through_window(op))


def _offsets(op: tile.LoadOp) -> Expr:
    """In 32 bits, if they were widened from so few."""
    maker, name = producer(op.indirect), name_of(producer(op.indirect))
    if maker is not None and name in ("arith.extsi", "arith.extui"):
        source = Expr(maker.operands[0])
        if source.width < 32 or name == "arith.extsi":
            return source.cast(name.removeprefix("arith."), "i32")
    return Expr(op.indirect)


def _is_gather(op: ir.OpView) -> bool:
    if not isinstance(op, tile.LoadOp) or op.indirect is None or FALLBACK in op.attributes:
        return False
    shape = shape_of(op.result)
    return (
        elements(op.result) >= _LEAST_ELEMENTS
        and str(element_type(op.result)) in SHUFFLED
        and shape_of(op.indirect) == shape
        and all(
            size == 1 or constant_of(step) == 0
            for size, step in zip(shape, op.strides, strict=True)
        )
    )


def _is_read(op: tile.LoadOp) -> Expr | None:
    """Which elements the bounds and the mask let through. None stands for all."""
    shape = shape_of(op.result)
    tests = [] if op.mask is None else [Expr(broadcast(op.mask, shape))]
    for k, axis in enumerate(axes_of(op)):
        line = [size if each == k else 1 for each, size in enumerate(shape)]

        def filled(bound: Index, line: list[int] = line) -> Expr:
            return Expr(splat(index_expr(bound).cast("index_cast", "i32").value, line))

        if not axis.is_whole:
            index = Expr(indices_along(line, k))
            inside = (index >= filled(axis.lower)) & (index < filled(axis.upper))
            tests.append(Expr(broadcast(inside.value, shape)))
    return functools.reduce(operator.and_, tests) if tests else None


def _through_window(op: tile.LoadOp) -> list[ir.Value]:
    shape, count, is_read = shape_of(op.result), elements(op.result), _is_read(op)
    offsets = _offsets(op)
    floats = offsets.cast("sitofp", "f32")

    def extreme(combiner: str, neutral: float) -> Expr:
        values = floats if is_read is None else is_read.select(floats, neutral)
        return Expr(only_element(reduce_along(reshape(values.value, [count]), 0, combiner)))

    least, most = extreme("arith.minimumf", math.inf), extreme("arith.maximumf", -math.inf)
    is_near = (least > -_EXACT) & (most < _EXACT) & (least <= most) & (most - least < _WINDOW)

    def from_window() -> list[ir.Value]:
        first, last = (each.cast("fptosi", "i32") for each in (least, most))
        start, length = (each.cast("index_cast", "index") for each in (first, last - first + 1))
        window = tile.LoadOp(
            base=op.base,
            offset=(Expr(op.offset) + start).value,
            strides=[index_value(1)],
            upper=[length.value],
            result=shaped([_WINDOW], element_type(op.result)),
        )
        picks = offsets.cast("trunci", "i32") - Expr(splat(first.value, shape))
        picks = picks if is_read is None else is_read.select(picks, 0)
        picked = tile.GatherOp(window.result, reshape(picks.value, [count]), axis=0).result
        value = Expr(reshape(picked, shape))
        if is_read is not None and op.other is not None:
            value = is_read.select(value, Expr(splat(op.other, shape)))
        return [value.value]

    return branch(is_near.value, [op.result.type], from_window, lambda: list(clone(op, {}).results))
