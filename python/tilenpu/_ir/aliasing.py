"""The module's record of whether a launch may pass arguments that overlap."""

from __future__ import annotations

from tilenpu._ir import ancestors
from tilenpu_dialects.mlir import ir

_ATTRIBUTE = "tilenpu.arguments_alias"


def arguments_may_alias(op: ir.Operation | ir.OpView) -> bool:
    """Whether accesses through different arguments must stay in order, in the op's module."""
    return _ATTRIBUTE in ancestors(op.opview)[-1].attributes


def record_aliasing(op: ir.Operation | ir.OpView) -> None:
    ancestors(op.opview)[-1].attributes[_ATTRIBUTE] = ir.UnitAttr.get()
