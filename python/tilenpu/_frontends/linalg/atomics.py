"""Recognises the atomic updates of Triton-Ascend and of hfusion."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import hfusion
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import AtomicKind

_MARK = "GenericAtomicRMW"
_RENAMED = {"fadd": "add", "exch": "xchg"}


@dataclass(frozen=True)
class Atomic:
    kind: AtomicKind
    target: ir.Value
    value: ir.Value
    expected: ir.Value | None = None
    mask: ir.Value | None = None
    relaxed: bool = False


def atomic_of(op: ir.OpView) -> Atomic | None:
    match op:
        case hfusion.AtomicCasOp():
            return Atomic(AtomicKind.CAS, op.init, op.value, op.expected)
        case hfusion.AtomicXchgOp():
            return Atomic(AtomicKind.XCHG, op.init, op.value, mask=op.mask)
        case hfusion.AtomicRMWOp() | hfusion.StoreOp() if op.atomic_kind.value != "cas":
            return Atomic(AtomicKind(op.atomic_kind.value), op.init, op.operands[0])
    return _marked_generic(op) if _MARK in op.attributes else None


def _marked_generic(op: ir.OpView) -> Atomic:
    """Its operands are the target, what a cas expects, the value, and the target again."""
    name = str(op.attributes[_MARK]).strip('"')
    kinds = {kind.value: kind for kind in AtomicKind}
    kind, operands = kinds.get(_RENAMED.get(name, name)), list(op.operands)
    is_cas = kind is AtomicKind.CAS
    if kind is None or len(operands) != 3 + is_cas or operands[0] != operands[-1]:
        raise UnsupportedError.at(op, f"'{_ir.name_of(op)}' is not a known atomic '{name}'")
    relaxed = str(op.attributes.get("MemSemantic")) == '"relaxed"'
    return Atomic(kind, operands[0], operands[-2], operands[1] if is_cas else None, None, relaxed)
