"""Longer ways to compute on the vector unit what would otherwise be a scalar loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tilenpu._analysis.elements import range_of_elements
from tilenpu._analysis.layout import block_elements, fills_blocks
from tilenpu._analysis.symbolic import Range
from tilenpu._builders.memrefs import sliced
from tilenpu._builders.views import empty, indices_along, part_of, transposed
from tilenpu._driver import Pass
from tilenpu._ir import (
    Rule,
    broadcast,
    clone,
    element_type,
    is_splat,
    is_tile,
    kernels,
    name_of,
    producer,
    reshape,
    rewrite,
    shaped,
    users,
)
from tilenpu._ir.arith import IDENTITIES, Expr, Index, predicate_of
from tilenpu._ir.control import carrying_loop
from tilenpu._ir.shapes import around_axis, elements, power_of_two_below
from tilenpu._passes.buffer_instructions import INTEGERS, LONGEST_INTERLEAVE, NUMBERS, ON_SCALARS
from tilenpu._passes.optimize.halves import (
    join_outer_axis,
    moved_axis,
    split_outer_axis,
    swap_halves,
)
from tilenpu._passes.optimize.powers import power
from tilenpu._passes.optimize.quantisation import clamped_to_bytes
from tilenpu._passes.optimize.quotients import by_reciprocal, tanh_plus_one
from tilenpu._targets import target_of
from tilenpu_dialects import mlir, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LEAST_ELEMENTS = 128
"""The scalar unit does fewer about as soon as the vector unit starts a dozen instructions."""
_LEAST_COMPARED = 4096
_EXACT_IN_HALVES = Range(-2047, 2047)
_SCANS = ("arith.addf", "arith.addi", "arith.mulf", "arith.muli")


@dataclass(frozen=True)
class UseVectorForms(Pass, name="tile-use-vector-forms"):
    """Rewrites powers, softmaxes, GELUs, and a 910B's casts, shifts, tests, shuffles and scans.

    Expects: `tile` kernels that fit the chip, and are not yet legalised.
    Guarantees: integers are exact. A scan of floats may round in another order, a softmax rounds
    once more, and a power or `1 + tanh(x)` is
    within a relative error of 2e-6.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            rules = _ON_ANY_CHIP if target_of(kernel).registers else _ON_ANY_CHIP | _IN_BUFFERS
            rewrite(kernel, partial(_apply, rules))


def _apply(rules: dict[str, Rule], op: ir.OpView) -> ir.Value | Sequence[ir.Value] | None:
    rule = rules.get(name_of(op))
    return rule(op) if rule and _is_large(op) and ON_SCALARS not in op.attributes else None


def _is_large(op: ir.OpView) -> bool:
    return any(is_tile(result) and elements(result) >= _LEAST_ELEMENTS for result in op.results)


def _shift(op: ir.OpView) -> ir.Value | None:
    """One shift by a constant for each bit of the amount."""
    x, amount = map(Expr, op.operands)
    if x.element not in INTEGERS or is_splat(amount.value):
        return None
    for bit in range(x.width.bit_length() - 1):
        x = (amount & 1 << bit).equals(0).select(x, x.apply(name_of(op), 1 << bit))
    return x.value


def _compare(op: ir.OpView) -> ir.Value | None:
    """A row against a column, as halves, of which an instruction takes twice as many.

    Rounding keeps the order, so it is enough that one side is small.
    """
    a, b = map(Expr, op.operands)
    relation, shape = predicate_of(op).removeprefix("s"), shape_of(op.result)
    if a.element != "i32" or relation[0] == "u" or elements(op.result) < _LEAST_COMPARED:
        return None
    sides = [producer(operand) for operand in op.operands]
    sources = [side.source for side in sides if isinstance(side, tile.BroadcastOp)]
    if len(sources) < 2 or not fills_blocks(shape[-1], ir.F16Type.get()):
        return None
    if not any(range_of_elements(source).within(_EXACT_IN_HALVES) for source in sources):
        return None
    halves = (Expr(source).cast("sitofp", "f32").cast("truncf", "f16") for source in sources)
    a, b = (Expr(broadcast(half.value, shape)) for half in halves)
    return a.compare("une" if relation == "ne" else f"o{relation}", b).value


def _join(op: tile.JoinOp) -> ir.Value | None:
    if all(moved_axis(user) is not None for user in users(op.result)):
        return None
    count, element = elements(op.lhs), element_type(op.lhs)
    if count <= LONGEST_INTERLEAVE or element.width not in (16, 32):
        return None
    size = math.gcd(count, LONGEST_INTERLEAVE)
    if size < _LEAST_ELEMENTS:
        return None
    halves = [reshape(half, [count]) for half in op.operands]

    def join_part(start: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        parts = (_slice(half, start, size) for half in halves)
        pairs = reshape(tile.JoinOp(*parts).result, [2 * size])
        at = (Expr(start) * 2).value
        return [
            mlir.tensor.insert_slice(pairs, carried[0], [at], [], [], [_DYNAMIC], [2 * size], [1])
        ]

    [joined] = carrying_loop(0, count, [empty([2 * count], element)], join_part, size)
    return reshape(joined, shape_of(op.result))


def _flip(op: tile.FlipOp) -> ir.Value | None:
    """A gather, since the library's own routine moves one element at a time."""
    element, count = element_type(op.result), elements(op.result)
    shape, axis = around_axis(shape_of(op.result), op.axis)
    has_short_rows = len(shape) > 1 and not fills_blocks(shape[-1], ir.F32Type.get())
    if str(element) not in (*NUMBERS, "bf16") or has_short_rows:
        return None
    pitch = math.prod(shape[axis + 1 :])
    line = (shape[axis] - 1 - Expr(indices_along([shape[axis]], 0)) * 2) * pitch
    moves = reshape(line.value, [size if k == axis else 1 for k, size in enumerate(shape)])
    places = Expr(reshape(indices_along([count], 0), shape)) + Expr(broadcast(moves, shape))
    source, indices = (reshape(each, [count]) for each in (op.source, places.value))
    return reshape(tile.GatherOp(source, indices, axis=0).result, shape_of(op.result))


def _slice(row: ir.Value, start: Index, size: int) -> ir.Value:
    return sliced(
        "tensor.extract_slice", row, shaped([size], element_type(row)), [start], [size], [1]
    )


def _scan_like(op: tile.ScanOp, value: ir.Value, axis: int) -> ir.Value:
    copy = clone(op, {op.inputs[0]: value})
    copy.attributes["axis"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), axis)
    copy.results[0].set_type(value.type)
    return copy.results[0]


def _scan(op: tile.ScanOp) -> ir.Value | None:
    """The unit scans down columns, so each row is cut into pieces, and each piece made a column."""
    source, element = op.inputs[0], element_type(op.inputs[0])
    shape, combiner = shape_of(source), op.combiner
    if combiner not in _SCANS or str(element) not in NUMBERS or math.prod(shape[op.axis + 1 :]) > 1:
        return None
    length = shape[op.axis]
    rows, block = elements(source) // length, block_elements(element)
    # With too few rows to fill a block, more pieces than that balance the two scans.
    wanted = 1 if rows % block == 0 else max(block, power_of_two_below(math.isqrt(rows * length)))
    pieces = wanted // math.gcd(wanted, rows)
    if (
        length % pieces
        or not fills_blocks(length // pieces, element)
        or (op.reverse and pieces > 1)
    ):
        return None
    height, width = length // pieces, rows * pieces
    scanned = _scan_like(op, transposed(reshape(source, [width, height])), axis=0)
    if pieces > 1:
        totals = reshape(part_of(scanned, [height - 1, 0], [1, width]), [rows, pieces])
        so_far = reshape(_scan_like(op, totals, axis=1), [width])
        piece = Expr(indices_along([width], 0))
        earlier = Expr(tile.GatherOp(so_far, (piece - 1).maximum(0).value, axis=0).result)
        start = (piece & pieces - 1).differs(0).select(earlier, _identity(combiner, element))
        starts = broadcast(reshape(start.value, [1, width]), [height, width])
        scanned = Expr(starts).apply(combiner, Expr(scanned)).value
    return reshape(transposed(scanned), shape)


def _identity(combiner: str, element: ir.Type) -> float:
    return -0.0 if combiner == "arith.addf" else IDENTITIES[combiner](element.width)


_DYNAMIC = ir.ShapedType.get_dynamic_size()
_ON_ANY_CHIP: dict[str, Rule] = {
    "math.powf": power,
    "arith.divf": by_reciprocal,
    "arith.addf": tanh_plus_one,
}
_IN_BUFFERS: dict[str, Rule] = {
    **dict.fromkeys(("arith.shli", "arith.shrsi", "arith.shrui"), _shift),
    "arith.cmpi": _compare,
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), clamped_to_bytes),
    "tile.flip": lambda op: swap_halves(op) or _flip(op),
    "tile.split": split_outer_axis,
    "tile.transpose": join_outer_axis,
    "tile.join": _join,
    "tile.scan": _scan,
}
