"""Finds the loads whose `other` cannot reach memory, which saves filling their buffers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tilenpu._builders.masks import is_mask
from tilenpu._driver import Pass
from tilenpu._ir import before, is_elementwise, kernels, replace, walk
from tilenpu._passes.units import VectorUnit
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_Limits: TypeAlias = frozenset[tuple[object, ...]]
"""The bounds and masks outside which an access skips elements."""


@dataclass(frozen=True)
class DropUnreadPadding(Pass, name="tile-drop-unread-padding"):
    """Takes `other` from a load if what it fills can never reach memory, to save filling it.

    Expects: legalised `tile` kernels.
    Guarantees: elements that become undefined pass only through vector arithmetic, into stores
    whose bounds or masks leave them out.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            _drop_in(kernel, VectorUnit.of(target_of(kernel)))


def _drop_in(kernel: ir.OpView, unit: VectorUnit) -> None:
    ops = list(walk(kernel))
    loads = [op for op in ops if isinstance(op, tile.LoadOp) and op.other is not None]
    if not loads:
        return
    padded = {load.result for load in loads}
    for op in ops:
        if not padded.isdisjoint(op.operands) and _keeps_elements_apart(op, unit):
            padded.update(op.results)
    common = _limits_of_all_users(ops, padded)
    unread = [
        load
        for load in loads
        if load.result not in common or _limits_of(load, [load.mask]) <= common[load.result]
    ]
    for load in unread:
        with before(load):
            replace(load, load.rebuild(other=None, result=load.result.type).result)


def _limits_of_all_users(ops: list[ir.OpView], padded: set[ir.Value]) -> dict[ir.Value, _Limits]:
    """For each padded tile that is used, the limits that all the stores which it reaches share."""
    common: dict[ir.Value, _Limits] = {}
    for op in reversed(ops):
        for value in padded.intersection(op.operands):
            if isinstance(op, tile.StoreOp):
                choosers = [each for each in (op.indirect, op.mask) if each is not None]
                found = [frozenset() if value in choosers else _limits_of(op, choosers)]
            elif is_elementwise(op) and op.results[0] in padded:
                found = [common[result] for result in op.results if result in common]
            else:
                found = [frozenset()]
            for limits in found:
                common[value] = limits & common.get(value, limits)
    return common


def _limits_of(access: tile.AccessOp, choosers: Sequence[ir.Value | None]) -> _Limits:
    bounds = [("lower", *access.lower), ("upper", *access.upper)]
    masks = [("mask", chooser) for chooser in choosers if chooser is not None]
    return frozenset(limit for limit in (*bounds, *masks) if len(limit) > 1)


def _keeps_elements_apart(op: ir.OpView, unit: VectorUnit) -> bool:
    """A scalar loop may branch on an element, and in UB eight elements of a mask share a byte."""
    return (
        is_elementwise(op)
        and unit.executes(op)
        and (unit.has_registers or not is_mask(op.results[0]))
    )
