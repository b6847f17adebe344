"""Counts the registers that a vector function needs, and spends spare ones on invariants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tilenpu._ir import blocks_of, name_of
from tilenpu._passes.to_ave.lanes import WIDEST_LANE
from tilenpu._targets import Registers
from tilenpu_dialects.mlir import ir

# Left for what is live across a loop without being used in it.
_SPARE_VECTORS = 2


class Pressure(NamedTuple):
    vectors: int = 0
    masks: int = 0

    def plus(self, other: Pressure) -> Pressure:
        return Pressure(self.vectors + other.vectors, self.masks + other.masks)

    def most(self, other: Pressure) -> Pressure:
        return Pressure(max(self.vectors, other.vectors), max(self.masks, other.masks))

    def fits(self, registers: Registers) -> bool:
        return self.vectors <= registers.vectors and self.masks <= registers.masks


_Live = dict[ir.Value, int]
"""Values in registers, each with the bits of its elements."""


def _in_registers(values: Iterable[ir.Value]) -> _Live:
    types = ((value, value.type) for value in values)
    return {v: type.element_type.width for v, type in types if isinstance(type, ir.VectorType)}


def _pressure(live: _Live) -> Pressure:
    widths = list(live.values())
    masks = widths.count(1)
    return Pressure(len(widths) - masks + widths.count(2 * WIDEST_LANE), masks)


def peak(block: ir.Block) -> Pressure:
    """The most registers that are live at once."""
    return _peak(block, {})


def _peak(block: ir.Block, throughout: _Live) -> Pressure:
    live, most = dict(throughout), _pressure(throughout)
    for op in reversed(list(block.operations)):
        for result in op.results:
            live.pop(result, None)
        for body in blocks_of(op):
            live |= _captured(body)
            most = most.most(_peak(body, live))
        live |= _in_registers(op.operands)
        most = most.most(_pressure(live))
    return most


def _captured(block: ir.Block) -> _Live:
    used: _Live = {}
    defined = set(block.arguments)
    for op in block.operations:
        used |= _in_registers(op.operands)
        defined.update(op.results)
        for body in blocks_of(op):
            used |= _captured(body)
    return {value: bits for value, bits in used.items() if value not in defined}


def hoist_invariants(block: ir.Block, registers: Registers) -> None:
    """Expects that a load whose address does not change reads nothing that its loop stores."""
    for loop in list(block.operations):
        for body in blocks_of(loop):
            hoist_invariants(body, registers)
            _hoist(loop, body, registers)


def _hoist(loop: ir.OpView, body: ir.Block, registers: Registers) -> None:
    base = _peak(body, _captured(body)).plus(Pressure(_SPARE_VECTORS))
    varying = set(body.arguments)
    held: _Live = {}
    uses_left: Counter[ir.Value] = Counter()
    for op in list(body.operations):
        operands, results = list(op.operands), list(op.results)
        if results and name_of(op) != "scf.for" and varying.isdisjoint(operands):
            uses = uses_left - Counter(operands) + Counter(r for r in results for _ in r.uses)
            then = {v: bits for v, bits in (held | _in_registers(results)).items() if uses[v]}
            if then == held or base.plus(_pressure(then)).fits(registers):
                op.move_before(loop)
                held, uses_left = then, uses
                continue
        varying.update(results)
