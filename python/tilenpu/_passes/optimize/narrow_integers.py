"""The vector unit has no arithmetic on i64, which indices often are but seldom need to be."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._analysis.elements import range_of_elements
from tilenpu._analysis.symbolic import Range
from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    constant,
    constant_of,
    element_type,
    erase_dead_ops,
    is_splat,
    is_tile,
    kernels,
    name_of,
    producer,
    recreate,
    replace,
    splat,
    splat_scalar,
    walk,
    with_element,
)
from tilenpu._ir.arith import Expr, predicate_of
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_MOVES = ("tile.broadcast", "tile.reshape", "tile.transpose", "tile.flip")
_KEEP_LOW_BITS = {f"arith.{name}" for name in ("addi", "subi", "muli", "andi", "ori", "xori")}
_SHIFTS = ("arith.shrsi", "arith.shrui")
_I32 = Range.signed(32)
_DEEPEST = 12


@dataclass(frozen=True)
class NarrowIntegers(Pass, name="tile-narrow-integers"):
    """Compares and truncates tiles of i64 indices in 32-bit lanes.

    Expects: `tile` kernels.
    Guarantees: a signed comparison of tiles that are each a scalar plus a tile which fits 32 bits
    is on i32, with the scalars folded into one bound. As for addresses, the lanes of a tile are
    taken not to lie on both sides of where i64 wraps. Sums and products of which only the low
    bits are used are on i32 too, and so is the upper half of such a tile.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            roots = [
                op for op in walk(kernel) if name_of(op) in _RULES and _is_wide(op.operands[0])
            ]
            for op in roots:
                with before(op):
                    if (narrowed := _RULES[name_of(op)](op)) is not None:
                        replace(op, narrowed.value)
            if roots:
                erase_dead_ops(kernel)


def _is_wide(value: ir.Value) -> bool:
    return is_tile(value) and str(element_type(value)) == "i64"


def _low_bits(value: ir.Value, depth: int = _DEEPEST) -> Expr:
    """The tile, truncated as early as it can be."""
    op, name = producer(value), name_of(producer(value))
    if is_splat(value):
        return Expr(splat(Expr(splat_scalar(value)).cast("trunci", "i32").value, shape_of(value)))
    if (
        op is not None
        and name in ("arith.extsi", "arith.extui")
        and Expr(op.operands[0]).width <= 32
    ):
        return Expr(op.operands[0]).cast(name.removeprefix("arith."), "i32")
    if op is None or not depth or name not in (*_MOVES, *_KEEP_LOW_BITS):
        return Expr(value).cast("trunci", "i32")
    operands = [_low_bits(operand, depth - 1).value for operand in op.operands]
    if name in _MOVES:
        return Expr(recreate(op, operands, [with_element(value, "i32")])[0])
    return Expr(operands[0]).apply(name, Expr(operands[1]))  # without promises about overflow


def _truncation(op: ir.OpView) -> Expr | None:
    source = op.operands[0]
    if (maker := producer(source)) is None or Expr(op.result).width > 32:
        return None
    if name_of(maker) in _SHIFTS and constant_of(maker.operands[1]) == 32:
        bits = _high_bits(maker.operands[0])
    else:
        bits = _low_bits(source) if name_of(maker) in _KEEP_LOW_BITS else None
    return bits and bits.cast("trunci", element_type(op.result))


def _high_bits(value: ir.Value) -> Expr | None:
    """Those of the scalar that the tile counts up from, and a carry. Random numbers need them."""
    if (split := _split(value)) is None or not split.spread.within(_I32):
        return None
    least = split.scalar + split.spread.low
    low, high = (
        Expr(splat(n.cast("trunci", "i32").value, shape_of(value))) for n in (least, least >> 32)
    )
    return _low_bits(value).compare("ult", low).select(high + 1, high)


class _Split(NamedTuple):
    """A tile as a scalar, plus elements that are known to lie in a range."""

    scalar: Expr
    spread: Range


def _split(value: ir.Value, depth: int = _DEEPEST) -> _Split | None:
    op, name = producer(value), name_of(producer(value))
    if is_splat(value):
        return _Split(Expr(splat_scalar(value)), Range(0, 0))
    if op is None or not depth:
        return None
    if name == "arith.extsi":
        return _Split(Expr(constant(0, "i64")), range_of_elements(op.operands[0]))
    if name in _MOVES:
        return _split(op.operands[0], depth - 1)
    if name not in ("arith.addi", "arith.subi", "arith.muli"):
        return None
    a, b = (_split(operand, depth - 1) for operand in op.operands)
    if a is None or b is None:
        return None
    if name == "arith.addi":
        return _Split(a.scalar + b.scalar, a.spread.plus(b.spread))
    if name == "arith.subi":
        return _Split(a.scalar - b.scalar, a.spread.plus(b.spread.times(Range(-1, -1))))
    for part, other in ((a, op.operands[1]), (b, op.operands[0])):
        if (factor := constant_of(other)) is not None:
            return _Split(a.scalar * b.scalar, part.spread.times(Range(factor, factor)))
    return None


def _comparison(op: ir.OpView) -> Expr | None:
    predicate, (a, b) = predicate_of(op), map(_split, op.operands)
    if a is None or b is None or predicate.startswith("u"):
        return None
    if constant_of(a.scalar.value) == constant_of(b.scalar.value) == 0 and all(
        each.spread.within(_I32) for each in (a, b)
    ):
        return _low_bits(op.operands[0]).compare(predicate, _low_bits(op.operands[1]))
    spread = a.spread.plus(b.spread.times(Range(-1, -1)))
    if not spread.within(_I32):
        return None

    def filled(scalar: Expr) -> Expr:
        return Expr(splat(scalar.value, shape_of(op.result)))

    # Each side less its scalar fits 32 bits, so its low bits are all of it.
    lhs, rhs = map(_low_bits, op.operands)
    gap = b.scalar - a.scalar
    low_gap = filled(gap.cast("trunci", "i32"))
    near = (lhs - rhs + low_gap).compare(predicate, low_gap)
    is_near = gap.cast("trunci", "i32").cast("extsi", "i64").equals(gap)
    is_near &= (gap >= 0).equals(b.scalar >= a.scalar)
    return is_near.select(near, filled(a.scalar.compare(predicate, b.scalar)))


_RULES = {"arith.cmpi": _comparison, "arith.trunci": _truncation}
