"""The chips' maxima propagate NaN and Triton's ignore it, which often comes to the same."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from tilenpu._analysis.control_flow import terminator
from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    blocks_of,
    constant_of,
    element_type,
    is_elementwise,
    kernels,
    name_of,
    ops_after,
    producer,
    replace,
    users,
    walk,
)
from tilenpu._ir.arith import Expr
from tilenpu._ir.shapes import elements
from tilenpu._passes.buffer_instructions import PROPAGATING
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

NAN_IS_MASKED = "tile.nan_is_masked"
"""Marks a reduction whose result does not matter for a row with a NaN in it."""

_MOVES = ("tile.reshape", "tile.broadcast", "tensor.splat", "tensor.extract")
_KEEP_NAN = {
    *PROPAGATING.values(),
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "negf", "extf", "truncf")),
    *(f"math.{name}" for name in ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "absf", "fma")),
}
_KEEP_NUMBERS = {*PROPAGATING.values(), *_MOVES, "arith.extf", "arith.negf", "math.absf"}
_DEEPEST = 6


@dataclass(frozen=True)
class PropagateNan(Pass, name="tile-propagate-nan"):
    """Lets a maximum or a minimum propagate NaN where that changes nothing that is stored.

    Expects: `tile` kernels.
    Guarantees: the same values in memory, up to the sign and the payload of a NaN. An op changes
    if it never meets NaN, or if a NaN in its row makes all that depends on it NaN anyway, as in a
    softmax.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            extremes = [op for op in walk(kernel) if name_of(op) in PROPAGATING]
            for value in dict.fromkeys(
                value for op in extremes for value in _free_to_propagate(op)
            ):
                op = value.owner.opview
                a, b = map(Expr, op.operands)
                with before(op):
                    replace(op, a.apply(PROPAGATING[name_of(op)], b).value)


def _free_to_propagate(op: ir.OpView) -> list[ir.Value]:
    parent = op.parent.opview
    if not isinstance(parent, tile.ReduceOp) or not parent.combiner:
        return [op.result] if all(map(_is_number, op.operands)) else []
    if _is_number(parent.inputs[0]):
        return [op.result]
    if not _is_masked_by_nan(parent):
        return []
    parent.attributes[NAN_IS_MASKED] = ir.UnitAttr.get()
    return [op.result, *_running_extremes(parent.outputs[0])]


def _is_number(value: ir.Value, depth: int = _DEEPEST) -> bool:
    """Whether no element can be NaN."""
    if (number := constant_of(value)) is not None:
        return not math.isnan(number)
    op, name = producer(value), name_of(producer(value))
    if op is None or not depth or name not in (*PROPAGATING, *_KEEP_NUMBERS):
        return name in ("arith.sitofp", "arith.uitofp") and element_type(value).width > 8
    floats = [operand for operand in op.operands if Expr(operand).is_float]
    return (any if name in PROPAGATING else all)(_is_number(each, depth - 1) for each in floats)


def _running_extremes(extreme: ir.Value) -> Iterable[ir.Value]:
    """The results of `m = max(m, extreme)` in a loop, which are NaN only after `extreme` was."""
    for user in users(extreme):
        if name_of(user) in _MOVES:
            yield from _running_extremes(user.result)
        elif name_of(user) in PROPAGATING and name_of(loop := user.parent.opview) == "scf.for":
            [body] = blocks_of(loop)
            carried = zip(
                loop.operands[3:], body.arguments[1:], terminator(body).operands, strict=True
            )
            for initial, current, following in carried:
                if (
                    current in list(user.operands)
                    and following == user.result
                    and _is_number(initial)
                ):
                    yield user.result


class _Nan(IntEnum):
    """How much of a row is certain to be NaN."""

    NONE = 0
    SOME = 1
    ALL = 2


class _Fact(NamedTuple):
    """Of the part of a value that belongs to a row with a NaN in it."""

    differs: bool = False
    """Whether it may depend on how the reduction treats that NaN."""
    nan: _Nan = _Nan.NONE

    def either(self, other: _Fact) -> _Fact:
        return _Fact(self.differs or other.differs, min(self.nan, other.nan))


_UNAFFECTED = _Fact()


class _VisibleError(Exception):
    """The difference may reach memory, or another row."""


def _is_masked_by_nan(reduction: tile.ReduceOp) -> bool:
    if math.prod(shape_of(reduction.inputs[0])[reduction.axis + 1 :]) > 1:
        return False
    try:
        _Trace(reduction).run()
    except _VisibleError:
        return False
    return True


class _Trace:
    """Follows one row from a run of the reduction that meets a NaN to the end of the kernel.

    Each value that has a fact is the reduction's rows, one after another, at any length.
    """

    def __init__(self, reduction: tile.ReduceOp) -> None:
        self._reduction = reduction
        self._rows = elements(reduction.outputs[0])
        self._facts: dict[ir.Value, _Fact] = {}
        self._assumed = {reduction.inputs[0]: _Fact(nan=_Nan.SOME)}

    def run(self) -> None:
        block = self._reduction.operation.block
        passed = self._follow(block.operations)
        self._assumed = {}
        while tile.KERNEL not in (parent := block.owner).attributes:
            if name_of(parent) not in ("scf.for", "scf.if"):
                raise _VisibleError
            self._note(
                parent.results,
                self._settled(parent, passed) if name_of(parent) == "scf.for" else passed,
            )
            passed, block = self._follow(ops_after(parent)), parent.operation.block

    def _of(self, values: Iterable[ir.Value]) -> list[_Fact]:
        return [self._assumed.get(v) or self._facts.get(v, _UNAFFECTED) for v in values]

    def _note(self, values: Iterable[ir.Value], facts: Iterable[_Fact]) -> None:
        self._facts.update(zip(values, facts, strict=True))

    def _follow(self, ops: Iterable[ir.OpView]) -> list[_Fact]:
        """Returns the facts of what the block yields."""
        for op in ops:
            operands = self._of(op.operands)
            if name_of(op) == "scf.yield":
                return operands
            self._note(op.results, self._results(op, operands))
        return []

    def _settled(self, loop: ir.OpView, carried: list[_Fact]) -> list[_Fact]:
        """What holds after any number of further iterations."""
        [body] = blocks_of(loop)
        while True:
            self._note(body.arguments[1:], carried)
            following = list(map(_Fact.either, carried, self._follow(body.operations)))
            if following == carried:
                return carried
            carried = following

    def _results(self, op: ir.OpView, operands: list[_Fact]) -> list[_Fact]:
        name = name_of(op)
        if op == self._reduction:
            return [_Fact(differs=True)]
        if name == "scf.for":
            _require_same(operands[:3])
            return self._settled(op, operands[3:])
        if name == "scf.if":
            _require_same(operands)
            first, *others = (self._follow(block.operations) for block in blocks_of(op))
            return list(map(_Fact.either, first, *others)) if others else first
        if op.regions:
            _require_same(self._of(value for inner in walk(op) for value in inner.operands))
        if all(fact == _UNAFFECTED for fact in operands):
            return [_UNAFFECTED] * len(op.results)
        if (nan := self._nan_in_result(op, operands)) is None:
            _require_same(operands)
            return [_UNAFFECTED] * len(op.results)
        differs = nan is not _Nan.ALL and any(fact.differs for fact in operands)
        return [_Fact(differs, nan)] * len(op.results)

    def _nan_in_result(self, op: ir.OpView, operands: Sequence[_Fact]) -> _Nan | None:
        """None, unless the op is pure and keeps the rows apart."""
        name, most = name_of(op), max(fact.nan for fact in operands)
        if is_elementwise(op):
            return most if name in _KEEP_NAN and element_type(op.result).width > 8 else _Nan.NONE
        if name in ("tile.reshape", "tensor.splat"):
            return most
        if (
            name == "tensor.extract"
            and self._rows == 1
            and not any(f.differs for f in operands[1:])
        ):
            return _Nan.ALL if operands[0].nan is _Nan.ALL else _Nan.NONE
        if isinstance(op, tile.BroadcastOp):
            pairs = zip(shape_of(op.source), shape_of(op.result), strict=True)
            first = next((axis for axis, (a, b) in enumerate(pairs) if a != b), None)
            return most if self._are_rows(shape_of(op.source)[:first]) else None
        if isinstance(op, tile.ReduceOp) and self._are_rows(shape_of(op.inputs[0])[: op.axis]):
            if op.combiner not in _KEEP_NAN or most is _Nan.NONE:
                return _Nan.NONE
            return _Nan.ALL if elements(op.outputs[0]) == self._rows else most
        if isinstance(op, tile.DotOp) and math.prod(shape_of(op.result)[:-1]) == self._rows:
            lhs, rhs, total = self._of((op.lhs, op.rhs, op.acc))
            return None if rhs.differs else _Nan.ALL if lhs.nan else total.nan
        return None

    def _are_rows(self, leading: Sequence[int]) -> bool:
        """Whether the first few of these axes number the rows."""
        return self._rows in accumulate(leading, mul, initial=1)


def _require_same(facts: Iterable[_Fact]) -> None:
    if any(fact.differs for fact in facts):
        raise _VisibleError
