"""A tile of offsets that is linear between the places where a quotient of its index changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilenpu._ir import (
    build,
    constant_of,
    element_type,
    is_splat,
    name_of,
    producer,
    recreate,
    splat_scalar,
)
from tilenpu._ir.arith import Expr, Index, add, index_expr, index_value, mul
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_DIVISIONS = ("arith.divsi", "arith.remsi")
_LINEAR = ("arith.addi", "arith.subi", "arith.muli", "arith.extsi", "arith.trunci")
_MOST_OPS = 128
"""Bounds the search, which sees a shared operand once for each use."""


class Cut(NamedTuple):
    """A division whose quotient changes along the direction."""

    step: int
    """Of its dividend, within a piece."""
    divisor: float | None
    """If it is a constant."""
    place: int
    """Tells it from the other divisions that go into the tile, whatever the direction."""


class Division(NamedTuple):
    """The operands of a cut at one element."""

    dividend: Expr
    divisor: Expr


@dataclass(frozen=True)
class Pieces:
    """How a tile's elements change, going through it in some direction."""

    read: Callable[[Sequence[Index], list[Division]], Expr]
    """Builds the element at some indices, and adds a Division to the list for each cut."""
    step: int = 0
    cuts: tuple[Cut, ...] = ()
    is_plain: bool = True
    """Whether it is one index, quotient or remainder, plus what does not change."""

    @property
    def is_constant(self) -> bool:
        return not (self.step or self.cuts)


class _IrregularError(Exception):
    pass


def pieces_of(value: ir.Value, axis: int) -> Pieces | None:
    """None if the tile is not of this kind along the axis."""
    try:
        return _Reader().of(value, [int(k == axis) for k in range(len(shape_of(value)))])
    except _IrregularError:
        return None


class _Reader:
    def __init__(self) -> None:
        self._visits = 0

    def of(self, value: ir.Value, direction: Sequence[int]) -> Pieces:
        op, name = producer(value), name_of(producer(value))
        place = self._visits = self._visits + 1
        if place > _MOST_OPS:
            raise _IrregularError
        if is_splat(value):
            return Pieces(lambda *_: Expr(splat_scalar(value)))
        if isinstance(op, tile.ArangeOp):
            start = Expr(op.start)
            return Pieces(
                lambda at, _: start + index_expr(at[0]).cast("index_cast", "i32"), direction[0]
            )
        is_moved = isinstance(op, tile.RearrangeOp) and not isinstance(op, tile.GatherOp)
        if op is not None and is_moved and len(op.results) == 1 and op.source_indices():
            return self._moved(op, direction)
        if op is not None and name in (*_LINEAR, *_DIVISIONS) and _is_wide(op):
            return _computed(op, [self.of(operand, direction) for operand in op.operands], place)
        if any(step and size > 1 for step, size in zip(direction, shape_of(value), strict=True)):
            raise _IrregularError
        return Pieces(lambda at, _: _stored(value, at))

    def _moved(self, op: tile.RearrangeOp, direction: Sequence[int]) -> Pieces:
        origins = op.source_indices() or []
        source = self.of(op.source, [0 if k is None else direction[k] * n for k, n, _ in origins])

        def read(at: Sequence[Index], found: list[Division]) -> Expr:
            there = [start if k is None else add(mul(at[k], n), start) for k, n, start in origins]
            return source.read(there, found)

        return replace(source, read=read)


def _is_wide(op: ir.OpView) -> bool:
    """Shorter integers wrap too soon to be taken for ramps."""
    return all(Expr(value).width >= 32 for value in (op.operands[0], op.result))


def _stored(value: ir.Value, at: Sequence[Index]) -> Expr:
    indices = [
        index_value(0 if size == 1 else i) for size, i in zip(shape_of(value), at, strict=True)
    ]
    return Expr(build("tensor.extract", [value, *indices], element_type(value)))


def _computed(op: ir.OpView, operands: list[Pieces], place: int) -> Pieces:
    name, changing = name_of(op), [each for each in operands if not each.is_constant]
    is_cut = name in _DIVISIONS and bool(changing)

    def read(at: Sequence[Index], found: list[Division]) -> Expr:
        scalars = [each.read(at, found) for each in operands]
        if is_cut:
            found.append(Division(*scalars))
        return Expr(recreate(op, [each.value for each in scalars], [element_type(op.result)])[0])

    if not changing:
        return Pieces(read)
    first, last = operands[0], operands[-1]
    cuts = tuple(cut for each in operands for cut in each.cuts)
    if is_cut:
        if not last.is_constant or (first.cuts and not first.is_plain):
            raise _IrregularError
        cut = Cut(first.step, constant_of(op.operands[1]), place)
        return Pieces(read, first.step if name == "arith.remsi" else 0, (*cuts, cut))
    is_plain = len(changing) == 1 and changing[0].is_plain
    if name == "arith.muli":
        factor = constant_of(op.operands[operands.index(changing[0]) ^ 1])
        if len(changing) > 1 or (changing[0].step and factor is None):
            raise _IrregularError
        return Pieces(read, changing[0].step * int(factor or 0), cuts, is_plain=False)
    if name == "arith.subi":
        return Pieces(read, first.step - last.step, cuts, is_plain and last.is_constant)
    return Pieces(read, sum(each.step for each in operands), cuts, is_plain)
